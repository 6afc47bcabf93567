"""Wide 3×3 convolutions in float32 on a CPU, by Winograd's F(4×4, 3×3) (Lavin and Gray, 2016).

Along each axis a tile is Aᵀ[(G kernel) ⊙ (Bᵀ tile)]: 36 matrix products give 16 outputs, where direct
convolution needs 144. Pooling folds into Aᵀ and nearest upsampling into Bᵀ. Either makes the term of
the interpolation point -1 vanish, so they need only 25 products.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ssgan_tf.ops.convolution import Resample, get_batch_size, transform_spatial_axes


class _Transforms(NamedTuple):
    tile: np.ndarray
    kernel: np.ndarray
    output: np.ndarray


def _create_transforms(*last_points: float) -> _Transforms:
    """Return the Toom-Cook matrices for the interpolation points -1, 0, 1, `last_points` and infinity."""
    points = np.array([-1, 0, 1, *last_points])

    def create_evaluation_matrix(size: int) -> np.ndarray:  # The last row is the point at infinity.
        return np.vstack([np.vander(points, size, increasing=True), np.eye(size)[-1]])

    return _Transforms(
        np.linalg.inv(create_evaluation_matrix(6)).T, create_evaluation_matrix(3), create_evaluation_matrix(4).T
    )


# The points 2 and -1/2 round less than ±2, but the upsampled tile vanishes at -1 only among symmetric points.
_PRECISE = _create_transforms(2, -0.5)
_SYMMETRIC = _create_transforms(2, -2)
_REPEAT = np.eye(4)[[0, 1, 1, 2, 2, 3]]
_AVERAGE = np.kron(np.eye(2), [0.5, 0.5])
_TRANSFORMS = {
    "same": _PRECISE,
    "pool": _Transforms(_PRECISE.tile[1:], _PRECISE.kernel[1:], _AVERAGE @ _PRECISE.output[:, 1:]),
    "nearest": _Transforms(_SYMMETRIC.tile[1:] @ _REPEAT, _SYMMETRIC.kernel[1:], _SYMMETRIC.output[:, 1:]),
}
# Below these, moving the tiles and transforming the kernel cost more than the products save.
_MIN_CHANNEL_COUNT = 128
_MIN_TILE_COUNT = 32
# Tiles take several times the memory of their images, so a batch is split into chunks of about this many values.
_CHUNK_VALUE_COUNT = 2**23


def is_winograd_beneficial(images: tf.Tensor, kernel_shape: tuple[int, ...], resample: Resample) -> bool:
    """Return whether Winograd's algorithm applies to this convolution and is faster than the direct one."""
    if resample not in _TRANSFORMS or kernel_shape[0] != 3 or images.dtype != tf.float32:
        return False
    tiles_per_axis, remainder = divmod(images.shape[1], _TRANSFORMS[resample].tile.shape[1] - 2)
    has_enough_tiles = images.shape[0] is None or images.shape[0] * tiles_per_axis**2 >= _MIN_TILE_COUNT
    return not remainder and has_enough_tiles and min(kernel_shape[2:]) >= _MIN_CHANNEL_COUNT


def prepare_kernel(kernel: tf.Tensor, resample: Resample) -> tf.Tensor:
    """Convert a [3, 3, in, out] kernel to the [product_count, in, out] one that `convolve` takes."""
    return tf.reshape(transform_spatial_axes(_TRANSFORMS[resample].kernel, kernel), [-1, *kernel.shape[2:]])


