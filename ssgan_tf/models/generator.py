"""What the built-in generators share: a projection of the latent, upsampling blocks, and a convolution to pixels."""

import functools
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from ssgan_tf.config.data_spec import DataSpec
from ssgan_tf.models.batch_norm import BatchNorm, Condition
from ssgan_tf.models.channel_layout import count_upsamplings
from ssgan_tf.models.layers import Conv2D, Dense, KernelTransform, LayerOptions
from ssgan_tf.models.prebuilt_model import PrebuiltModel, create_generator_inputs, unpack_inputs
from ssgan_tf.ops.convolution import Resample

# (name, channel_count) -> layer
type NormFactory = Callable[[str, int], BatchNorm]
# (name, input_channels, output_channels, create_norm, options) -> layer
type BlockFactory = Callable[[str, int, int, NormFactory, LayerOptions], keras.Layer]


class Generator(PrebuiltModel):
    """Maps [N, Z] latents, or `[latents, labels]` if it is conditional, to float32 NHWC images in [0, 1].

    `widths` are the channel counts of the projection and of each block. The output is `sigmoid(logit_gain * x)`, so a
    gain of 2 is a tanh mapped to [0, 1].
    """

    def __init__(
        self,
        create_block: BlockFactory,
        output_resample: Resample,
        output_transform: KernelTransform | None = None,
        *,
        data_spec: DataSpec,
        options: LayerOptions,
        latent_size: int,
        widths: Sequence[int],
        self_modulation: bool,
        logit_gain: int = 2,
    ) -> None:
        super().__init__("generator", data_spec)
        self.latent_size = latent_size
        self.activation_dtype = options.compute.dtype
        self.logit_gain = logit_gain
        create_norm = functools.partial(
            BatchNorm,
            options=options,
            latent_size=latent_size if self_modulation else 0,
            class_count=data_spec.class_count,
        )
        initial_resolution = math.ceil(data_spec.resolution / 2 ** count_upsamplings(data_spec.resolution))
        self.initial_shape = (-1, initial_resolution, initial_resolution, widths[0])
        self.project = Dense("project", latent_size, initial_resolution**2 * widths[0], options)
        self.blocks = [
            create_block(f"block{index}", input_channels, output_channels, create_norm, options)
            for index, (input_channels, output_channels) in enumerate(pairwise(widths))
        ]
        self.norm = create_norm("norm", widths[-1])
        self.to_pixels = Conv2D(
            "to_pixels",
            widths[-1],
            data_spec.channel_count,
            options,
            resample=output_resample,
            kernel_transform=output_transform,
        )

    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        condition = Condition(*unpack_inputs(inputs))
        if self.data_spec.class_count and condition.labels is None:
            raise ValueError("A conditional generator takes [latents, labels], got only latents.")
        feature_maps = ops.reshape(self.project(condition.latents), self.initial_shape)
        feature_maps = ops.cast(feature_maps, self.activation_dtype)
        for block in self.blocks:
            feature_maps = block(feature_maps, condition=condition, training=training)
        logits = self.to_pixels(ops.relu(self.norm(feature_maps, condition=condition, training=training)))
        if margin := logits.shape[1] - self.data_spec.resolution:
            center = slice(margin // 2, margin // 2 + self.data_spec.resolution)
            logits = logits[:, center, center]
        logits = ops.cast(logits, "float32")
        return ops.sigmoid(logits if self.logit_gain == 1 else self.logit_gain * logits)

    def compute_output_shape(self, input_shape: Any) -> tuple[int | None, ...]:
        batch_size = (input_shape[0] if self.data_spec.class_count else input_shape)[0]
        return (batch_size, self.data_spec.resolution, self.data_spec.resolution, self.data_spec.channel_count)

    def create_symbolic_inputs(self) -> Any:
        return create_generator_inputs(self.latent_size, self.data_spec)
