"""The discriminator's outputs and block features for uint8 images."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

from ssgan_tf.components import ModelDefinition
from ssgan_tf.data.dataset import ImageSet
from ssgan_tf.errors import UserError
from ssgan_tf.inference.options import select_batch_size, select_inference_options
from ssgan_tf.models.layers import ComputeOptions
from ssgan_tf.models.variables import load_weights
from ssgan_tf.objectives.pretext import PretextOutput
from ssgan_tf.ops.convolution import pad_to_minimum_batch_size
from ssgan_tf.ops.pixels import normalize_pixels
from ssgan_tf.runs.checkpoints import Arrays
from ssgan_tf.runtime.seeding import create_rng
from ssgan_tf.runtime.startup import disable_tf32

MAX_BLOCK_FEATURE_COUNT = 9216


class DiscriminatorRunner:
    """Run the discriminator on uint8 NHWC images. If `weights` is None, use the initial weights for `config.seed`."""

    def __init__(
        self, definition: ModelDefinition, weights: Arrays | None, compute: ComputeOptions | None = None
    ) -> None:
        data_spec = definition.data_spec
        self.task = definition.components.pretext_task
        self.batch_size = select_batch_size(data_spec)
        self.image_shape = (data_spec.resolution, data_spec.resolution, data_spec.channel_count)
        self.discriminator = definition.build_discriminator(compute or select_inference_options())
        if weights is not None:
            load_weights(self.discriminator, weights)
        self.block_names = list(self.discriminator.block_names)

    def compute_outputs(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        """Return the outputs of the serving signature."""
        output = pad_to_minimum_batch_size(self.discriminator)(images)
        outputs = {"features": output.features, "score": output.score}
        if self.task:
            outputs[f"{self.task.name}_logits"] = self.task.select_class_logits(output.pretext_logits)
        return outputs

    def iterate_features(self, images: ImageSet, names: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
        """Yield [N, D] batches by name: `features` is the heads' input, and `blockK` a max-pooled block output."""
        if unknown_names := [name for name in names if name not in ("features", *self.block_names)]:
            raise UserError(
                f"The discriminator has no {unknown_names[0]}. Its blocks: {', '.join(self.block_names) or 'none'}."
            )

        @tf.function(input_signature=[tf.TensorSpec([None, *self.image_shape], tf.uint8)], autograph=False)
        def extract_features(batch: tf.Tensor) -> dict[str, tf.Tensor]:
            outputs = pad_to_minimum_batch_size(self.discriminator.compute_trunk_outputs)(batch)
            return {name: outputs[name] if name == "features" else _pool_block_output(outputs[name]) for name in names}

        with disable_tf32(), ThreadPoolExecutor(2) as pool:
            for batch in pool.map(extract_features, images.iterate_batches(self.batch_size), buffersize=4):
                yield {name: value.numpy() for name, value in batch.items()}

    @disable_tf32()
    def compute_pretext_accuracy(self, images: ImageSet) -> float | None:
        """Return the accuracy on views of `images`, or None if the task is not a classification."""
        assert self.task
        rng = create_rng(0, "held out")
        results: list[tf.Tensor] = []
        for batch in images.iterate_batches(self.batch_size):
            pixels = normalize_pixels(batch)
            noise = (
                tf.constant(rng.random((len(batch), self.task.noise_size), np.float32))
                if self.task.noise_size
                else None
            )
            views, targets = self.task.create_views(pixels, noise)
            logits = self.discriminator(tf.concat([pixels, views], 0)).pretext_logits[-len(targets) :]
            results.append(self.task.compute_accuracy(PretextOutput(logits, tf.convert_to_tensor(targets))))
        return None if results[0] is None else float(np.concatenate(results).mean(dtype=np.float64))


def _pool_block_output(feature_maps: tf.Tensor) -> tf.Tensor:
    _, resolution, _, channel_count = feature_maps.shape
    window_size = math.ceil(resolution / max(1, math.isqrt(MAX_BLOCK_FEATURE_COUNT // channel_count)))
    if window_size > 1:
        feature_maps = tf.nn.max_pool2d(feature_maps, window_size, window_size, "SAME")
    return tf.reshape(tf.cast(tf.nn.relu(feature_maps), tf.float32), [-1, feature_maps.shape[1:].num_elements()])
