"""Linear probes of the discriminator's blocks, with raw pixels and an untrained discriminator as controls."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import tensorflow as tf

from ssgan_tf.data.dataset import ImageSet
from ssgan_tf.data.holdout import MAX_TRAIN_IMAGE_COUNT, LabeledSplits, select_labeled_splits
from ssgan_tf.evaluation.linear_probe import STORAGE_DTYPE, LabeledFeatures, ProbeResult, fit_probe
from ssgan_tf.inference.features import DiscriminatorRunner
from ssgan_tf.inference.run_data import open_run_source
from ssgan_tf.inference.trained_run import read_model_definition
from ssgan_tf.io.filesystem import PathLike
from ssgan_tf.io.plots import plot_lines
from ssgan_tf.runs.directory import RunDirectory
from ssgan_tf.runs.jsonl import LogRecord
from ssgan_tf.runtime.extensions import ExtensionArgument
from ssgan_tf.runtime.startup import disable_tf32

_MAX_PIXEL_RESOLUTION = 48
logger = logging.getLogger(__name__)

type FeatureExtractor = Callable[[ImageSet], Iterator[dict[str, np.ndarray]]]


def probe(
    run_dir: PathLike,
    source: PathLike | None = None,
    *,
    snapshot: str | int = "latest",
    train_images: int = MAX_TRAIN_IMAGE_COUNT,
    pixel_range: str = "",
    extension: ExtensionArgument = None,
) -> list[LogRecord]:
    """Return a record for the controls, as step 0, then one for each snapshot. Those in probe.jsonl are reused.

    Args:
        run_dir: The run.
        source: Labeled images, by default the run's own.
        snapshot: `best`, `latest`, `all` or a step.
        train_images: The largest number of images to fit on.
        pixel_range: `data.pixel_range` for a source other than the run's own.
        extension: The modules, or Python files, that define the run's `custom:` components.
    """
    run = RunDirectory(run_dir)
    definition = read_model_definition(run, extension)
    steps = [run.select_snapshot("latest" if snapshot == "all" else snapshot)[0]]
    if snapshot == "all":
        steps = run.snapshots.list_steps()
    data = open_run_source(run, source, pixel_range)
    logger.info(data.format_summary(skipped_limit=20))
    splits = select_labeled_splits(data, max(0, train_images))
    protocol = {
        "data": data.compute_content_digest(),
        "train_images": len(splits.train),
        "test_images": len(splits.test),
        "split": splits.test_split_name,
    }
    logger.info(
        f"Top-1 accuracy on {len(splits.test):,} images ({splits.test_split_name}), fitted on {len(splits.train):,}"
    )
    records = {record["step"]: record for record in run.probe_log.read_records() if record["protocol"] == protocol}
    for step in [0, *steps]:
        if step not in records:
            runner = DiscriminatorRunner(definition, run.snapshots.load(step, "discriminator") if step else None)
            results = _fit_probes(partial(runner.iterate_features, names=runner.block_names or ["features"]), splits)
            if step == 0:
                results |= _fit_probes(_iterate_pixels, splits)
            records[step] = {
                "step": step,
                "accuracy": {name: result.accuracy for name, result in results.items()},
                "strength": {name: result.l2_coefficient for name, result in results.items()},
                "protocol": protocol,
            }
            run.probe_log.append_record(records[step])
        accuracies = ", ".join(f"{name} {value:.3f}" for name, value in records[step]["accuracy"].items())
        logger.info("%s: %s", f"step {step}" if step else "untrained", accuracies)
    selected_records = [records[step] for step in [0, *steps]]
    if snapshot == "all":
        curves = {
            name: [([0, *steps], [record["accuracy"][name] for record in selected_records])]
            for name in selected_records[-1]["accuracy"]
        }
        plot_lines(run.path / "probe.png", curves, "step", "linear probe accuracy")
        logger.info("Plot: %s", run.path / "probe.png")
    return selected_records


def _iterate_pixels(images: ImageSet) -> Iterator[dict[str, np.ndarray]]:
    resolution = min(images.pixels.shape[1], _MAX_PIXEL_RESOLUTION)
    for batch in images.iterate_batches(256):
        yield {"pixels": tf.image.resize(batch, [resolution, resolution], "area").numpy().reshape(len(batch), -1)}


def _collect_features(extract: FeatureExtractor, images: ImageSet) -> dict[str, LabeledFeatures]:
    arrays: dict[str, np.ndarray] = {}
    start = 0
    for batch in extract(images):
        for name, values in batch.items():
            if name not in arrays:
                arrays[name] = np.empty((len(images), values.shape[1]), STORAGE_DTYPE)
            arrays[name][start : start + len(values)] = tf.cast(values, STORAGE_DTYPE)
        start += len(values)
    return {name: LabeledFeatures(array, images.known_labels) for name, array in arrays.items()}


def _fit_probes(extract: FeatureExtractor, splits: LabeledSplits) -> dict[str, ProbeResult]:
    train_features = _collect_features(extract, splits.train)
    test_features = _collect_features(extract, splits.test)
    # With two threads, one gathers its next batch while the other computes.
    with disable_tf32(), ThreadPoolExecutor(2) as pool:
        results = pool.map(fit_probe, train_features.values(), test_features.values())
        return dict(zip(train_features, results, strict=True))
