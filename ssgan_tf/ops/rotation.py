"""Counterclockwise rotations by multiples of 90 degrees."""

import numpy as np
import tensorflow as tf


def create_rotations(images: tf.Tensor) -> tf.Tensor:
    """Return 3N images: the NHWC batch at one quarter turn, then at two, then at three."""
    transposed = tf.transpose(images, [0, 2, 1, 3])
    return tf.concat([tf.reverse(transposed, [1]), tf.reverse(images, [1, 2]), tf.reverse(transposed, [2])], 0)


def create_rotation_labels(image_count: int) -> tf.Tensor:
    """Return the 4N labels of the upright images followed by their `create_rotations`."""
    return tf.constant(np.repeat(np.arange(4), image_count), tf.int32)
