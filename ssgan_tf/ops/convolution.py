"""A convolution and its adjacent resampling, fused into one direct convolution.

Resampling is linear, so it folds into the kernel. Pooling and nearest upsampling then need 16/36 of the
multiplications, and zero insertion 9/36.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import tensorflow as tf

# "pool" averages 2×2 after the convolution, and "stride" has a stride of 2. "nearest" and "zeros" first upsample by 2.
type Resample = Literal["same", "pool", "stride", "nearest", "zeros"]

# The fused taps of one axis as combinations of the three stored taps. A transposed convolution reverses them.
_TAPS = {
    "pool": np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1], [0, 0, 1]]) / 2,
    "nearest": np.array([[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]]),
    "zeros": np.array([[0, 0, 1], [0, 1, 0], [1, 0, 0]]),
}


def transform_spatial_axes(matrix: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    """Apply an [M, K] `matrix` along both leading axes of [K, K, ...] `values`. The result is [M², -1]."""
    product_matrix = tf.constant(np.kron(matrix, matrix), values.dtype)
    return tf.matmul(product_matrix, tf.reshape(values, [product_matrix.shape[1], -1]))


def prepare_kernel(kernel: tf.Tensor, resample: Resample) -> tf.Tensor:
    """Convert a stored [size, size, in, out] kernel to the one that `convolve` takes."""
    if resample not in _TAPS or kernel.shape[0] == 1:
        return kernel
    taps = _TAPS[resample]
    fused_kernel = tf.reshape(transform_spatial_axes(taps, kernel), [len(taps), len(taps), *kernel.shape[2:]])
    return fused_kernel if resample == "pool" else tf.transpose(fused_kernel, [0, 1, 3, 2])


def convolve(images: tf.Tensor, kernel: tf.Tensor, resample: Resample) -> tf.Tensor:
    """Return the zero-padded convolution of NHWC `images`, with its resampling. Pooling needs an even resolution."""
    if resample not in _TAPS:
        return tf.nn.conv2d(images, kernel, 1 if resample == "same" else 2, "SAME")
    if kernel.shape[0] == 1:  # A pointwise convolution commutes with resampling, so it runs at the lower resolution.
        if resample == "pool":
            return tf.nn.conv2d(tf.nn.avg_pool2d(images, 2, 2, "VALID"), kernel, 1, "SAME")
        return upsample_nearest(tf.nn.conv2d(images, kernel, 1, "SAME"))
    if resample == "pool":
        return tf.nn.conv2d(images, kernel, 2, "SAME")
    resolution = 2 * images.shape[1] + (resample == "zeros")
    output_shape = [get_batch_size(images), resolution, resolution, kernel.shape[2]]
    if resample == "nearest":
        return tf.nn.conv2d_transpose(images, kernel, output_shape, 2, "SAME")
    return tf.nn.conv2d_transpose(images, kernel, output_shape, 2, "VALID")[:, 1:, 1:]


def upsample_nearest(images: tf.Tensor) -> tf.Tensor:
    """Upsample by 2 with two concatenations, which on a CPU are faster than the resize op and its gradient."""
    _, height, width, channel_count = images.shape
    rows = tf.reshape(tf.concat([images, images], 3), [-1, height, 2 * width * channel_count])
    return tf.reshape(tf.concat([rows, rows], 2), [-1, 2 * height, 2 * width, channel_count])


def get_batch_size(values: tf.Tensor) -> int | tf.Tensor:
    """Return a Python integer if the batch size is static, which keeps later shapes static."""
    return tf.shape(values)[0] if values.shape[0] is None else values.shape[0]


def pad_to_minimum_batch_size(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function whose rows are independent: pad its inputs to two rows, and trim its outputs.

    For a batch of one, TensorFlow's oneDNN convolution can fall back to a reference loop that is 500 times slower.
    """

    def call_padded(*inputs: tf.Tensor) -> Any:
        row_count = tf.shape(inputs[0])[0]
        padding_count = tf.maximum(2 - row_count, 0)
        padded_inputs = (
            tf.concat([value, tf.zeros([padding_count, *value.shape[1:]], value.dtype)], 0) for value in inputs
        )
        return tf.nest.map_structure(
            lambda value: None if value is None else value[:row_count], function(*padded_inputs)
        )

    return call_padded
