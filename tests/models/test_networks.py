from itertools import pairwise

import numpy as np
import pytest
import tensorflow as tf
from helpers import make_definition, make_noise_images
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import fractional_matrix_power

from ssgan_tf import load_config
from ssgan_tf.models.layers import ComputeOptions
from ssgan_tf.models.variables import count_parameters


def count_network_parameters(preset, overrides):
    overrides = overrides | {"data.channels": 3, "model.self_modulation": False, "loss.self_supervision": "none"}
    definition = make_definition(config=load_config(preset, overrides))
    with tf.Graph().as_default():
        return count_parameters(definition.build_generator()), count_parameters(definition.build_discriminator())


@pytest.mark.parametrize(
    ("preset", "generator", "omitted_bias_count", "discriminator"),
    [("cifar10_paper", 5_849_603, 3 * 256, 1_483_137), ("cifar10_sngan", 4_276_739, 9 * 256, 1_053_825)],
)
def test_parameter_counts_are_the_published_ones(preset, generator, omitted_bias_count, discriminator):
    assert count_network_parameters(preset, {}) == (generator - omitted_bias_count, discriminator)


@pytest.mark.parametrize(
    ("resolution", "blocks", "expected"),
    [
        (48, "sngan", (6, [512, 256, 128, 64], [64, 128, 256, 512, 1024], 4)),
        (64, "sngan", (4, [1024, 512, 256, 128, 64], [64, 128, 256, 512, 1024], 5)),
        (128, "paper", (4, [512, 512, 256, 256, 128, 64], [64, 128, 256, 256, 512, 512], 6)),
        (128, "sngan", (4, [1024, 1024, 512, 256, 128, 64], [64, 128, 256, 512, 1024, 1024], 5)),
    ],
)
def test_parameter_counts_above_32_px_follow_from_the_published_layer_tables(resolution, blocks, expected):
    initial_resolution, generator_widths, trunk_widths, downsample_count = expected
    is_paper = blocks == "paper"
    shortcut_area = 9 if is_paper else 1
    generator_count = 129 * initial_resolution**2 * generator_widths[0] + 2 * 64 + 9 * 64 * 3 + 3
    for inputs, outputs in pairwise(generator_widths):
        generator_count += (9 + shortcut_area) * inputs * outputs + 9 * outputs**2 + 2 * (inputs + outputs)
        generator_count += 2 * outputs if is_paper else 0
    discriminator_count = trunk_widths[-1] + 1
    for index, (inputs, outputs) in enumerate(pairwise([3, *trunk_widths])):
        hidden = outputs if is_paper or index == 0 else inputs
        discriminator_count += 9 * hidden * (inputs + outputs) + hidden + outputs
        if index < downsample_count or inputs != outputs:
            discriminator_count += shortcut_area * inputs * outputs + outputs

    counts = count_network_parameters("imagenet128_paper", {"data.resolution": resolution, "model.blocks": blocks})

    assert counts == (generator_count, discriminator_count)


@pytest.mark.parametrize("shape", ["published", "pyramid"])
@pytest.mark.parametrize(
    ("resolution", "blocks"),
    [
        (9, "paper"),
        (28, "sngan"),
        (33, "sngan"),
        (50, "paper"),
        (256, "paper"),
        (8, "plain"),
        (33, "plain"),
        (70, "plain"),
        (8, "whitened"),
        (33, "whitened"),
    ],
)
def test_networks_accept_any_resolution_and_declare_their_true_shapes(resolution, blocks, shape):
    overrides = {"data.resolution": resolution, "data.channels": 1, "model.blocks": blocks, "model.shape": shape}
    definition = make_definition(overrides | {"model.max_width": 4})
    discriminator = definition.build_discriminator()

    images = definition.build_generator()(tf.ones([2, 6]), training=True)

    assert images.shape == (2, resolution, resolution, 1)
    assert discriminator(images).pretext_logits.shape == (2, 4)
    assert [output.shape for output in discriminator.trunk(images)] == discriminator.trunk.compute_output_shape(
        images.shape
    )


