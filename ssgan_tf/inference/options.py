"""How inference computes on this machine."""

import tensorflow as tf

from ssgan_tf.config.data_spec import DataSpec
from ssgan_tf.models.layers import ComputeOptions


def select_inference_options(constant_weights: bool = True) -> ComputeOptions:
    """Return the fastest float32 options for the local devices."""
    return ComputeOptions(use_winograd=not tf.config.list_logical_devices("GPU"), constant_weights=constant_weights)


def select_batch_size(data_spec: DataSpec) -> int:
    """Return a batch size that fits a CPU's cache, and that keeps memory constant at any resolution."""
    pixel_count = 2**19 if tf.config.list_logical_devices("GPU") else 2**15
    return max(8, pixel_count // data_spec.resolution**2)
