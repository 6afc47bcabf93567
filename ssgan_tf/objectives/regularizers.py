"""Penalties that are added to the discriminator's loss."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

# From NHWC images to their [N] scores, with the labels of the batch if the model is conditional.
type ScoreFunction = Callable[[tf.Tensor], tf.Tensor]


class Regularizer(NamedTuple):
    """A penalty on the discriminator.

    Attributes:
        compute_penalty: From `(compute_score, real, fake, noise)` to per-example values of shape [N]. The images are
            augmented, and in [0, 1]. `noise` is uniform in [0, 1), of shape [N, noise_size], or None for size 0.
        weight: The factor of the mean penalty in the loss.
        noise_size: The number of random values for each example.
    """

    compute_penalty: Callable[[ScoreFunction, tf.Tensor, tf.Tensor, tf.Tensor | None], tf.Tensor]
    weight: float = 1.0
    noise_size: int = 0


def compute_gradient_penalty(
    compute_score: ScoreFunction, real: tf.Tensor, fake: tf.Tensor, noise: tf.Tensor
) -> tf.Tensor:
    """Return WGAN-GP's (|∇score| - 1)² at random interpolations of `real` and `fake`, in [0, 1] pixel units."""
    interpolated = real + noise[:, :, None, None] * (fake - real)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(interpolated)
        scores = compute_score(interpolated)
    gradient_norms = tf.sqrt(1e-4 + tf.reduce_sum(tf.square(tape.gradient(scores, interpolated)), [1, 2, 3]))
    return tf.square(gradient_norms - 1)


GRADIENT_PENALTY = Regularizer(compute_gradient_penalty, noise_size=1)
