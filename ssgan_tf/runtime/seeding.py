"""Random streams that are functions of a seed and a purpose, so that no generator state is ever stored."""

import hashlib

import numpy as np


def create_rng(seed: int, *purpose: str | int) -> np.random.Generator:
    """Return an independent generator for any integer `seed`. The `purpose` strings are part of the run format."""
    digest = hashlib.sha256("/".join(map(str, (seed, *purpose))).encode()).digest()
    return np.random.Generator(np.random.PCG64(int.from_bytes(digest, "little")))


def sample_indices(total_count: int, max_count: int, seed: int) -> np.ndarray:
    """Return a sorted random subset of `range(total_count)`. A prefix of class directories would miss most classes."""
    return np.sort(create_rng(seed, "subset").permutation(total_count)[:max_count])
