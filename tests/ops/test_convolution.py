import numpy as np
import pytest
import tensorflow as tf

from ssgan_tf.ops import convolution, winograd


def convolve_unfused(images, kernel, resample):
    if resample == "nearest":
        images = tf.repeat(tf.repeat(images, 2, axis=1), 2, axis=2)
    if resample == "zeros":
        count, resolution, _, channels = images.shape
        cells = tf.pad(images[:, :, None, :, None], [[0, 0], [0, 0], [0, 1], [0, 0], [0, 1], [0, 0]])
        images = tf.reshape(cells, [count, 2 * resolution, 2 * resolution, channels])
    images = tf.nn.conv2d(images, kernel, 1, "SAME")
    return tf.nn.avg_pool2d(images, 2, 2, "VALID") if resample == "pool" else images


def compute_value_and_gradients(function, images, kernel):
    with tf.GradientTape() as outer:
        outer.watch(kernel)
        with tf.GradientTape() as inner:
            inner.watch([images, kernel])
            value = function(images, kernel)
            loss = tf.reduce_sum(tf.sin(value))
        gradients = inner.gradient(loss, [images, kernel])
        penalty = tf.reduce_sum(gradients[0] ** 2)
    return [value, *gradients, outer.gradient(penalty, kernel)]


@pytest.mark.parametrize(
    ("algorithm", "kernel_size", "resample"),
    [(convolution, 3, resample) for resample in ("same", "pool", "nearest", "zeros")]
    + [(convolution, 1, resample) for resample in ("same", "pool", "nearest")]
    + [(winograd, 3, resample) for resample in ("same", "pool", "nearest")],
)
def test_convolve_matches_the_unfused_form_in_values_and_gradients(algorithm, kernel_size, resample):
    rng = np.random.default_rng(0)
    images = tf.constant(rng.normal(size=(3, 8, 8, 5)), tf.float32)
    kernel = tf.constant(rng.normal(size=(kernel_size, kernel_size, 5, 7)) / 7, tf.float32)

    fused = compute_value_and_gradients(
        lambda x, k: algorithm.convolve(x, algorithm.prepare_kernel(k, resample), resample), images, kernel
    )
    unfused = compute_value_and_gradients(lambda x, k: convolve_unfused(x, k, resample), images, kernel)

    for actual, expected in zip(fused, unfused, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("resample", ["same", "pool", "nearest"])
def test_winograd_in_unequal_chunks_matches_the_unfused_form_in_a_trace(resample, monkeypatch):
    monkeypatch.setattr(winograd, "_CHUNK_VALUE_COUNT", 1000)
    rng = np.random.default_rng(0)
    images = tf.constant(rng.normal(size=(5, 8, 8, 5)), tf.float32)
    kernel = tf.constant(rng.normal(size=(3, 3, 5, 7)) / 7, tf.float32)

    chunked = tf.function(compute_value_and_gradients, autograph=False)(
        lambda x, k: winograd.convolve(x, winograd.prepare_kernel(k, resample), resample), images, kernel
    )
    unfused = compute_value_and_gradients(lambda x, k: convolve_unfused(x, k, resample), images, kernel)

    for actual, expected in zip(chunked, unfused, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("row_count", [0, 1, 3])
def test_pad_to_minimum_batch_size_pads_input_and_trims_output(row_count):
    values = np.arange(row_count * 2, dtype=np.float32).reshape(row_count, 2)
    result = convolution.pad_to_minimum_batch_size(lambda batch: batch + len(batch))(values)
    np.testing.assert_array_equal(result, values + max(2, row_count))
