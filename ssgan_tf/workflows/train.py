"""Train or resume a run, then export it."""

import logging
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ssgan_tf.components import ModelDefinition, resolve_components
from ssgan_tf.config.data_spec import apply_data_spec
from ssgan_tf.config.schema import DATA_DERIVED_KEYS, Config
from ssgan_tf.data.configured_source import open_configured_source, read_data_spec
from ssgan_tf.data.dataset import PreparedDataset
from ssgan_tf.data.sources import READER_VERSION, resolve_source
from ssgan_tf.errors import DivergedError, UserError
from ssgan_tf.evaluation.quality import Scorer
from ssgan_tf.inference import collapse
from ssgan_tf.inference.run_data import compute_data_fingerprint, count_classes
from ssgan_tf.inference.trained_run import TrainedRun
from ssgan_tf.io.filesystem import PathLike
from ssgan_tf.runs.directory import RunDirectory
from ssgan_tf.runs.resume import (
    ParentSnapshot,
    Request,
    get_default_run_path,
    locate_parent_snapshot,
    validate_resume_config,
)
from ssgan_tf.runtime import __version__
from ssgan_tf.runtime.extensions import Extension, ExtensionArgument, load_extensions, warn_if_changed
from ssgan_tf.runtime.seeding import sample_indices
from ssgan_tf.runtime.signals import raise_on_sigterm
from ssgan_tf.runtime.startup import translate_resource_errors
from ssgan_tf.training.cluster import Cluster
from ssgan_tf.training.devices import configure_devices
from ssgan_tf.training.loop import Progress, TrainingCallbacks, run_loop
from ssgan_tf.training.rendezvous import WorkerGroup, read_cluster_task
from ssgan_tf.training.trainer import Trainer
from ssgan_tf.workflows.callbacks import ChiefCallbacks, WorkerCallbacks
from ssgan_tf.workflows.initialization import (
    adapt_config_to_parent,
    load_parent_weights,
    restore_checkpoint,
    select_parent_snapshot,
)
from ssgan_tf.workflows.run_summary import format_run_summary
from ssgan_tf.workflows.user_callback import Callback

logger = logging.getLogger(__name__)


def train(
    config: Config,
    run_dir: PathLike | None = None,
    *,
    strategy: str = "auto",
    cpu_replicas: int = 0,
    init_from: PathLike | None = None,
    snapshot: str | int | None = None,
    profile_steps: range = range(0),
    extension: ExtensionArgument = None,
    callbacks: Sequence[Callback] = (),
) -> TrainedRun:
    """Train `config`, or resume the run in `run_dir`, and return the exported snapshot.

    A worker that is not the chief has no run to return, and raises SystemExit(0) when training ends.

    Args:
        config: The settings. A resume refuses those that differ from the run's, except for lengths and intervals.
        run_dir: The run directory, by default `runs/<config.name>`.
        strategy: `auto`, `single`, `mirrored` or `multi_worker`.
        cpu_replicas: Split the CPU into this many logical devices.
        init_from: A run, or `RUN/snapshots/STEP`, whose weights initialize a new run where they fit.
        snapshot: The snapshot of `init_from`: `latest` (the default), `best` or a step.
        profile_steps: The steps to record in a TensorBoard profile.
        extension: The modules, or Python files, that define the `custom:` components of `config`.
        callbacks: Instances of `Callback`.
    """
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise UserError(f"callbacks must be instances of ssgan_tf.Callback, got {callback!r}.")
    user_values = {key: value for key, value in config.to_flat_dict().items() if value or key not in DATA_DERIVED_KEYS}
    request = Request(config, RunDirectory(run_dir or get_default_run_path(config.name)), user_values, {})
    parent = locate_parent_snapshot(init_from, snapshot)
    return train_request(request, parent, strategy, cpu_replicas, profile_steps, extension, callbacks)


def train_request(
    request: Request,
    parent: ParentSnapshot | None,
    strategy: str,
    cpu_replicas: int,
    profile_steps: range,
    extension: ExtensionArgument,
    callbacks: Sequence[Callback] = (),
) -> TrainedRun:
    """Run this worker's part of `request`. The other arguments are those of `train`."""
    workers = WorkerGroup(read_cluster_task(strategy))
    with raise_on_sigterm(), workers.connect(), translate_resource_errors():
        parent = select_parent_snapshot(request.run, parent) if workers.is_chief else None
        job = _create_job(request, parent, workers, strategy, cpu_replicas, extension)
        with job.cluster.translate_collective_errors():
            if workers.is_chief:
                trained = _run_chief(job, request, parent, profile_steps, callbacks)
            else:
                job.run_steps(WorkerCallbacks(job.trainer.state), Progress())
            workers.all_gather()
    if not workers.is_chief:
        raise SystemExit(0)
    return trained


class _Job(NamedTuple):
    """The objects that every worker has."""

    trainer: Trainer
    workers: WorkerGroup
    cluster: Cluster
    data: PreparedDataset
    reader_version: int
    extensions: list[Extension]

    def run_steps(self, callbacks: TrainingCallbacks, progress: Progress) -> None:
        train_config = self.trainer.definition.config.train
        is_complete = self.workers.all_gather(progress.is_complete(train_config))[0]
        if not is_complete:
            self.cluster.broadcast_from_chief(self.trainer.state.get_variables())
            progress.step = int(self.trainer.state.step.numpy())
            with closing(self.trainer):
                self.trainer.trace_step()
                run_loop(train_config, self.trainer.run_step, progress, callbacks, self.cluster)