def convolve(images: tf.Tensor, kernel: tf.Tensor, resample: Resample) -> tf.Tensor:
    """Return the result of `convolution.convolve`, up to rounding, for square images."""
    transforms = _TRANSFORMS[resample]
    batch_size = images.shape[0]
    values_per_image = (images.shape[1] * (2 if resample == "nearest" else 1)) ** 2 * max(kernel.shape[1:])
    chunk_count = min(batch_size, math.ceil(batch_size * values_per_image / _CHUNK_VALUE_COUNT)) if batch_size else 1
    if chunk_count < 2:
        return _convolve_chunk(images, kernel, transforms)
    chunk_sizes = [len(chunk) for chunk in np.array_split(range(batch_size), chunk_count)]

    @tf.custom_gradient  # The gradient recomputes the tiles from the images, so they are not kept.
    def convolve_in_chunks(images: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], Any]]:
        def compute_gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            image_gradients: list[tf.Tensor] = []
            kernel_gradient = None
            for chunk, chunk_upstream in zip(
                tf.split(images, chunk_sizes), tf.split(upstream, chunk_sizes), strict=True
            ):
                with tf.control_dependencies([chunk_upstream, *image_gradients[-1:]]), tf.GradientTape() as tape:
                    inputs = tf.identity(chunk), kernel
                    tape.watch(inputs)
                    result = _convolve_chunk(*inputs, transforms)
                with tf.control_dependencies(image_gradients[-1:]):
                    chunk_upstream = tf.identity(chunk_upstream)
                chunk_gradient, chunk_kernel_gradient = tape.gradient(result, inputs, chunk_upstream)
                image_gradients.append(chunk_gradient)
                kernel_gradient = (
                    chunk_kernel_gradient if kernel_gradient is None else kernel_gradient + chunk_kernel_gradient
                )
            return tf.concat(image_gradients, 0), kernel_gradient

        results: list[tf.Tensor] = []
        for chunk in tf.split(images, chunk_sizes):
            with tf.control_dependencies(results[-1:]):
                results.append(_convolve_chunk(chunk, kernel, transforms))
        return tf.concat(results, 0), compute_gradients

    return convolve_in_chunks(images, kernel)


def _convolve_chunk(images: tf.Tensor, kernel: tf.Tensor, transforms: _Transforms) -> tf.Tensor:
    product_count, input_channels, output_channels = kernel.shape
    tiles = transform_spatial_axes(transforms.tile, _extract_overlapping_tiles(images, transforms.tile.shape[1]))
    products = tf.matmul(tf.reshape(tiles, [product_count, -1, input_channels]), kernel)
    output_tiles = transform_spatial_axes(transforms.output, products)
    tile_size = len(transforms.output)
    tiles_per_axis = images.shape[1] // (transforms.tile.shape[1] - 2)
    rows = tf.transpose(
        tf.reshape(output_tiles, [tile_size, tile_size, -1, tiles_per_axis, output_channels]), [2, 0, 3, 1, 4]
    )
    return tf.reshape(rows, [-1, tile_size * tiles_per_axis, tile_size * tiles_per_axis, output_channels])


def _extract_overlapping_tiles(images: tf.Tensor, tile_size: int) -> tf.Tensor:
    """Return [tile_size², batch, tiles, channels]: tiles of the zero-padded images that overlap by two pixels."""
    batch_size = get_batch_size(images)
    padded_size = images.shape[1] + 2
    axis_indices = np.arange(tile_size)[:, None] + np.arange(0, padded_size - 2, tile_size - 2)
    image_indices = axis_indices[:, None, :, None] * padded_size + axis_indices[None, :, None, :]
    indices = (
        tf.constant(image_indices.reshape(tile_size**2, 1, -1), tf.int32)
        + tf.range(batch_size)[:, None] * padded_size**2
    )

    @tf.custom_gradient  # The gradient of tf.gather is sparse, and its conversion to a dense one logs a warning.
    def gather_pixels(pixels: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        def compute_gradient(upstream: tf.Tensor) -> tf.Tensor:
            return tf.math.unsorted_segment_sum(upstream, indices, batch_size * padded_size**2)

        return tf.gather(pixels, indices), compute_gradient

    return gather_pixels(tf.reshape(tf.pad(images, [[0, 0], [1, 1], [1, 1], [0, 0]]), [-1, images.shape[3]]))
