"""Networks with one convolution in each block, on plain or on whitened pixels."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import tensorflow as tf
from keras import ops

from ssgan_tf.config.data_spec import DataSpec
from ssgan_tf.config.schema import ModelConfig
from ssgan_tf.models.batch_norm import Condition
from ssgan_tf.models.building import Architecture
from ssgan_tf.models.channel_layout import compute_channel_layout
from ssgan_tf.models.generator import Generator, NormFactory
from ssgan_tf.models.layers import Conv2D, KernelTransform, LayerOptions, PrebuiltLayer
from ssgan_tf.models.prebuilt_model import register_model
from ssgan_tf.models.trunk import Trunk
from ssgan_tf.ops.whitening import scale_output_kernel, whiten_input_kernel


class UpBlock(PrebuiltLayer):
    def __init__(
        self, name: str, input_channels: int, output_channels: int, create_norm: NormFactory, options: LayerOptions
    ) -> None:
        super().__init__(name)
        self.norm = create_norm(f"{name}.norm", input_channels)
        self.conv = Conv2D(
            f"{name}.conv", input_channels, output_channels, options, resample="nearest", use_bias=False, gain_squared=2
        )

    def call(self, inputs: tf.Tensor, condition: Condition, training: bool = False) -> tf.Tensor:
        return self.conv(tf.nn.relu(self.norm(inputs, condition=condition, training=training)))


class DownBlock(PrebuiltLayer):
    def __init__(
        self,
        name: str,
        input_channels: int,
        output_channels: int,
        options: LayerOptions,
        negative_slope: float,
        kernel_transform: KernelTransform | None,
    ) -> None:
        super().__init__(name)
        self.negative_slope = negative_slope
        self.conv = Conv2D(
            f"{name}.conv",
            input_channels,
            output_channels,
            options,
            kernel_size=4,
            resample="stride",
            gain_squared=2,
            kernel_transform=kernel_transform,
        )

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.nn.leaky_relu(self.conv(inputs, training=training), self.negative_slope)


@register_model
class DcganGenerator(Generator):
    """Its last upsampling produces the pixels. `scale_output` scales that kernel with `scale_output_kernel`."""

    def __init__(self, *, scale_output: bool = False, **arguments: Any) -> None:
        super().__init__(UpBlock, "nearest", scale_output_kernel if scale_output else None, **arguments)


@register_model
class DcganTrunk(Trunk):
    """Its features are all positions of the last block, times `feature_gain` and times 2 for each further block."""

    def __init__(
        self,
        *,
        data_spec: DataSpec,
        options: LayerOptions,
        widths: Sequence[int],
        whiten_input: bool = False,
        negative_slope: float = 0.2,
        feature_gain: float = 1.0,
    ) -> None:
        super().__init__(data_spec, options, widths, len(widths), center_inputs=True)
        self.feature_count = math.prod(self.block_shapes[-1])
        # Each spectral normalization attenuates the signal, and no sum over positions compensates for that.
        self.gain = feature_gain * 2 ** (len(widths) - 1)
        transforms = {0: whiten_input_kernel} if whiten_input else {}
        self.blocks = [
            DownBlock(f"block{index}", *channel_counts, options, negative_slope, transforms.get(index))
            for index, channel_counts in enumerate(pairwise([data_spec.channel_count, *widths]))
        ]

    def compute_features(self, feature_maps: tf.Tensor) -> tf.Tensor:
        return self.gain * ops.cast(ops.reshape(feature_maps, (-1, self.feature_count)), "float32")


def _build_generator(
    model: ModelConfig, data_spec: DataSpec, options: LayerOptions, **arguments: Any
) -> DcganGenerator:
    widths = compute_channel_layout(model, data_spec.resolution).generator[1:]
    return DcganGenerator(
        data_spec=data_spec,
        options=options,
        latent_size=model.latent_size,
        widths=widths,
        self_modulation=model.self_modulation,
        **arguments,
    )


def _build_trunk(model: ModelConfig, data_spec: DataSpec, options: LayerOptions, **arguments: Any) -> DcganTrunk:
    max_block_count = ((data_spec.resolution - 1) // 4).bit_length()  # Halves the resolution to 4 or less.
    widths = compute_channel_layout(model, data_spec.resolution).trunk[:max_block_count]
    return DcganTrunk(data_spec=data_spec, options=options, widths=widths, **arguments)


PLAIN = Architecture(_build_generator, _build_trunk)
WHITENED = Architecture(
    partial(_build_generator, scale_output=True),
    partial(_build_trunk, whiten_input=True, negative_slope=0.05, feature_gain=0.5),
)
