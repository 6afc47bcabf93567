"""Horizontal flips and DiffAugment (Zhao et al., 2020), as functions of uniform noise in [0, 1)."""

import tensorflow as tf

AUGMENT_NOISE_SIZE = 7
_FILL_VALUE = 0.5


def flip_horizontally(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Flip the images whose [N, 1] `noise` is below 0.5."""
    return tf.where(noise[:, :, None, None] < 0.5, tf.reverse(images, [2]), images)


def apply_diff_augment(images: tf.Tensor, noise: tf.Tensor, color: bool, translation: bool, cutout: bool) -> tf.Tensor:
    """Apply the enabled differentiable transforms to square images in [0, 1]. `noise` is [N, AUGMENT_NOISE_SIZE]."""
    if color:
        images = _jitter_color(images, noise[:, 0:3])
    if translation:
        images = _translate_images(images, noise[:, 3:5])
    if cutout:
        images = _apply_cutout(images, noise[:, 5:7])
    return images


def _jitter_color(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    brightness, saturation, contrast = tf.unstack(noise[:, :, None, None, None], axis=1)
    images += (brightness - 0.5) / 2  # ±0.5 in the paper's [-1, 1] units.
    grayscale = tf.reduce_mean(images, 3, keepdims=True)
    images = grayscale + (images - grayscale) * (2 * saturation)
    mean = tf.reduce_mean(grayscale, [1, 2], keepdims=True)
    return mean + (images - mean) * (contrast + 0.5)


def _translate_images(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Shift each axis by a product with a one-hot matrix, which has a static shape and a dense gradient."""
    _, resolution, _, channel_count = images.shape
    max_shift = int(resolution / 8 + 0.5)
    shifts = tf.cast(noise * (2 * max_shift + 1), tf.int32) - max_shift
    for shift in tf.unstack(shifts, axis=1):
        shift_matrices = tf.one_hot(tf.range(resolution) + shift[:, None], resolution)
        rows = tf.reshape(images - _FILL_VALUE, [-1, resolution, resolution * channel_count])
        shifted_rows = tf.matmul(shift_matrices, rows) + _FILL_VALUE
        images = tf.transpose(tf.reshape(shifted_rows, [-1, resolution, resolution, channel_count]), [0, 2, 1, 3])
    return images


def _apply_cutout(images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    resolution = images.shape[1]
    size = (resolution + 1) // 2
    starts = tf.cast(noise * (resolution + 1 - size % 2), tf.int32)[:, :, None] - size // 2
    is_inside = (tf.range(resolution) >= starts) & (tf.range(resolution) < starts + size)
    return tf.where(is_inside[:, 0, :, None, None] & is_inside[:, 1, None, :, None], _FILL_VALUE, images)
