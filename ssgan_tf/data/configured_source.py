"""The source that a config names, and its DataSpec."""

from ssgan_tf.config.data_spec import DataSpec, resolve_data_spec
from ssgan_tf.config.schema import MAX_INFERRED_RESOLUTION, MIN_RESOLUTION, Config
from ssgan_tf.data.dataset import UNLABELED, PreparedDataset
from ssgan_tf.data.readers.tfds import TfdsReader
from ssgan_tf.data.sources import READER_VERSION, open_source
from ssgan_tf.errors import UserError


def open_configured_source(config: Config, reader_version: int = READER_VERSION) -> PreparedDataset:
    """Open `data.source` at the config's resolution, channel count and pixel range."""
    return open_source(
        config.data.source,
        config.data.resolution,
        config.data.channels,
        MAX_INFERRED_RESOLUTION,
        pixel_range=config.data.pixel_range,
        reader_version=reader_version,
    )


def read_data_spec(config: Config, data: PreparedDataset) -> DataSpec:
    """Return the DataSpec of `config` on `data`. A conditional model needs a label on every training image."""
    class_count = 0
    if config.model.conditional:
        if (data.train.known_labels == UNLABELED).any():
            raise UserError(
                f"model.conditional needs a label on every training image of {data.source}. Use class directories "
                f"or a label file, or train unconditionally.{data.format_label_notes()}"
            )
        class_count = int(data.train.known_labels.max()) + 1
        if 0 < config.model.classes < class_count:
            raise UserError(
                f"model.classes is {config.model.classes}, but {data.source} has {class_count}. "
                "Set it to 0 to follow the source."
            )
    return resolve_data_spec(config, DataSpec(data.resolution, data.channels, class_count))


def infer_data_spec(config: Config) -> DataSpec:
    """Return the DataSpec of `config` without a download: from its own values, TFDS metadata or a local source."""
    data_spec = resolve_data_spec(config)
    if data_spec.resolution and data_spec.channel_count and (data_spec.class_count or not config.model.conditional):
        return data_spec
    if not config.data.source.startswith("tfds:"):
        return read_data_spec(config, open_configured_source(config))
    reader = TfdsReader(config.data.source.removeprefix("tfds:"))
    resolution = max(MIN_RESOLUTION, min(reader.native_resolution or MAX_INFERRED_RESOLUTION, MAX_INFERRED_RESOLUTION))
    return resolve_data_spec(config, DataSpec(resolution, reader.channel_count, reader.class_count))
