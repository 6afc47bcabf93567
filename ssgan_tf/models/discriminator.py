"""The discriminator: any trunk, a score head and a pretext head."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras import ops

from ssgan_tf.config.data_spec import DataSpec
from ssgan_tf.errors import UserError
from ssgan_tf.models.layers import Dense, LayerOptions
from ssgan_tf.models.prebuilt_model import PrebuiltModel, create_image_input, register_model, unpack_inputs


class DiscriminatorOutput(NamedTuple):
    """float32 [N, D], [N] and [N, logit_count]. Without a pretext task, `logit_count` is 0."""

    features: tf.Tensor
    score: tf.Tensor
    pretext_logits: tf.Tensor


@register_model
class Discriminator(PrebuiltModel):
    """Maps NHWC images, float32 in [0, 1] or uint8, to a DiscriminatorOutput.

    Given `[images, labels]`, a conditional model adds the projection term to the score. Each call with `training`
    does one power iteration. `pretext_head` is the name and the logit count of the second head.
    """

    def __init__(
        self, *, trunk: keras.Layer, data_spec: DataSpec, options: LayerOptions, pretext_head: tuple[str, int] | None
    ) -> None:
        super().__init__("discriminator", data_spec)
        self.trunk = trunk
        *block_shapes, feature_shape = [
            output.shape for output in keras.tree.flatten(trunk(create_image_input(data_spec)))
        ]
        if len(feature_shape) != 2 or any(len(shape) != 4 for shape in block_shapes):
            raise UserError(
                "A trunk returns [N, D] features, or a list of NHWC block outputs that ends with them. "
                f"Got the shapes {[*block_shapes, feature_shape]}."
            )
        self.block_names = tuple(f"block{index}" for index in range(len(block_shapes)))
        feature_count = feature_shape[1]
        self.score_head = Dense("score_head", feature_count, 1, options)
        self.pretext_head = Dense(pretext_head[0], feature_count, pretext_head[1], options) if pretext_head else None
        self.embedding = None
        if data_spec.class_count:
            self.embedding = Dense("embedding", data_spec.class_count, feature_count, options, bias=None)

    def compute_trunk_outputs(self, images: tf.Tensor, training: bool = False) -> dict[str, tf.Tensor]:
        """Return the NHWC output of each block as `block0`, `block1` and so on, and `features`."""
        if keras.backend.standardize_dtype(images.dtype) == "uint8":
            images = ops.cast(images, "float32") / 255
        *block_outputs, features = keras.tree.flatten(self.trunk(images, training=training))
        return dict(zip(self.block_names, block_outputs, strict=True)) | {"features": ops.cast(features, "float32")}

    def call(self, inputs: Any, training: bool = False) -> DiscriminatorOutput:
        images, labels = unpack_inputs(inputs)
        features = self.compute_trunk_outputs(images, training)["features"]
        score = ops.squeeze(self.score_head(features, training=training), 1)
        if self.embedding is not None and labels is not None:
            class_vectors = self.embedding(ops.one_hot(labels, self.data_spec.class_count), training=training)
            score = score + ops.sum(class_vectors * features, axis=1)
        if self.pretext_head is None:
            return DiscriminatorOutput(features, score, features[:, :0])
        return DiscriminatorOutput(features, score, self.pretext_head(features, training=training))

    def create_symbolic_inputs(self) -> Any:
        images = create_image_input(self.data_spec)
        return [images, keras.Input((), dtype="int64")] if self.data_spec.class_count else images
