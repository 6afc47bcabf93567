import numpy as np
import pytest
import tensorflow as tf

from ssgan_tf.objectives.adversarial import ADVERSARIAL_LOSSES
from ssgan_tf.objectives.pretext import PRETEXT_TASKS, PretextOutput
from ssgan_tf.objectives.regularizers import compute_gradient_penalty


@pytest.mark.parametrize(
    ("name", "real_terms", "fake_terms", "generator_terms"),
    [
        ("hinge", [1, 0], [1, 1 + np.log(3)], [0, -np.log(3)]),
        ("non_saturating", *-np.log([[1 / 2, 3 / 4], [1 / 2, 1 / 4], [1 / 2, 3 / 4]])),
        ("wasserstein", [0, -np.log(3)], [0, np.log(3)], [0, -np.log(3)]),
        ("least_squares", [1 / 8, 1 / 32], [1 / 8, 9 / 32], [1 / 8, 1 / 32]),
    ],
)
def test_adversarial_loss_at_probabilities_of_one_half_and_three_quarters(
    name, real_terms, fake_terms, generator_terms
):
    scores = tf.constant([0, np.log(3)], tf.float32)
    loss = ADVERSARIAL_LOSSES[name]

    discriminator_losses = loss.compute_discriminator_loss(tf.repeat(scores, 2), tf.tile(scores, [2]))

    np.testing.assert_allclose(discriminator_losses, np.add.outer(real_terms, fake_terms).ravel(), atol=1e-6)
    np.testing.assert_allclose(loss.compute_generator_loss(None, scores), generator_terms, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "probabilities", "real_index", "fake_index"),
    [
        ("multiclass", [0.1, 0.5, 0.1, 0.05, 0.25], 1, 4),
        ("label_augmented", [0.05, 0.35, 0.3, 0.1, 0.05, 0.05, 0.05, 0.05], 2, 3),
    ],
)
def test_rotation_variant_losses_for_one_quarter_turn(name, probabilities, real_index, fake_index):
    task = PRETEXT_TASKS[name]
    output = PretextOutput(tf.math.log([probabilities]) + 7, tf.constant([1]))
    uniform_output = output._replace(logits=tf.zeros_like(output.logits))
    log_p = np.log(probabilities)

    losses = [
        task.compute_discriminator_loss(output, uniform_output) - np.log(len(probabilities)),
        task.compute_discriminator_loss(uniform_output, output) - np.log(len(probabilities)),
        task.compute_generator_loss(output),
    ]

    expected = [-log_p[real_index], -log_p[fake_index], log_p[fake_index] - log_p[real_index]]
    np.testing.assert_allclose(np.ravel(losses), expected, atol=1e-5)
    assert task.compute_accuracy(output).numpy().tolist() == [1]


def test_compute_accuracy_is_none_for_regression_targets():
    assert PRETEXT_TASKS["rotation"].compute_accuracy(PretextOutput(tf.zeros([2, 4]), tf.zeros([2, 4]))) is None


def test_gradient_penalty_of_a_quadratic_score_is_taken_at_the_interpolation():
    real = tf.ones([1, 2, 2, 1])
    penalty = compute_gradient_penalty(
        lambda images: tf.reduce_sum(images**2, [1, 2, 3]), real, 0 * real, tf.constant([[0.25]])
    )
    assert float(penalty[0]) == pytest.approx((np.sqrt(1e-4 + 4 * 1.5**2) - 1) ** 2)
