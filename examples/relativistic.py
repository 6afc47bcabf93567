"""The relativistic pairing loss (Jolicoeur-Martineau, 2019) and the R1 penalty (Mescheder et al., 2018).

ssgan train --extension=examples/relativistic.py --run_dir=runs/relativistic \
    --loss.adversarial=custom:relativistic --loss.regularizers=custom:r1=0.1
"""

import tensorflow as tf

import ssgan_tf
from ssgan_tf.objectives.regularizers import ScoreFunction


def compute_r1_penalty(compute_score: ScoreFunction, real: tf.Tensor, fake: tf.Tensor, noise: None) -> tf.Tensor:
    """Return half of the squared norm of the score's gradient at each real image."""
    with tf.GradientTape() as tape:
        tape.watch(real)
        scores = compute_score(real)
    return tf.reduce_sum(tf.square(tape.gradient(scores, real)), [1, 2, 3]) / 2


ADVERSARIAL_LOSSES = {
    "relativistic": ssgan_tf.AdversarialLoss(
        compute_discriminator_loss=lambda real, fake: tf.nn.softplus(fake - real),
        compute_generator_loss=lambda real, fake: tf.nn.softplus(real - fake),
        generator_uses_real_scores=True,
    )
}
REGULARIZERS = {"r1": ssgan_tf.Regularizer(compute_r1_penalty)}
