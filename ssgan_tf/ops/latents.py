"""The latent of a sampling seed.

It is a hash of the seed. TensorFlow's random ops give other values under XLA, may change between releases, and take
one seed for each call, where a server needs one for each row.
"""

import math
from typing import Literal

import numpy as np
import tensorflow as tf

type LatentDistribution = Literal["normal", "uniform"]

_SPLITMIX_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def _hash_state(state: tf.Tensor) -> tf.Tensor:
    """Apply SplitMix64's output function (Steele et al., 2014), a bijection on uint64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = tf.bitwise.bitwise_xor(state, tf.bitwise.right_shift(state, np.uint64(shift))) * np.uint64(factor)
    return state


def derive_latents(seeds: tf.Tensor, latent_size: int, distribution: LatentDistribution) -> tf.Tensor:
    """Return float32 [N, latent_size] for int64 [N] `seeds`: standard normal, or uniform in (-1, 1)."""
    offsets = np.arange(1, latent_size + 1, dtype=np.uint64) * _SPLITMIX_INCREMENT
    counters = _hash_state(tf.bitcast(seeds, tf.uint64))[:, None] + offsets
    top_bits = tf.cast(tf.bitwise.right_shift(_hash_state(counters), np.uint64(41)), tf.float32)
    uniform = (top_bits + 0.5) / 2**22 - 1  # Exact in float32, and never ±1.
    return uniform if distribution == "uniform" else math.sqrt(2) * tf.math.erfinv(uniform)