def _create_job(
    request: Request,
    parent: ParentSnapshot | None,
    workers: WorkerGroup,
    strategy: str,
    cpu_replicas: int,
    extension: ExtensionArgument,
) -> _Job:
    config, reader_version = _agree_on_config(request, parent, workers)
    workers.all_gather()  # Any error so far must be reported here: the strategy's constructor cannot be interrupted.
    # The devices come first: an extension may run TensorFlow operations, after which they cannot be configured.
    devices = configure_devices(config, strategy, cpu_replicas)
    extensions = load_extensions(extension)
    recorded_extensions = request.run.read_metadata().get("extensions", []) if request.run.has_progress() else []
    warn_if_changed(extensions, recorded_extensions, request.run.path)
    components = resolve_components(config, extensions, recorded_extensions)
    logger.info(devices.format_summary())
    data = open_configured_source(config, reader_version)
    logger.info(data.format_summary(skipped_limit=20))
    data_spec = read_data_spec(config, data)
    stored_config = apply_data_spec(config, data_spec).apply_overrides({"data.source": data.source})
    workers.validate_equal(
        stored_config.get_immutable_settings()
        | {key: value for key, value in stored_config.to_flat_dict().items() if key.endswith("_every")}
        | {"precision": devices.compute.dtype, "device count": len(devices.device_names)}
        | {"training data": compute_data_fingerprint(config, data), "extensions": [item.sha256 for item in extensions]}
    )
    cluster = Cluster(devices.strategy)
    with cluster.translate_collective_errors():
        trainer = Trainer(ModelDefinition(stored_config, data_spec, components), devices, data.train)
    return _Job(trainer, workers, cluster, data, reader_version, extensions)


def _agree_on_config(request: Request, parent: ParentSnapshot | None, workers: WorkerGroup) -> tuple[Config, int]:
    """Return the config and the reader version. Only the chief reads the run directory and the parent run."""
    config = request.config
    run = request.run
    if workers.is_chief:
        run.validate_usable()
        is_resume = run.has_progress()
        if is_resume:
            config = validate_resume_config(run, config)
        elif parent:
            config = adapt_config_to_parent(config, parent.run)
        resolve_source(config.data.source)
        reader_version = run.get_reader_version() if is_resume else READER_VERSION
        workers.all_gather([config.to_flat_dict() if is_resume or parent else None, reader_version])
        return config, reader_version
    chief_values, reader_version = workers.all_gather()[0]
    return Config().apply_overrides(chief_values | request.user_values) if chief_values else config, reader_version


def _run_chief(
    job: _Job, request: Request, parent: ParentSnapshot | None, profile_steps: range, user_callbacks: Sequence[Callback]
) -> TrainedRun:
    config = job.trainer.definition.config
    run = request.run
    scorer = None
    if config.has_generator and config.eval.extractor != "none":
        scorer = Scorer(config.eval, job.data, count_classes(config, job.data))
    if parent:
        load_parent_weights(job.trainer, job.data, parent)
    with run.acquire_lock():
        progress = restore_checkpoint(job.trainer, job.data, run)
        run.write_metadata(config, _create_metadata(job, request, scorer, parent))
        with closing(
            ChiefCallbacks(run, job.trainer, job.data, scorer, progress, profile_steps, user_callbacks)
        ) as callbacks:
            if parent and progress.step == 0:
                callbacks.on_save(progress, with_snapshot=False)
            callbacks.complete_pending_snapshot(progress)
            try:
                job.run_steps(callbacks, progress)
            except DivergedError:
                run.update_metadata(status="diverged")
                raise
        trained = TrainedRun(run, "best", job.trainer.definition)
        logger.info(format_run_summary(trained, trained.write_exports(reuse_current=True), progress))
        run.update_metadata(status="finished")
    return trained


def _create_metadata(
    job: _Job, request: Request, scorer: Scorer | None, parent: ParentSnapshot | None
) -> dict[str, Any]:
    stored = request.run.read_metadata() if request.run.has_progress() else {}
    config = job.trainer.definition.config
    devices = job.trainer.devices
    data = job.data
    classes = count_classes(config, data)
    real_images = data.train.take(sample_indices(len(data.train), collapse.IMAGE_COUNT, 0))
    distinct_images = np.stack(list({image.tobytes(): image for image in real_images}.values()))
    return {
        "command": shlex.join(sys.argv),
        "versions": {
            "ssgan_tf": __version__,
            "tensorflow": tf.__version__,
            "keras": keras.__version__,
            "python": sys.version.split()[0],
        },
        "devices": devices.device_names,
        "replicas": devices.replica_count,
        "precision": devices.compute.dtype,
        "data": {
            "source": data.source,
            "reader_version": job.reader_version,
            "images": len(data.train),
            "fingerprint": compute_data_fingerprint(config, data),
            "class_names": data.class_names,
            "class_counts": classes.counts if classes else None,
            "neighbor_distance": collapse.compute_neighbor_distance(distinct_images),
        },
        "protocol": scorer.get_protocol(config.eval.samples) if scorer else None,
        "init_from": {"run": str(parent.run.path), "step": parent.selector} if parent else stored.get("init_from"),
        "extensions": [extension.get_record() for extension in job.extensions],
        "origin": request.origin or stored.get("origin", {}),
    }
