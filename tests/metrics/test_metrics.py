import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg
from scipy.spatial.distance import cdist

from ssgan_tf.metrics import neighbors
from ssgan_tf.metrics.distances import compute_frechet_distance, compute_inception_score, compute_kernel_distance


def make_gaussian_features(count, width, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, width)) @ rng.normal(size=(width, width))


@given(count=st.integers(2, 60), scale=st.floats(0, 3), shift=st.floats(-2, 2))
def test_frechet_distance_of_a_scaled_and_shifted_copy_has_a_closed_form(count, scale, shift):
    features = make_gaussian_features(count, 20)  # Singular covariances too, and at scale 0 a collapsed set.
    features -= features.mean(0)
    expected = 20 * shift**2 + (1 - scale) ** 2 * features.var(0, ddof=1).sum()
    for pair in itertools.permutations([features, scale * features + shift]):
        assert compute_frechet_distance(*pair) == pytest.approx(expected, abs=1e-4)


def test_frechet_distance_agrees_with_the_matrix_square_root():
    first = make_gaussian_features(5000, 12)
    second = make_gaussian_features(300, 12, seed=1) + 1
    covariance1 = np.cov(first.T)
    covariance2 = np.cov(second.T)
    expected = np.sum((first.mean(0) - second.mean(0)) ** 2) + np.trace(
        covariance1 + covariance2 - 2 * linalg.sqrtm(covariance1 @ covariance2)
    )
    assert compute_frechet_distance(first, second) == pytest.approx(expected, rel=1e-9)


def test_kernel_distance_is_the_unbiased_mmd():
    first = make_gaussian_features(9, 4)
    second = make_gaussian_features(9, 4, seed=1)

    def compute_mean_kernel(pairs):
        return np.mean([(x @ y / 4 + 1) ** 3 for x, y in pairs])

    expected = sum(
        compute_mean_kernel(itertools.permutations(features, 2)) for features in (first, second)
    ) - 2 * compute_mean_kernel(itertools.product(first, second))
    assert compute_kernel_distance(first, second, np.random.default_rng(0)) == pytest.approx(expected)
    assert compute_kernel_distance(first, second, np.random.default_rng(0), 4000, 6) == pytest.approx(
        expected, rel=0.15
    )


def test_inception_score_ranges_from_one_to_the_number_of_classes():
    assert compute_inception_score(np.ones((100, 5))) == pytest.approx(1)
    assert compute_inception_score(1000 * np.eye(5)[np.arange(100) % 5]) == pytest.approx(5)


def test_neighbor_metrics_in_blocks_equal_their_definitions(monkeypatch):
    monkeypatch.setattr(neighbors, "_BLOCK_ROW_COUNT", 32)
    real = make_gaussian_features(130, 3)
    fake = make_gaussian_features(75, 3, seed=2)
    real_radii = np.sort(cdist(real, real))
    fake_radii = np.sort(cdist(fake, fake))
    distances = cdist(real, fake)

    assert neighbors.compute_neighbor_metrics(real, fake) == pytest.approx(
        {
            "precision": (distances < real_radii[:, [3]]).any(0).mean(),
            "recall": (distances < fake_radii[:, 3]).any(1).mean(),
            "density": (distances < real_radii[:, [5]]).sum(0).mean() / 5,
            "coverage": (distances.min(1) < real_radii[:, 5]).mean(),
        }
    )
    assert neighbors.compute_neighbor_metrics(real, real[:1].repeat(20, 0))["recall"] == 0
