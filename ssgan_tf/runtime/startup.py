"""Start and configure TensorFlow. It is imported late, so that help and config errors appear immediately."""

import errno
import functools
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ssgan_tf.errors import UserError

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def set_environment_defaults() -> None:
    """Set the variables that TensorFlow reads at import, unless the user has set them."""
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Off by default on AMD processors, where it is also faster.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")


@functools.cache
def start_tensorflow() -> None:
    """Import TensorFlow without the lines that its C++ libraries print at any log level."""
    if "tensorflow" in sys.modules or os.environ["TF_CPP_MIN_LOG_LEVEL"] != "3":
        return
    stderr_descriptor = os.dup(2)
    try:
        with open(os.devnull, "w") as null_file:
            os.dup2(null_file.fileno(), 2)
        import tensorflow as tf

        tf.config.list_physical_devices()
    finally:
        os.dup2(stderr_descriptor, 2)
        os.close(stderr_descriptor)
    tf.get_logger().setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)


@contextmanager
def translate_resource_errors() -> Iterator[None]:
    """Convert TensorFlow's errors for a full disk and for exhausted device memory to short ones."""
    import tensorflow as tf

    try:
        yield
    except tf.errors.OpError as error:
        for number in DISK_FULL_ERRNOS:
            if os.strerror(number) in error.message:
                raise OSError(number, os.strerror(number)) from None
        if isinstance(error, tf.errors.ResourceExhaustedError):
            raise UserError(
                "The device ran out of memory. Lower train.batch_size or the widths, or use more devices."
            ) from None
        raise


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Compute float32 in full precision. GPUs default to TF32, whose images differ from a CPU's by two levels."""
    import tensorflow as tf

    was_enabled = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_enabled)
