"""The properties of the data that determine the shapes of the networks."""

from dataclasses import dataclass

from ssgan_tf.config.schema import Config, Value


@dataclass(frozen=True)
class DataSpec:
    """Images are [N, resolution, resolution, channel_count]. `class_count` is 0 for an unconditional model."""

    resolution: int
    channel_count: int
    class_count: int


def resolve_data_spec(config: Config, available: DataSpec | None = None) -> DataSpec:
    """Return the values of `config`, with those that it leaves at 0 taken from `available`.

    `available` describes a source or a stored run. A run's stored config has no such zeros, and needs none.
    """
    available = available or DataSpec(0, 0, 0)
    return DataSpec(
        config.data.resolution or available.resolution,
        config.data.channels or available.channel_count,
        (config.model.classes or available.class_count) if config.model.conditional else 0,
    )


def apply_data_spec(config: Config, available: DataSpec) -> Config:
    """Return `config` with its data-derived keys resolved, as config.toml stores it."""
    data_spec = resolve_data_spec(config, available)
    values: dict[str, Value] = {"data.resolution": data_spec.resolution, "data.channels": data_spec.channel_count}
    return config.apply_overrides(values | {"model.classes": data_spec.class_count or config.model.classes})
