"""Networks, losses and augmentation use float32 pixels in [0, 1]. Files and servers use uint8."""

import tensorflow as tf


def normalize_pixels(images: tf.Tensor) -> tf.Tensor:
    return tf.cast(images, tf.float32) / 255


def quantize_pixels(images: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.round(tf.clip_by_value(images, 0, 1) * 255), tf.uint8)
