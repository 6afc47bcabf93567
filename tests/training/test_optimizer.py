import numpy as np
import tensorflow as tf

from ssgan_tf.models.variables import read_arrays
from ssgan_tf.training.optimizer import Adam


def test_adam_follows_its_formula():
    weight = tf.Variable([1.0, -2.0])
    optimizer = Adam({"w": weight}, 0.5, 0.9)
    expected = np.array([1.0, -2.0])
    first_moment = second_moment = 0
    for count, gradient in enumerate(np.float32([[0.3, -1], [2, 0.1], [-1, 4]]), 1):
        optimizer.apply_gradients([tf.constant(gradient)], tf.constant(0.1))
        first_moment = 0.5 * first_moment + 0.5 * gradient
        second_moment = 0.9 * second_moment + 0.1 * gradient**2
        expected -= 0.1 * (first_moment / (1 - 0.5**count)) / np.sqrt(second_moment / (1 - 0.9**count))
    np.testing.assert_allclose(weight, expected, atol=1e-6)
    np.testing.assert_allclose(optimizer.compute_weight_norm(), np.linalg.norm(expected), atol=1e-6)


def test_adam_skips_the_update_and_halves_the_loss_scale_on_overflow():
    weight = tf.Variable([1.0, -2.0])
    optimizer = Adam({"w": weight}, 0.5, 0.9, use_loss_scale=True)
    optimizer.apply_gradients([optimizer.scale_loss(tf.constant([2.0, 4.0]))], tf.constant(0.1))
    before = read_arrays(optimizer.get_variables() | {"w": weight})
    np.testing.assert_allclose(before["mean/w"], [1, 2])

    optimizer.apply_gradients([tf.constant([1.0, np.inf])], tf.constant(0.1))

    for name, value in read_arrays(optimizer.get_variables() | {"w": weight}).items():
        np.testing.assert_array_equal(value, before[name] / 2 if name == "loss_scale" else before[name])
