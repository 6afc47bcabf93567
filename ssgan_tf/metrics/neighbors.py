"""Precision and recall (Kynkäänniemi et al., 2019), and density and coverage (Naeem et al., 2020).

Distances are computed one block at a time, so memory does not grow with the square of the count.
"""

from collections.abc import Iterator

import numpy as np

_BLOCK_ROW_COUNT = 2048
_PRECISION_NEIGHBOR_COUNT = 3
_DENSITY_NEIGHBOR_COUNT = 5


def _iterate_squared_distances(first: np.ndarray, second: np.ndarray) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Yield blocks of the distance matrix. For a set against itself, only those on or below the diagonal."""
    for row in range(0, len(first), _BLOCK_ROW_COUNT):
        rows = slice(row, row + _BLOCK_ROW_COUNT)
        left = first[rows].astype(np.float64)
        left_norms = np.square(left).sum(1, keepdims=True)
        for column in range(0, row + 1 if first is second else len(second), _BLOCK_ROW_COUNT):
            columns = slice(column, column + _BLOCK_ROW_COUNT)
            right = second[columns].astype(np.float64)
            block = left @ (-2 * right).T
            block += left_norms
            block += np.square(right).sum(1)
            yield rows, columns, np.maximum(block, 0, out=block)


def _compute_squared_radii(features: np.ndarray) -> np.ndarray:
    """Return [N, 6]: column k is the squared distance to the k-th nearest other point."""
    count = _DENSITY_NEIGHBOR_COUNT + 1
    nearest = np.full((len(features), count), np.inf)
    for rows, columns, block in _iterate_squared_distances(features, features):
        views = [(rows, block)] if rows == columns else [(rows, block), (columns, block.T)]
        for points, distances in views:
            nearest[points] = np.partition(np.hstack([nearest[points], distances]), count - 1)[:, :count]
    return np.sort(nearest)


def compute_neighbor_metrics(real: np.ndarray, fake: np.ndarray) -> dict[str, float]:
    """Return the four metrics of [N, D] features, by name."""
    real_radii = _compute_squared_radii(real)
    fake_radii = _compute_squared_radii(fake)
    is_precise = np.zeros(len(fake), bool)
    is_recalled = np.zeros(len(real), bool)
    is_covered = np.zeros(len(real), bool)
    neighborhood_count = 0
    for rows, columns, block in _iterate_squared_distances(real, fake.view()):
        is_precise[columns] |= (block < real_radii[rows, _PRECISION_NEIGHBOR_COUNT, None]).any(0)
        is_recalled[rows] |= (block < fake_radii[columns, _PRECISION_NEIGHBOR_COUNT]).any(1)
        is_inside = block < real_radii[rows, _DENSITY_NEIGHBOR_COUNT, None]
        is_covered[rows] |= is_inside.any(1)
        neighborhood_count += int(np.count_nonzero(is_inside))
    return {
        "precision": float(is_precise.mean()),
        "recall": float(is_recalled.mean()),
        "density": neighborhood_count / (_DENSITY_NEIGHBOR_COUNT * len(fake)),
        "coverage": float(is_covered.mean()),
    }
