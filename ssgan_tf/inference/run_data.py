"""The training data of a stored run: its source, fingerprint and class distribution."""

import hashlib

from ssgan_tf.config.schema import Config
from ssgan_tf.data.class_distribution import ClassDistribution
from ssgan_tf.data.dataset import PreparedDataset
from ssgan_tf.data.sources import open_source, resolve_source
from ssgan_tf.errors import UserError
from ssgan_tf.io.filesystem import PathLike
from ssgan_tf.runs.directory import RunDirectory


def open_run_source(
    run: RunDirectory, source: PathLike | None = None, pixel_range: str = "", resolution: int = 0
) -> PreparedDataset:
    """Open `source`, by default the run's own, at the run's channel count and by default at its resolution.

    The run's own source is read with the splits, label numbering and pixel range that the run was trained with.
    """
    data_config = run.read_config().data
    source = resolve_source(source or data_config.source)
    resolution = resolution or data_config.resolution
    if source != data_config.source:
        return open_source(source, resolution, data_config.channels, pixel_range=pixel_range)
    return open_source(
        source,
        resolution,
        data_config.channels,
        pixel_range=pixel_range or data_config.pixel_range,
        reader_version=run.get_reader_version(),
    )


def compute_data_fingerprint(config: Config, data: PreparedDataset) -> str:
    """Return a digest of the training images and, for a conditional model, of their labels."""
    labels = data.train.labels if config.model.conditional else None
    return data.fingerprints["train"] + ("" if labels is None else "-" + hashlib.sha256(labels.tobytes()).hexdigest())


def count_classes(config: Config, data: PreparedDataset) -> ClassDistribution | None:
    """Return the distribution of the training labels, or None for an unconditional model."""
    if not config.model.conditional:
        return None
    return ClassDistribution.from_labels(data.class_names, data.train.known_labels, config.model.classes)


def read_class_names(run: RunDirectory) -> list[str]:
    """Return the name of each label of a conditional run, or an empty list."""
    model = run.read_config().model
    class_count = model.classes if model.conditional else 0
    return ClassDistribution.from_counts(run.read_metadata()["data"]["class_names"], [0] * class_count).names


def read_class_distribution(run: RunDirectory) -> ClassDistribution | None:
    """Return the distribution of a conditional run's training labels.

    If run.json has no `class_counts`, count them in the source. Return None if the run is unconditional, or if its
    source is missing, has changed or may need a download.
    """
    config = run.read_config()
    data_metadata = run.read_metadata()["data"]
    if class_counts := data_metadata.get("class_counts"):
        return ClassDistribution.from_counts(data_metadata["class_names"], class_counts)
    if not config.model.conditional or config.data.source.startswith("tfds:"):
        return None
    try:
        data = open_run_source(run)
    except UserError:
        return None
    is_unchanged = compute_data_fingerprint(config, data) == data_metadata["fingerprint"]
    return count_classes(config, data) if is_unchanged else None
