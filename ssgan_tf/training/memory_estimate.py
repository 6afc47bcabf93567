"""Estimate a traced step's memory, so that a batch that cannot fit is refused before the system kills the process."""

import itertools
from collections import Counter

import tensorflow as tf

from ssgan_tf.errors import UserError
from ssgan_tf.runtime.memory import get_memory_headroom_bytes

# The output of these ops shares the buffer of their first input.
_ALIASING_OPS = {"Reshape", "Identity", "Squeeze", "ExpandDims", "StopGradient"}
# In-place ops and fusions can lower the real peak by about this factor.
_MIN_PEAK_FRACTION = 0.8


def estimate_peak_bytes(graph: tf.Graph) -> int:
    """Return the largest total size of live tensors if the ops of `graph` run in the order of their creation."""
    buffer_names: dict[str, str] = {}
    sizes: dict[str, int] = {}
    lifetimes: dict[str, tuple[int, int]] = {}
    for index, op in enumerate(graph.get_operations()):
        for tensor in op.inputs:
            name = buffer_names[tensor.name]
            lifetimes[name] = (lifetimes[name][0], index + 1)
        for tensor in op.outputs:
            if op.type in _ALIASING_OPS:
                buffer_names[tensor.name] = buffer_names[op.inputs[0].name]
            else:
                buffer_names[tensor.name] = tensor.name
                sizes[tensor.name] = (tensor.shape.num_elements() or 0) * tensor.dtype.size
                lifetimes[tensor.name] = (index, index)  # An output without a consumer is never computed.
    size_changes: Counter[int] = Counter()
    for name, (start, end) in lifetimes.items():
        size_changes[start] += sizes[name]
        size_changes[end] -= sizes[name]
    return max(itertools.accumulate(size_changes[index] for index in sorted(size_changes)))


def validate_step_fits_in_memory(graph: tf.Graph, batch_size: int) -> None:
    """Raise a UserError if the step needs more host memory than this process can allocate."""
    required_bytes = _MIN_PEAK_FRACTION * estimate_peak_bytes(graph)
    if required_bytes > (headroom_bytes := get_memory_headroom_bytes()):
        raise UserError(
            f"A step with train.batch_size={batch_size} needs at least {required_bytes / 1e9:,.1f} GB, and "
            f"{headroom_bytes / 1e9:,.1f} GB are available. Lower train.batch_size, data.resolution or the widths."
        )
