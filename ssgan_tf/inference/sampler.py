"""From seeds or latents to uint8 NHWC images."""

from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from ssgan_tf.components import ModelDefinition
from ssgan_tf.inference.options import select_batch_size, select_inference_options
from ssgan_tf.models.layers import ComputeOptions
from ssgan_tf.models.prebuilt_model import pack_inputs
from ssgan_tf.models.variables import load_weights
from ssgan_tf.ops.convolution import pad_to_minimum_batch_size
from ssgan_tf.ops.pixels import quantize_pixels
from ssgan_tf.runs.checkpoints import Arrays
from ssgan_tf.runtime.startup import disable_tf32


def get_default_labels(seeds: np.ndarray, class_count: int) -> np.ndarray:
    """Return each seed modulo the class count, or zeros for an unconditional model."""
    return seeds % max(1, class_count)


class Sampler:
    """Runs the generator with `weights`. An unconditional one ignores its labels."""

    def __init__(self, definition: ModelDefinition, weights: Arrays, compute: ComputeOptions | None = None) -> None:
        self.definition = definition
        self.generator = load_weights(definition.build_generator(compute or select_inference_options()), weights)
        latents_spec = tf.TensorSpec([None, definition.config.model.latent_size])
        integers_spec = tf.TensorSpec([None], tf.int64)
        self.render = tf.function(
            pad_to_minimum_batch_size(self._render), [latents_spec, integers_spec], autograph=False
        )
        self._render_seeds = tf.function(
            lambda seeds, labels: self.render(definition.derive_latents(seeds), labels),
            [integers_spec] * 2,
            autograph=False,
        )

    def iterate_batches(self, seeds: np.ndarray, labels: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Yield the images of int64 `seeds`."""
        if labels is None:
            labels = get_default_labels(seeds, self.definition.data_spec.class_count)
        return self._map_batches(self._render_seeds, seeds, labels)

    def interpolate(self, seeds: np.ndarray, labels: np.ndarray, frame_count: int) -> np.ndarray:
        """Return a closed loop with `frame_count` images from each seed's image to the next one's."""
        starts = self.definition.derive_latents(seeds).numpy()[:, None]
        fractions = np.arange(frame_count, dtype=np.float32)[:, None] / frame_count
        # The divisor preserves the variance of the prior, which a straight line halves at its midpoint.
        latents = ((1 - fractions) * starts + fractions * np.roll(starts, -1, 0)) / np.hypot(1 - fractions, fractions)
        nearest_labels = np.roll(labels.repeat(frame_count), -(frame_count // 2))
        return np.concatenate(
            list(self._map_batches(self.render, latents.reshape(-1, starts.shape[2]), nearest_labels))
        )

    def _render(self, latents: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        inputs = pack_inputs(latents, labels if self.definition.data_spec.class_count else None)
        return quantize_pixels(tf.cast(self.generator(inputs, training=False), tf.float32))

    def _map_batches(
        self, render: Callable[..., tf.Tensor], inputs: np.ndarray, labels: np.ndarray
    ) -> Iterator[np.ndarray]:
        batch_size = select_batch_size(self.definition.data_spec)
        for start in range(0, len(inputs), batch_size):
            with disable_tf32():
                images = render(inputs[start : start + batch_size], labels[start : start + batch_size]).numpy()
            yield images
