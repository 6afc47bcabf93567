"""The classes of a conditional model, and labels that follow their distribution."""

import math
from typing import NamedTuple

import numpy as np


class ClassDistribution(NamedTuple):
    """The name and the image count of each label. A class without a name is named by its label."""

    names: list[str]
    counts: list[int]

    @classmethod
    def from_counts(cls, names: list[str], counts: list[int]) -> ClassDistribution:
        return cls([*names[: len(counts)], *map(str, range(len(names), len(counts)))], counts)

    @classmethod
    def from_labels(cls, names: list[str], labels: np.ndarray, class_count: int = 0) -> ClassDistribution:
        return cls.from_counts(names, np.bincount(labels, minlength=class_count).tolist())

    def allocate_labels(self, label_count: int) -> np.ndarray:
        """Return int64 labels in proportion to `counts`, up to rounding.

        They are ordered by a golden-ratio sequence, so any consecutive batch has nearly the same proportions.
        """
        ranks = np.argsort(np.argsort(np.arange(label_count) * (math.sqrt(5) - 1) / 2 % 1))
        quantiles = (ranks + 0.5) / label_count * sum(self.counts)
        return np.searchsorted(np.cumsum(self.counts), quantiles, side="right").astype(np.int64)
