import numpy as np
import tensorflow as tf
from scipy import stats

from ssgan_tf.ops.latents import derive_latents


def test_derive_latents_of_seed_zero_is_the_published_splitmix64_sequence():
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    latents = derive_latents(tf.constant([0], tf.int64), 3, "uniform")
    np.testing.assert_allclose(latents[0], [2 * value / 2**64 - 1 for value in published], atol=3e-7)


def test_derive_latents_is_uncorrelated_across_the_int64_range():
    seeds = [0, 1, -1, 2**32, 2**32 + 1, 2**53, 2**53 + 1, 2**63 - 1, -(2**63)]
    latents = derive_latents(tf.constant(seeds, tf.int64), 4096, "normal").numpy()

    assert np.abs(np.corrcoef(latents) - np.eye(len(seeds))).max() < 0.07
    assert stats.kstest(latents.ravel(), "norm").pvalue > 0.01
