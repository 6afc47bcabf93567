"""What the chief and the other workers do at each interval of the training loop."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from ssgan_tf.config.loader import format_toml
from ssgan_tf.data.dataset import PreparedDataset
from ssgan_tf.errors import UserError
from ssgan_tf.evaluation.quality import Scorer, format_scores
from ssgan_tf.inference.calibration import recalibrate_batch_norm
from ssgan_tf.inference.collapse import detect_collapse
from ssgan_tf.inference.features import DiscriminatorRunner
from ssgan_tf.inference.run_data import count_classes
from ssgan_tf.inference.sampler import Sampler
from ssgan_tf.inference.trained_run import TrainedRun
from ssgan_tf.io.images import make_image_grid, save_image
from ssgan_tf.models.variables import read_arrays
from ssgan_tf.runs.checkpoints import Arrays, Checkpoint
from ssgan_tf.runs.directory import RunDirectory
from ssgan_tf.runtime.seeding import sample_indices
from ssgan_tf.training.loop import Progress, create_divergence_error
from ssgan_tf.training.progress_bar import ProgressBar
from ssgan_tf.training.state import TrainingState
from ssgan_tf.training.summary_writer import SummaryWriter, discard_events_after
from ssgan_tf.training.trainer import Trainer
from ssgan_tf.workflows.snapshots import score_snapshot
from ssgan_tf.workflows.user_callback import Callback

_GRID_IMAGE_COUNT = 64
_HELD_OUT_IMAGE_COUNT = 256
logger = logging.getLogger(__name__)


class WorkerCallbacks:
    """The callbacks of a worker that is not the chief. It writes nothing, but detects divergence at the same step."""

    def __init__(self, state: TrainingState) -> None:
        self.state = state

    def read_finite_arrays(self, step: int) -> Arrays:
        """Return the values of all variables, or raise a DivergedError if one is not finite."""
        arrays = read_arrays(self.state.get_variables())
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise create_divergence_error(step, name)
        return arrays

    def on_step(self, progress: Progress) -> None:
        pass

    def on_log(self, record: dict[str, float], with_snapshot: bool) -> None:
        pass

    def on_save(self, progress: Progress, with_snapshot: bool) -> None:
        self.read_finite_arrays(progress.step)

    def on_evaluate(self) -> None:
        pass

    def is_stop_requested(self) -> bool:
        return False


class ChiefCallbacks(WorkerCallbacks):
    """Writes the run directory.

    Within a step the order is: log record, sample grid, checkpoint, snapshot, scores. A resume repeats the last two.
    """

    def __init__(
        self,
        run: RunDirectory,
        trainer: Trainer,
        data: PreparedDataset,
        scorer: Scorer | None,
        progress: Progress,
        profile_steps: range,
        user_callbacks: Sequence[Callback],
    ) -> None:
        super().__init__(trainer.state)
        config = trainer.definition.config
        self.run = run
        self.definition = trainer.definition
        self.task = trainer.definition.components.pretext_task
        self.user_callbacks = user_callbacks
        self.config = config
        self.data = data
        self.classes = count_classes(config, data)
        self.scorer = scorer
        self.profile_steps = profile_steps
        self.is_profiling = False
        run.discard_outputs_after(progress.step)
        discard_events_after(run.tensorboard_directory, progress.step or -1)
        self.summary_writer = SummaryWriter(run.tensorboard_directory)
        self.progress_bar = ProgressBar(config.train, progress, self.task.name if self.task else "")
        if progress.step == 0:
            self.summary_writer.write_text(0, "config", format_toml(config))
            real_images = data.train.take(sample_indices(len(data.train), _GRID_IMAGE_COUNT, 0))
            self._write_image_grid(0, "reals", run.samples_directory / "reals.png", real_images)
        for callback in user_callbacks:
            callback.stop_training = False
            callback.on_train_begin(self.state.generator and self.state.generator.model, self.state.discriminator.model)
        self._update_profiler(progress.step + 1)

    def is_stop_requested(self) -> bool:
        return any(callback.stop_training for callback in self.user_callbacks)

    def on_step(self, progress: Progress) -> None:
        self.progress_bar.update_progress(progress)
        for callback in self.user_callbacks:
            callback.on_step_end(progress.step)
        self._update_profiler(progress.step + 1)

    def on_log(self, record: dict[str, float], with_snapshot: bool) -> None:
        held_out = self.data.held_out
        if with_snapshot and held_out and self.task:
            runner = DiscriminatorRunner(self.definition, read_arrays(self.state.snapshot_groups["discriminator"]))
            images = held_out.subset(sample_indices(len(held_out), _HELD_OUT_IMAGE_COUNT, 0))
            if (accuracy := runner.compute_pretext_accuracy(images)) is not None:
                record[f"{self.task.name}_accuracy_held_out"] = accuracy
        for callback in self.user_callbacks:
            callback.on_log(record)
        scalars = {name: float(value) for name, value in record.items() if name != "step"}
        self.run.train_log.append_record(record | scalars)
        self.summary_writer.write_scalars(int(record["step"]), scalars)
        self.progress_bar.update_metrics(record)

    def on_save(self, progress: Progress, with_snapshot: bool) -> None:
        arrays = self.read_finite_arrays(progress.step)
        networks = self._create_snapshot(progress.step, arrays) if with_snapshot else None
        checkpoint = Checkpoint(arrays, dataclasses.asdict(progress))
        self.run.checkpoints.save(progress.step, checkpoint, self.config.train.keep_checkpoints)
        if networks:
            self._save_snapshot(progress.step, networks)

    def on_evaluate(self) -> None:
        """Score every snapshot that has no score under the current protocol, so that pruning ranks them together."""
        if self.scorer:
            for step in self.run.list_unscored_steps():
                self._score_snapshot(step, self.scorer)
        self.run.prune_snapshots(self.config.train.keep_snapshots)

    def complete_pending_snapshot(self, progress: Progress) -> None:
        """Write the snapshot and the scores that are missing at the step from which the run resumes."""
        step = progress.step
        is_due = progress.is_complete(self.config.train) or (step > 0 and step % self.config.train.snapshot_every == 0)
        if is_due and step not in self.run.snapshots.list_steps():
            self._save_snapshot(step, self._create_snapshot(step, self.read_finite_arrays(step)))
        self.on_evaluate()

    def close(self) -> None:
        self._update_profiler(-1)
        self.progress_bar.close()
        self.summary_writer.close()

    def _create_snapshot(self, step: int, arrays: Arrays) -> dict[str, Arrays]:
        """Return the weights of each network. Write the sample grid unless it exists, and warn of a collapse."""
        networks = {
            group: {name: arrays[f"{group}/{name}"] for name in variables}
            for group, variables in self.state.snapshot_groups.items()
        }
        if "averaged_generator" in networks:
            averaged_weights = networks["generator"] | networks["averaged_generator"]
            networks["averaged_generator"] = recalibrate_batch_norm(self.definition, averaged_weights, self.classes)
        grid_path = self.run.samples_directory / f"{step}.png"
        if self.config.has_generator and not grid_path.exists():
            sampler = Sampler(self.definition, networks.get("averaged_generator", networks["generator"]))
            images = np.concatenate(list(sampler.iterate_batches(np.arange(_GRID_IMAGE_COUNT))))
            self._write_image_grid(step, "samples", grid_path, images)
            if warning := detect_collapse(self.run, step, sampler, self.classes):
                logger.warning(warning)
        return networks

    def _save_snapshot(self, step: int, networks: dict[str, Arrays]) -> None:
        self.run.snapshots.save(step, networks)
        for callback in self.user_callbacks:
            callback.on_snapshot(TrainedRun(self.run, step, self.definition))

    def _score_snapshot(self, step: int, scorer: Scorer) -> None:
        is_latest = step == self.run.snapshots.list_steps()[-1]
        try:
            record = score_snapshot(TrainedRun(self.run, step, self.definition), scorer)
        except UserError as error:  # A corrupt snapshot must not prevent a resume from its checkpoint.
            logger.warning("Step %d is not scored: %s", step, error)
            return
        logger.info("step %d: %s", step, format_scores(record))
        if is_latest:  # TensorBoard's steps must not decrease.
            scores = {name: value for name, value in record.items() if isinstance(value, float)}
            self.summary_writer.write_scalars(step, scores, "quality")
        for callback in self.user_callbacks:
            callback.on_evaluate(record)

    def _write_image_grid(self, step: int, tag: str, path: Path, images: np.ndarray) -> None:
        save_image(path, make_image_grid(images))
        self.summary_writer.write_images(step, tag, images)

    def _update_profiler(self, next_step: int) -> None:
        should_profile = next_step in self.profile_steps
        if should_profile and not self.is_profiling:
            tf.profiler.experimental.start(str(self.run.tensorboard_directory))
        elif self.is_profiling and not should_profile:
            tf.profiler.experimental.stop()
        self.is_profiling = should_profile