def create_whitening_matrix(channels):
    """Return the documented C^-0.4, entry by entry, and by SciPy's Schur method where the package uses eigenvectors."""
    indices = list(np.ndindex(4, 4, channels))
    covariance = np.array([[0.9 ** (abs(y - v) + abs(x - u) + (c != k)) for v, u, k in indices] for y, x, c in indices])
    matrix = fractional_matrix_power(covariance, -0.4).real
    return matrix * np.sqrt(np.trace(covariance) / np.trace(matrix @ covariance @ matrix.T))


@pytest.mark.parametrize(
    ("blocks", "channels", "negative_slope", "gain"),
    [("plain", 3, 0.2, 4), ("whitened", 3, 0.05, 2), ("whitened", 1, 0.05, 2)],
)
def test_dcgan_trunk_is_strided_convolutions_with_leaky_relus(blocks, channels, negative_slope, gain):
    settings = {"data.resolution": 18, "data.channels": channels, "model.blocks": blocks, "model.spectral_norm": False}
    discriminator = make_definition(settings).build_discriminator()
    images = np.float32(make_noise_images(2, 18)[..., :channels] / 255)

    feature_maps = 2 * images - 1
    for block, padding in zip(discriminator.trunk.blocks, [(1, 1), (1, 2), (1, 2)], strict=True):  # 18, 9, 5, 3 px.
        windows = sliding_window_view(np.pad(feature_maps, [(0, 0), padding, padding, (0, 0)]), (4, 4), (1, 2))[
            :, ::2, ::2
        ]
        patches = np.moveaxis(windows, 3, 5).reshape(*windows.shape[:3], -1)
        if blocks == "whitened" and block.name == "block0":
            patches = patches @ create_whitening_matrix(channels)
        feature_maps = patches @ block.conv.kernel.numpy().reshape(patches.shape[3], -1)
        feature_maps = np.maximum(feature_maps, negative_slope * feature_maps)

    np.testing.assert_allclose(discriminator(images).features, gain * feature_maps.reshape(2, -1), atol=1e-5)


def test_whitened_generator_scales_brightness_by_a_quarter_and_color_by_a_twentieth():
    def compute_brightness_and_color(blocks):
        definition = make_definition({"model.blocks": blocks})
        values = np.arctanh(
            2 * definition.build_generator()(definition.derive_latents(tf.range(4, dtype=tf.int64))).numpy() - 1
        )
        return values.mean(3), np.diff(values, axis=3)

    for plain, whitened, gain in zip(
        compute_brightness_and_color("plain"), compute_brightness_and_color("whitened"), [0.25, 0.05], strict=True
    ):
        assert plain.std() > 0.01
        np.testing.assert_allclose(whitened, gain * plain, atol=1e-5)


def test_winograd_layers_give_the_direct_networks_outputs():
    definition = make_definition(
        config=load_config("cifar10_sngan", {"data.channels": 3, "model.generator_width": 128})
    )
    latents = definition.derive_latents(tf.range(8, dtype=tf.int64))
    direct, winograd = (
        definition.build_discriminator(compute)(definition.build_generator(compute)(latents, training=True))
        for compute in (ComputeOptions(), ComputeOptions(use_winograd=True))
    )

    assert not np.array_equal(direct.features, winograd.features)
    np.testing.assert_allclose(winograd.features, direct.features, atol=1e-5 * np.abs(direct.features).max())


def test_conditional_networks_use_their_labels():
    definition = make_definition({"model.conditional": True, "model.classes": 3, "model.spectral_norm": False})
    labels = tf.constant([0, 2])
    discriminator = definition.build_discriminator()

    images = definition.build_generator()([tf.ones([2, 6]), labels])

    assert np.abs(images[0] - images[1]).max() > 1e-3
    unconditional = discriminator(images)
    expected_term = (discriminator.embedding.kernel.numpy()[[0, 2]] * unconditional.features.numpy()).sum(1)
    np.testing.assert_allclose(discriminator([images, labels]).score - unconditional.score, expected_term, atol=1e-4)
