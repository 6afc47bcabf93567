"""The state that training starts from: the run's own checkpoint, or a snapshot of a parent run."""

import logging

from ssgan_tf.config.schema import Config
from ssgan_tf.data.dataset import PreparedDataset
from ssgan_tf.errors import UserError
from ssgan_tf.inference.calibration import has_uniform_label_statistics, migrate_statistics
from ssgan_tf.inference.run_data import compute_data_fingerprint, count_classes, read_class_names
from ssgan_tf.models.transfer import transfer_weights
from ssgan_tf.models.variables import assign_variables, read_arrays
from ssgan_tf.runs.directory import RunDirectory
from ssgan_tf.runs.resume import ParentSnapshot, validate_resume_config
from ssgan_tf.training.loop import Progress
from ssgan_tf.training.trainer import Trainer

logger = logging.getLogger(__name__)


def select_parent_snapshot(run: RunDirectory, parent: ParentSnapshot | None) -> ParentSnapshot | None:
    """Return `parent` with its selector resolved to a step, or None if `run` does not start from it."""
    if parent is None:
        return None
    if parent.run.path.resolve() == run.path.resolve():
        raise UserError("--init_from starts a new run, so it needs another --run_dir.")
    if not run.has_progress():
        parent.run.read_config()
        return ParentSnapshot(parent.run, parent.run.select_snapshot(parent.selector or "latest")[0])
    stored = run.read_metadata().get("init_from")
    if not stored:
        raise UserError(f"{run.path} already holds a run that began without --init_from. Choose a new --run_dir.")
    if str(parent.selector).isdecimal() and str(parent.selector) != str(stored["step"]):
        raise UserError(
            f"{run.path} began from step {stored['step']}, not from step {parent.selector}. Choose a new --run_dir."
        )
    return None


def adapt_config_to_parent(config: Config, parent: RunDirectory) -> Config:
    """Fill in the parent's resolution, and its three channels, where `config` leaves them to the data."""
    parent_config = parent.read_config()
    if config.model.blocks != parent_config.model.blocks:  # Weights of equal shapes have other meanings.
        raise UserError(
            f"{parent.path} has model.blocks={parent_config.model.blocks}, and its weights do not apply to "
            f"model.blocks={config.model.blocks}. Pass --model.blocks={parent_config.model.blocks}."
        )
    channel_count = config.data.channels or (3 if parent_config.data.channels == 3 else 0)
    resolution = config.data.resolution or parent_config.data.resolution
    return config.apply_overrides({"data.resolution": resolution, "data.channels": channel_count})


def load_parent_weights(trainer: Trainer, data: PreparedDataset, parent: ParentSnapshot) -> None:
    """Copy the layers that fit from the parent's snapshot into `trainer`, and log those that do not."""
    config = trainer.definition.config
    step, description = parent.run.select_snapshot(parent.selector or "latest")
    logger.info("Starting from %s of %s", description, parent.run.path)
    classes = count_classes(config, data)
    class_names = classes.names if classes else []
    parent_class_names = read_class_names(parent.run)
    has_copied_layer = False
    for name in ("generator", "discriminator") if config.has_generator else ("discriminator",):
        initial_weights = read_arrays(trainer.state.snapshot_groups[name])
        has_network = name == "discriminator" or parent.run.read_config().has_generator
        parent_weights = parent.run.snapshots.load(step, name) if has_network else {}
        result = transfer_weights(initial_weights, parent_weights, class_names, parent_class_names)
        assign_variables(trainer.state.snapshot_groups[name], result.weights)
        has_copied_layer |= result.copied_count > 0
        copied_fraction = result.copied_count / sum(value.size for value in initial_weights.values())
        initialized_names = ", ".join(result.initialized_names) or "none"
        logger.info("  %s: copied %.0f%%; newly initialized layers: %s", name, 100 * copied_fraction, initialized_names)
    if new_class_names := [name for name in class_names if name not in set(parent_class_names)]:
        logger.info("  newly initialized classes (%d): %s", len(new_class_names), ", ".join(new_class_names[:20]))
    if not has_copied_layer:
        parent_values = parent.run.read_config().to_flat_dict()
        flags = [
            f"--{key}={parent_values[key]}"
            for key, value in config.to_flat_dict().items()
            if key.startswith("model.") and value != parent_values[key]
        ]
        raise UserError(f"The weights of {parent.run.path} do not fit any layer. Pass {' '.join(flags)}.")


def restore_checkpoint(trainer: Trainer, data: PreparedDataset, run: RunDirectory) -> Progress:
    """Load the run's latest checkpoint into `trainer`, if it has one. The caller holds the run's lock."""
    config = trainer.definition.config
    if not run.has_progress():
        return Progress()
    # Validate again under the lock: another process may have changed config.toml since the first check.
    validate_resume_config(run, config)
    stored_data = run.read_metadata()["data"]
    remedy = f"use a new --run_dir with --init_from={run.path}"
    if stored_data["fingerprint"] != compute_data_fingerprint(config, data):
        raise UserError(
            f"The training images have changed: {run.path} began with {stored_data['images']:,} from "
            f"{stored_data['source']}, and {data.source} now gives {len(data.train):,} that differ. "
            f"To continue with these, {remedy}."
        )
    if (classes := count_classes(config, data)) and has_uniform_label_statistics(run):
        for step in run.snapshots.list_steps():
            weights = migrate_statistics(trainer.definition, run.snapshots.load(step, "averaged_generator"), classes)
            run.snapshots.replace_network(step, "averaged_generator", weights)
        run.update_metadata(data=stored_data | {"class_counts": classes.counts})
        logger.info("Updated the batch-norm statistics of the snapshots for the training label distribution.")
    checkpoint = run.checkpoints.load_latest()
    if checkpoint is None:
        raise UserError(f"{run.path} has snapshots but no checkpoint to resume: {remedy}.")
    assign_variables(trainer.state.get_variables(), checkpoint.arrays)
    logger.info("Resuming %s from step %d", run.path, checkpoint.progress["step"])
    return Progress(**checkpoint.progress)
