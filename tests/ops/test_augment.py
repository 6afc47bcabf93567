import numpy as np
import tensorflow as tf

from ssgan_tf.ops.augment import AUGMENT_NOISE_SIZE, apply_diff_augment, flip_horizontally
from ssgan_tf.ops.rotation import create_rotation_labels, create_rotations


def test_create_rotations_labels_match_numpy_rot90():
    # All pixel values are distinct, so a reflection cannot equal a rotation.
    images = np.arange(18, dtype=np.float32).reshape(2, 3, 3, 1)

    views = np.concatenate([images, create_rotations(images)])

    for index, (view, label) in enumerate(zip(views, create_rotation_labels(2).numpy(), strict=True)):
        np.testing.assert_array_equal(view, np.rot90(images[index % 2], label))


def test_flip_horizontally_flips_only_for_noise_below_one_half():
    images = np.arange(8, dtype=np.float32).reshape(2, 2, 2, 1)
    np.testing.assert_array_equal(
        flip_horizontally(images, tf.constant([[0.2], [0.7]])), [images[0, :, ::-1], images[1]]
    )


def augment_image(image, noise_by_column, **transforms):
    noise = np.full((1, AUGMENT_NOISE_SIZE), 0.5, np.float32)
    noise[0, list(noise_by_column)] = list(noise_by_column.values())
    options = {"color": False, "translation": False, "cutout": False} | transforms
    return apply_diff_augment(tf.constant(image[None], tf.float32), tf.constant(noise), **options).numpy()[0]


def test_diff_augment_color_follows_the_papers_formulas():
    image = np.random.default_rng(0).random((4, 4, 3))
    expected = 2 * image - 1 + (0.9 - 0.5)
    expected = (expected - expected.mean(2, keepdims=True)) * (2 * 0.2) + expected.mean(2, keepdims=True)
    expected = (expected - expected.mean()) * (0.5 + 0.7) + expected.mean()

    np.testing.assert_allclose(2 * augment_image(image, {0: 0.9, 1: 0.2, 2: 0.7}, color=True) - 1, expected, atol=1e-6)


def test_diff_augment_translation_is_at_most_an_eighth_and_fills_with_gray():
    image = np.random.default_rng(0).random((16, 16, 2))
    expected = np.full_like(image, 0.5)
    expected[2:, :-2] = image[:-2, 2:]

    np.testing.assert_allclose(augment_image(image, {3: 0.0, 4: 0.999}, translation=True), expected, atol=1e-6)


def test_diff_augment_cutout_has_half_the_resolution_and_is_clipped():
    expected = np.ones((16, 16, 1))
    expected[4:12, :4] = 0.5
    np.testing.assert_array_equal(augment_image(np.ones((16, 16, 1)), {5: 0.5, 6: 0.0}, cutout=True), expected)
