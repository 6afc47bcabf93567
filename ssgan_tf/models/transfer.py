"""Initialize a network from the weights of a network with another resolution, channel count, head or classes."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

# In a conditional model, the last rows of these kernels multiply a one-hot label.
_CLASS_KERNEL_PATTERN = re.compile(r"(embedding|.*\.(scale|shift))/kernel")
_BLOCK_PATTERN = re.compile(r"^block(\d+)")


class TransferResult(NamedTuple):
    weights: dict[str, np.ndarray]
    copied_count: int
    initialized_names: list[str]


def transfer_weights(
    initial_weights: Mapping[str, np.ndarray],
    parent_weights: Mapping[str, np.ndarray],
    class_names: Sequence[str],
    parent_class_names: Sequence[str],
) -> TransferResult:
    """Return `initial_weights` with each layer replaced by the parent's, if all of its shapes match.

    Class rows are matched by class name; both lists are empty for an unconditional model. If the networks differ in
    depth, blocks are aligned at the input or at the output, whichever copies more values.
    """
    depth_difference = _count_blocks(initial_weights) - _count_blocks(parent_weights)
    results = [
        _copy_layers(initial_weights, _renumber_blocks(parent_weights, offset), class_names, parent_class_names)
        for offset in dict.fromkeys([0, depth_difference])
    ]
    return max(results, key=lambda result: result.copied_count)


def _count_blocks(weights: Mapping[str, np.ndarray]) -> int:
    return len({match[1] for name in weights if (match := _BLOCK_PATTERN.match(name))})


def _renumber_blocks(weights: Mapping[str, np.ndarray], offset: int) -> dict[str, np.ndarray]:
    return {
        _BLOCK_PATTERN.sub(lambda match: f"block{int(match[1]) + offset}", name): value
        for name, value in weights.items()
    }


def _copy_layers(
    initial_weights: Mapping[str, np.ndarray],
    parent_weights: Mapping[str, np.ndarray],
    class_names: Sequence[str],
    parent_class_names: Sequence[str],
) -> TransferResult:
    layers: dict[str, dict[str, np.ndarray | None]] = defaultdict(dict)
    for name, initial_value in initial_weights.items():
        value = parent_weights.get(name)
        if value is not None and _CLASS_KERNEL_PATTERN.fullmatch(name):
            value = _match_class_rows(initial_value, value, class_names, parent_class_names)
        layer_name = name.rpartition("/")[0].removesuffix(".spectral")
        layers[layer_name][name] = value if value is not None and value.shape == initial_value.shape else None
    copied_weights: dict[str, np.ndarray] = {}
    initialized_names = []
    for layer_name, values in layers.items():
        matching_values = {name: value for name, value in values.items() if value is not None}
        if len(matching_values) == len(values):
            copied_weights |= matching_values
        else:
            initialized_names.append(layer_name)
    copied_count = sum(value.size for value in copied_weights.values())
    return TransferResult({**initial_weights, **copied_weights}, copied_count, initialized_names)


def _match_class_rows(
    initial_kernel: np.ndarray, parent_kernel: np.ndarray, class_names: Sequence[str], parent_class_names: Sequence[str]
) -> np.ndarray | None:
    """Copy the rows that precede the class rows, and the row of each class that the parent also has."""
    shared_row_count = len(initial_kernel) - len(class_names)
    if parent_kernel.shape != (shared_row_count + len(parent_class_names), *initial_kernel.shape[1:]):
        return None
    kernel = initial_kernel.copy()
    kernel[:shared_row_count] = parent_kernel[:shared_row_count]
    parent_rows = dict(zip(parent_class_names, parent_kernel[shared_row_count:], strict=True))
    for index, class_name in enumerate(class_names, shared_row_count):
        kernel[index] = parent_rows.get(class_name, kernel[index])
    return kernel
