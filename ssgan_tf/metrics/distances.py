"""Distances between two sets of [N, D] features, and the Inception Score."""

import numpy as np
from scipy import linalg, special

_CHUNK_ROW_COUNT = 4096


def compute_mean_and_covariance(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the float64 mean and unbiased covariance, without a float64 copy of all the features."""
    mean = features.mean(0, dtype=np.float64)
    scatter = np.zeros((len(mean), len(mean)))
    for start in range(0, len(features), _CHUNK_ROW_COUNT):
        centered = features[start : start + _CHUNK_ROW_COUNT] - mean
        scatter += centered.T @ centered
    return mean, scatter / (len(features) - 1)


def compute_frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Fréchet distance between the Gaussians fitted to two sets.

    With Σ₁ = L Lᵀ, the trace of √(Σ₁ Σ₂) comes from the eigenvalues of the symmetric Lᵀ Σ₂ L. A pivoted Cholesky
    factor exists for a singular Σ₁ too, so few images or a collapsed generator give a real, finite value.
    """
    mean1, covariance1 = compute_mean_and_covariance(first)
    mean2, covariance2 = compute_mean_and_covariance(second)
    packed, pivots, rank, _ = linalg.lapack.dpstrf(covariance1, lower=True)
    factor = np.tril(packed)[np.argsort(pivots), :rank]
    eigenvalues = np.linalg.eigvalsh(factor.T @ covariance2 @ factor)
    cross = np.sqrt(np.maximum(eigenvalues, 0)).sum()
    return max(0.0, float(np.square(mean1 - mean2).sum() + np.trace(covariance1) + np.trace(covariance2) - 2 * cross))


def compute_kernel_distance(
    first: np.ndarray, second: np.ndarray, rng: np.random.Generator, subset_count: int = 100, subset_size: int = 1000
) -> float:
    """Return the KID: the unbiased MMD² with the kernel (x·y/d + 1)³, as a mean over subsets."""
    size = min(subset_size, len(first), len(second))

    def sum_kernel(left: np.ndarray, right: np.ndarray) -> float:
        base = left @ right.T
        base /= left.shape[1]
        base += 1
        diagonal = np.sum(base.diagonal() ** 3) if left is right else 0
        return float(np.vdot(base * base, base) - diagonal)

    estimates = []
    for _ in range(1 if size == len(first) == len(second) else subset_count):
        left = first[rng.choice(len(first), size, replace=False)].astype(np.float64)
        right = second[rng.choice(len(second), size, replace=False)].astype(np.float64)
        within = (sum_kernel(left, left) + sum_kernel(right, right)) / (size * (size - 1))
        estimates.append(within - 2 * sum_kernel(left, right) / size**2)
    return float(np.mean(estimates))


def compute_inception_score(logits: np.ndarray, split_count: int = 10) -> float:
    """Return the mean over consecutive splits of exp E KL(p(y|x) ‖ p(y)). The rows must be in random order."""
    scores = []
    for split in range(split_count):
        split_logits = logits[split * len(logits) // split_count : (split + 1) * len(logits) // split_count]
        probabilities = special.softmax(split_logits.astype(np.float64), axis=1)
        scores.append(np.exp(special.rel_entr(probabilities, probabilities.mean(0)).sum(1).mean()))
    return float(np.mean(scores))
