"""Fixed linear transforms of the two kernels that read and write pixels.

Photos vary most in brightness and at low frequencies. Without these transforms, those few directions use most of the
discriminator's bounded slope, and Adam's uniform step sizes make the generator's colors oscillate. The constants are
part of the definition of a stored `whitened` network.
"""

import numpy as np
import tensorflow as tf

# The modeled correlation between adjacent pixels, and between the channels of a pixel.
_CORRELATION = 0.9
_WHITENING_EXPONENT = 0.8  # 1 would give every direction the same variance.
_BRIGHTNESS_GAIN = 0.25
_COLOR_GAIN = 0.05


def whiten_input_kernel(kernel: tf.Tensor) -> tf.Tensor:
    """Return the [size, size, channels, out] kernel that applies `kernel` to partly whitened patches.

    The whitening preserves a patch's total variance.
    """
    kernel_size, _, input_channels, output_channels = kernel.shape
    spatial_covariance = _CORRELATION ** np.abs(np.subtract.outer(np.arange(kernel_size), np.arange(kernel_size)))
    channel_covariance = _CORRELATION + (1 - _CORRELATION) * np.eye(input_channels)
    variances, directions = np.linalg.eigh(np.kron(np.kron(spatial_covariance, spatial_covariance), channel_covariance))
    gains = variances ** (-_WHITENING_EXPONENT / 2)
    gains *= np.sqrt(variances.sum() / (gains**2 * variances).sum())
    matrix = tf.constant((directions * gains) @ directions.T, kernel.dtype)
    return tf.reshape(tf.matmul(matrix, tf.reshape(kernel, [-1, output_channels])), kernel.shape)


def scale_output_kernel(kernel: tf.Tensor) -> tf.Tensor:
    """Scale the brightness and the color components of a [size, size, in, channels] kernel by their gains."""
    brightness = tf.reduce_mean(kernel, -1, keepdims=True)
    return _BRIGHTNESS_GAIN * brightness + _COLOR_GAIN * (kernel - brightness)
