"""Residual networks, as in SNGAN (Miyato et al., 2018) and in the SS-GAN authors' code."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import tensorflow as tf
from keras import ops

from ssgan_tf.config.data_spec import DataSpec
from ssgan_tf.config.schema import ModelConfig
from ssgan_tf.models.batch_norm import Condition
from ssgan_tf.models.building import Architecture
from ssgan_tf.models.channel_layout import SNGAN_LAYOUT_128, ChannelLayout, compute_channel_layout
from ssgan_tf.models.generator import Generator, NormFactory
from ssgan_tf.models.layers import Conv2D, LayerOptions, PrebuiltLayer
from ssgan_tf.models.prebuilt_model import register_model
from ssgan_tf.models.trunk import Trunk
from ssgan_tf.ops.convolution import Resample


class UpBlock(PrebuiltLayer):
    def __init__(
        self,
        name: str,
        input_channels: int,
        output_channels: int,
        create_norm: NormFactory,
        options: LayerOptions,
        upsampling: Resample,
        shortcut_kernel_size: int,
    ) -> None:
        super().__init__(name)
        # A batch norm cancels a bias, unless the zero padding of a 3×3 shortcut makes it vary with position.
        use_bias = shortcut_kernel_size > 1
        self.norm1 = create_norm(f"{name}.norm1", input_channels)
        self.conv1 = Conv2D(
            f"{name}.conv1",
            input_channels,
            output_channels,
            options,
            resample=upsampling,
            use_bias=False,
            gain_squared=2,
        )
        self.norm2 = create_norm(f"{name}.norm2", output_channels)
        self.conv2 = Conv2D(
            f"{name}.conv2", output_channels, output_channels, options, use_bias=use_bias, gain_squared=2
        )
        self.shortcut = Conv2D(
            f"{name}.shortcut",
            input_channels,
            output_channels,
            options,
            kernel_size=shortcut_kernel_size,
            resample=upsampling,
            use_bias=use_bias,
        )

    def call(self, inputs: tf.Tensor, condition: Condition, training: bool = False) -> tf.Tensor:
        residual = self.conv1(tf.nn.relu(self.norm1(inputs, condition=condition, training=training)))
        residual = self.conv2(tf.nn.relu(self.norm2(residual, condition=condition, training=training)))
        return residual + self.shortcut(inputs)


class DownBlock(PrebuiltLayer):
    """The first block applies no ReLU to the pixels. A 1×1 shortcut is omitted where it would keep the shape."""

    def __init__(
        self,
        name: str,
        input_channels: int,
        output_channels: int,
        options: LayerOptions,
        *,
        is_first: bool,
        downsample: bool,
        widen_first: bool,
        shortcut_kernel_size: int,
    ) -> None:
        super().__init__(name)
        self.is_first = is_first
        self.downsample = downsample
        resample: Resample = "pool" if downsample else "same"
        hidden_channels = output_channels if widen_first or is_first else input_channels
        self.conv1 = Conv2D(f"{name}.conv1", input_channels, hidden_channels, options, gain_squared=2)
        self.conv2 = Conv2D(
            f"{name}.conv2", hidden_channels, output_channels, options, resample=resample, gain_squared=2
        )
        self.shortcut = None
        if shortcut_kernel_size > 1 or downsample or input_channels != output_channels:
            self.shortcut = Conv2D(
                f"{name}.shortcut",
                input_channels,
                output_channels,
                options,
                kernel_size=shortcut_kernel_size,
                resample=resample,
            )

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if self.downsample and inputs.shape[1] % 2:
            inputs = tf.pad(inputs, [[0, 0], [0, 1], [0, 1], [0, 0]])
        residual = self.conv1(inputs if self.is_first else tf.nn.relu(inputs), training=training)
        residual = self.conv2(tf.nn.relu(residual), training=training)
        return residual + (inputs if self.shortcut is None else self.shortcut(inputs, training=training))


@register_model
class ResNetGenerator(Generator):
    def __init__(self, *, upsampling: Resample = "nearest", shortcut_kernel_size: int = 1, **arguments: Any) -> None:
        create_block = partial(UpBlock, upsampling=upsampling, shortcut_kernel_size=shortcut_kernel_size)
        super().__init__(create_block, "same", **arguments)


@register_model
class ResNetTrunk(Trunk):
    """Its features are the sum or mean over positions. With `widen_first`, a block's first kernel sets its width."""

    def __init__(
        self,
        *,
        data_spec: DataSpec,
        options: LayerOptions,
        widths: Sequence[int],
        downsample_count: int,
        center_inputs: bool = True,
        widen_first: bool = False,
        shortcut_kernel_size: int = 1,
        pooling: Literal["sum", "mean"] = "sum",
    ) -> None:
        super().__init__(data_spec, options, widths, downsample_count, center_inputs)
        self.pooling = pooling
        self.feature_count = widths[-1]
        create_block = partial(
            DownBlock, options=options, widen_first=widen_first, shortcut_kernel_size=shortcut_kernel_size
        )
        self.blocks = [
            create_block(f"block{index}", *channel_counts, is_first=index == 0, downsample=index < downsample_count)
            for index, channel_counts in enumerate(pairwise([data_spec.channel_count, *widths]))
        ]

    def compute_features(self, feature_maps: tf.Tensor) -> tf.Tensor:
        reduce = ops.mean if self.pooling == "mean" else ops.sum
        return reduce(ops.cast(ops.relu(feature_maps), "float32"), axis=(1, 2))


def _build_generator(
    model: ModelConfig,
    data_spec: DataSpec,
    options: LayerOptions,
    layout_128: ChannelLayout = SNGAN_LAYOUT_128,
    **arguments: Any,
) -> ResNetGenerator:
    widths = compute_channel_layout(model, data_spec.resolution, layout_128).generator
    return ResNetGenerator(
        data_spec=data_spec,
        options=options,
        latent_size=model.latent_size,
        widths=widths,
        self_modulation=model.self_modulation,
        **arguments,
    )


def _build_trunk(
    model: ModelConfig,
    data_spec: DataSpec,
    options: LayerOptions,
    layout_128: ChannelLayout = SNGAN_LAYOUT_128,
    **arguments: Any,
) -> ResNetTrunk:
    _, widths, downsample_count = compute_channel_layout(model, data_spec.resolution, layout_128)
    return ResNetTrunk(
        data_spec=data_spec, options=options, widths=widths, downsample_count=downsample_count, **arguments
    )


_PAPER_LAYOUT_128 = ChannelLayout([8, 8, 4, 4, 2, 1], [1, 2, 4, 4, 8, 8], 6)

SNGAN = Architecture(_build_generator, _build_trunk)
PAPER = Architecture(
    partial(_build_generator, layout_128=_PAPER_LAYOUT_128, upsampling="zeros", shortcut_kernel_size=3, logit_gain=1),
    partial(
        _build_trunk,
        layout_128=_PAPER_LAYOUT_128,
        center_inputs=False,
        widen_first=True,
        shortcut_kernel_size=3,
        pooling="mean",
    ),
    latent_distribution="uniform",
    initializer="normal",
)
