"""Adversarial losses on the discriminator's scores."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf


class AdversarialLoss(NamedTuple):
    """Two functions from `(real_scores, fake_scores)`, both float32 [N], to per-example losses of shape [N].

    The generator's `real_scores` is None unless `generator_uses_real_scores` is set, as a relativistic loss needs.
    """

    compute_discriminator_loss: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    compute_generator_loss: Callable[[tf.Tensor | None, tf.Tensor], tf.Tensor]
    generator_uses_real_scores: bool = False


def _compute_squared_error(scores: tf.Tensor, target: float) -> tf.Tensor:
    """The authors' code applies a sigmoid first, which Mao et al. (2017) do not."""
    return 0.5 * tf.square(tf.sigmoid(scores) - target)


ADVERSARIAL_LOSSES = {
    "hinge": AdversarialLoss(lambda real, fake: tf.nn.relu(1 - real) + tf.nn.relu(1 + fake), lambda _, fake: -fake),
    "non_saturating": AdversarialLoss(
        lambda real, fake: tf.nn.softplus(-real) + tf.nn.softplus(fake), lambda _, fake: tf.nn.softplus(-fake)
    ),
    "wasserstein": AdversarialLoss(lambda real, fake: fake - real, lambda _, fake: -fake),
    "least_squares": AdversarialLoss(
        lambda real, fake: _compute_squared_error(real, 1) + _compute_squared_error(fake, 0),
        lambda _, fake: _compute_squared_error(fake, 1),
    ),
}
