"""What the built-in discriminator trunks share: a chain of blocks, and a reduction of the last one to features."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from ssgan_tf.config.data_spec import DataSpec
from ssgan_tf.models.layers import LayerOptions
from ssgan_tf.models.prebuilt_model import PrebuiltModel


class Trunk(PrebuiltModel):
    """Maps float32 NHWC images in [0, 1] to a list: the output of each block, then float32 [N, D] features.

    The first `downsample_count` blocks halve the resolution. With `center_inputs`, they see pixels in [-1, 1].
    """

    blocks: list[keras.Layer]
    feature_count: int

    def __init__(
        self,
        data_spec: DataSpec,
        options: LayerOptions,
        widths: Sequence[int],
        downsample_count: int,
        center_inputs: bool,
    ) -> None:
        super().__init__("trunk", data_spec)
        self.activation_dtype = options.compute.dtype
        self.center_inputs = center_inputs
        resolutions = [
            math.ceil(data_spec.resolution / 2 ** min(index + 1, downsample_count)) for index in range(len(widths))
        ]
        self.block_shapes = tuple(zip(resolutions, resolutions, widths, strict=True))

    def compute_features(self, feature_maps: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def call(self, images: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        feature_maps = ops.cast(2 * images - 1 if self.center_inputs else images, self.activation_dtype)
        outputs = []
        for block in self.blocks:
            feature_maps = block(feature_maps, training=training)
            outputs.append(feature_maps)
        return [*outputs, self.compute_features(feature_maps)]

    def compute_output_shape(self, input_shape: Any) -> list[tuple[int | None, ...]]:
        return [(input_shape[0], *shape) for shape in (*self.block_shapes, (self.feature_count,))]
