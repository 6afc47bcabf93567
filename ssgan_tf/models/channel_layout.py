"""The number of blocks at a resolution, and the channel count of each."""

from typing import NamedTuple

from ssgan_tf.config.schema import ModelConfig


class ChannelLayout(NamedTuple):
    """The widths of the generator's projection and blocks, and of the trunk's blocks.

    The trunk's first `downsample_count` blocks halve the resolution.
    """

    generator: list[int]
    trunk: list[int]
    downsample_count: int


# Multiples of the base widths at 128 px.
SNGAN_LAYOUT_128 = ChannelLayout([16, 16, 8, 4, 2, 1], [1, 2, 4, 8, 16, 16], 5)


def count_upsamplings(resolution: int) -> int:
    """Return the number of doublings from an initial resolution of 4 to 8 that reaches `resolution`."""
    return (resolution // 4).bit_length() - 1


def compute_channel_layout(
    model: ModelConfig, resolution: int, layout_128: ChannelLayout = SNGAN_LAYOUT_128
) -> ChannelLayout:
    """Return a pyramid, or the published layout of the nearest resolution below. `layout_128` applies from 128 px."""
    upsampling_count = count_upsamplings(resolution)
    if model.shape == "pyramid":
        factors = [2**level for level in range(upsampling_count + 1)]
        layout = ChannelLayout(factors[::-1], factors, upsampling_count)
    elif resolution < 48:
        layout = ChannelLayout([1] * (upsampling_count + 1), [1, 1, 1, 1], 2)
    elif resolution < 64:
        layout = ChannelLayout([8, 4, 2, 1], [1, 2, 4, 8, 16], 4)
    elif resolution < 128:
        layout = ChannelLayout([16, 8, 4, 2, 1], [1, 2, 4, 8, 16], 5)
    else:
        extra = [1] * (upsampling_count - 5)
        layout = ChannelLayout(
            layout_128.generator + extra, extra + layout_128.trunk, layout_128.downsample_count + len(extra)
        )
    return layout._replace(
        generator=[min(factor * model.generator_width, model.max_width) for factor in layout.generator],
        trunk=[min(factor * model.discriminator_width, model.max_width) for factor in layout.trunk],
    )
