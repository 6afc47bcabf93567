"""Score the snapshots of a run, or one image set against another."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

from ssgan_tf.config.loader import validate_overrides
from ssgan_tf.config.schema import Config, Value
from ssgan_tf.data.class_distribution import ClassDistribution
from ssgan_tf.data.sources import MAX_NATIVE_RESOLUTION, open_source, read_native_resolution, resolve_source
from ssgan_tf.errors import UserError
from ssgan_tf.evaluation.quality import BATCH_SIZE, Scorer, format_protocol, format_scores, sample_split
from ssgan_tf.inference.run_data import open_run_source, read_class_distribution, read_class_names
from ssgan_tf.inference.trained_run import TrainedRun, read_model_definition
from ssgan_tf.io.filesystem import PathLike
from ssgan_tf.runs.directory import RunDirectory
from ssgan_tf.runs.jsonl import LogRecord
from ssgan_tf.runtime.extensions import ExtensionArgument
from ssgan_tf.workflows.snapshots import score_snapshot

logger = logging.getLogger(__name__)


def evaluate(
    run_dir: PathLike,
    overrides: Mapping[str, Any] | None = None,
    *,
    snapshot: str | int = "latest",
    reference: PathLike | None = None,
    extension: ExtensionArgument = None,
) -> list[LogRecord]:
    """Return the scores of a snapshot, or of each with `snapshot="all"`. Stored scores are not computed again.

    Args:
        run_dir: The run.
        overrides: Replaces the run's `eval.*` keys. `data.pixel_range` applies to the reference.
        snapshot: `best`, `latest`, `all` or a step.
        reference: A source that replaces the run's own. If its images are smaller, samples are reduced to their size.
        extension: The modules, or Python files, that define the run's `custom:` components.
    """
    run = RunDirectory(run_dir)
    definition = read_model_definition(run, extension)
    values = validate_overrides(overrides)
    reference = reference or str(values.get("data.source", ""))
    config = _apply_eval_overrides(definition.config, values)
    if not config.has_generator:
        raise UserError(f"{run.path} was trained with no generator, so it has no samples to score. Use `probe`.")
    selected_step, description = run.select_snapshot("latest" if snapshot == "all" else snapshot)
    pixel_range = str(values.get("data.pixel_range", ""))
    resolution = config.data.resolution
    if reference and resolve_source(reference) != definition.config.data.source:
        native_resolution = read_native_resolution(reference, pixel_range=pixel_range)
        if native_resolution < MAX_NATIVE_RESOLUTION:
            resolution = min(resolution, native_resolution)
    data = open_run_source(run, reference, pixel_range, resolution)
    logger.info(data.format_summary(skipped_limit=20))
    classes = None
    if class_names := read_class_names(run):
        classes = read_class_distribution(run) or ClassDistribution(class_names, [1] * len(class_names))
    scorer = Scorer(config.eval, data, classes)
    protocol = scorer.get_protocol(config.eval.samples)
    logger.info("Scoring %s: %s", "every snapshot" if snapshot == "all" else description, format_protocol(protocol))
    stored_records = {
        record["step"]: record for record in run.eval_log.read_records() if record["protocol"] == protocol
    }
    is_selected = snapshot == "best" and run.find_best_step() is not None
    records = []
    for step in run.snapshots.list_steps() if snapshot == "all" else [selected_step]:
        record = stored_records.get(step) or score_snapshot(TrainedRun(run, step, definition), scorer)
        records.append(record | {"selected": is_selected})
        logger.info("step %d: %s", step, format_scores(record))
    return records


def compare(images: PathLike, reference: PathLike, overrides: Mapping[str, Any] | None = None) -> LogRecord:
    """Score the source `images` against the source `reference`.

    Both are read at the smaller of their two resolutions, and with the `inception` extractor, unless `overrides`
    sets `data.resolution` or `eval.extractor`.
    """
    config = Config().apply_overrides(
        {"eval.extractor": "inception", "data.resolution": 0, **validate_overrides(overrides)}
    )
    pixel_range = config.data.pixel_range
    resolve_source(images)  # Fails before the reference is prepared.
    resolution = config.data.resolution or min(
        read_native_resolution(source, pixel_range=pixel_range) for source in (images, reference)
    )
    real_data = open_source(reference, resolution, config.data.channels, pixel_range=pixel_range)
    fake_data = open_source(images, resolution, real_data.channels, pixel_range=pixel_range)
    for data in (fake_data, real_data):
        logger.info(data.format_summary(skipped_limit=20))
    fake_settings = config.eval
    if fake_settings.split not in fake_data.splits:  # For example, a directory of samples.
        fake_settings = dataclasses.replace(fake_settings, split="auto")
    split, fake_images = sample_split(fake_data, fake_settings, config.eval.samples)
    record = Scorer(config.eval, real_data).score_images(fake_images.iterate_batches(BATCH_SIZE), len(fake_images))
    record["protocol"]["images_split"] = split
    logger.info("%s\n%s", format_protocol(record["protocol"]), format_scores(record))
    return record


def _apply_eval_overrides(config: Config, values: dict[str, Value]) -> Config:
    if values.get("eval.extractor", config.eval.extractor) != config.eval.extractor:
        values = {"eval.weights": ""} | values  # The stored file belongs to another extractor.
    return config.apply_overrides(values)
