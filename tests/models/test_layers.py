import numpy as np
import pytest
import tensorflow as tf

from ssgan_tf.models.batch_norm import BatchNorm, Condition
from ssgan_tf.models.layers import ComputeOptions, Conv2D, Dense, LayerOptions
from ssgan_tf.models.variables import get_named_variables


def test_spectral_norm_divides_by_sigma_passes_its_gradient_and_leaves_the_kernel():
    layer = Dense("head", 6, 3, LayerOptions("test", spectral_norm=True, compute=ComputeOptions()))
    kernel = layer.kernel.numpy()
    identity = tf.eye(6)
    left, singular, right = np.linalg.svd(kernel, full_matrices=False)
    for _ in range(200):
        layer(identity, training=True)

    with tf.GradientTape() as tape:
        normalized = layer(identity)
        loss = tf.reduce_sum(normalized)

    np.testing.assert_allclose(normalized, kernel / singular[0], atol=1e-5)
    expected = 1 / singular[0] - kernel.sum() / singular[0] ** 2 * np.outer(left[:, 0], right[0])
    np.testing.assert_allclose(tape.gradient(loss, layer.kernel.value), expected, atol=1e-4)
    np.testing.assert_array_equal(layer.kernel.numpy(), kernel)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_conv2d_bias_gradient_in_16_bits_counts_every_position(dtype):
    layer = Conv2D("conv", 2, 8, LayerOptions("test", spectral_norm=False, compute=ComputeOptions(dtype)))
    with tf.GradientTape() as tape:
        feature_maps = layer(tf.ones([16, 32, 32, 2], dtype))
    np.testing.assert_array_equal(tape.gradient(feature_maps, layer.bias.value), 16 * 32 * 32)


@pytest.mark.parametrize("is_modulated", [False, True])
def test_batch_norm_matches_its_unfused_form(is_modulated):
    norm = BatchNorm("norm", 3, LayerOptions("test"), latent_size=6 if is_modulated else 0)
    rng = np.random.default_rng(0)
    feature_maps = tf.constant(rng.normal(2, 3, (4, 5, 5, 3)), tf.float32)
    latents = tf.constant(rng.normal(size=(4, 6)), tf.float32)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(feature_maps)
        fused = norm(feature_maps, condition=Condition(latents, None), training=True)
        mean, variance = tf.nn.moments(feature_maps, [0, 1, 2])
        hidden = tf.nn.relu(norm.hidden(latents)) if is_modulated else None
        scale, shift = (
            term(hidden)[:, None, None] if is_modulated else term.value for term in (norm.scale, norm.shift)
        )
        plain = (feature_maps - mean) / tf.sqrt(variance + 1e-5) * scale + shift
        losses = [tf.reduce_sum(tf.sin(value)) for value in (fused, plain)]

    np.testing.assert_allclose(fused, plain, atol=1e-5)
    sources = [feature_maps, *get_named_variables(norm, trainable_only=True).values()]
    for actual, expected in zip(*(tape.gradient(loss, sources) for loss in losses), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
    np.testing.assert_allclose(norm.moving_mean.numpy(), 0.1 * mean, rtol=1e-5)
    np.testing.assert_allclose(norm.moving_variance.numpy(), 0.9 + 0.1 * variance, rtol=1e-5)
