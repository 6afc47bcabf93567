"""Compare the metrics with pytorch-fid, torch-fidelity and prdc on the same features (docs/performance.md).

Run it with a Python that has those three, NumPy, and SciPy below 1.18, which pytorch-fid needs.
It needs no TensorFlow.
"""

import importlib.util
import resource
import time

import numpy as np
import torch
from measure import ROOT
from prdc import compute_prdc
from pytorch_fid.fid_score import calculate_frechet_distance
from torch_fidelity.metric_isc import isc_features_to_metric
from torch_fidelity.metric_kid import kid_features_to_metric


def import_metrics_module(name):
    """Import by path, since the package's own dependencies are not in this environment."""
    spec = importlib.util.spec_from_file_location(name, ROOT / "ssgan_tf" / "metrics" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def make_features(count, width, seed):
    """Return values that are non-negative and correlated, as a network's are."""
    rng = np.random.default_rng(seed)
    mixing = np.random.default_rng(0).standard_normal((16, width), np.float32)
    values = rng.standard_normal((count, width), np.float32)
    for chunk in np.array_split(values, 50):
        chunk += (rng.standard_normal((len(chunk), 16), np.float32) + 0.2 * seed) @ mixing / 3
    return np.maximum(values, 0, out=values)


def measure_call(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def main():
    distances = import_metrics_module("distances")
    neighbors = import_metrics_module("neighbors")
    real = make_features(50_000, 512, 1)
    fake = make_features(50_000, 512, 2)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    _, seconds = measure_call(lambda: neighbors.compute_neighbor_metrics(real, fake))
    extra = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    print(f"precision and recall, 50,000 by 50,000 by 512: {seconds:.0f} s, {extra:.0f} MB beyond the features")

    real = real[:3000]
    fake = fake[:3000]
    peer_values = {key: value for key, value in compute_prdc(real, fake, 3).items() if key in ("precision", "recall")}
    peer_values |= {key: value for key, value in compute_prdc(real, fake, 5).items() if key in ("density", "coverage")}
    pairs = {key: (value, peer_values[key]) for key, value in neighbors.compute_neighbor_metrics(real, fake).items()}
    kid = kid_features_to_metric(torch.tensor(real), torch.tensor(fake), rng_seed=7, verbose=False)
    pairs["kid"] = (
        distances.compute_kernel_distance(real, fake, np.random.RandomState(7)),
        kid["kernel_inception_distance_mean"],
    )
    score = isc_features_to_metric(torch.tensor(fake), shuffle=False)
    pairs["inception_score"] = distances.compute_inception_score(fake), score["inception_score_mean"]

    real = make_features(10_000, 2048, 1)
    fake = make_features(10_000, 2048, 2)
    distance, ssgan_seconds = measure_call(lambda: distances.compute_frechet_distance(real, fake))
    peer_distance, peer_seconds = measure_call(
        lambda: calculate_frechet_distance(
            *(chunk for features in (real, fake) for chunk in (features.mean(0, np.float64), np.cov(features.T)))
        )
    )
    pairs["frechet"] = distance, peer_distance
    for name, (ssgan_value, peer_value) in pairs.items():
        print(f"{name:16}{ssgan_value:14.8f}{peer_value:14.8f}  differ by {abs(ssgan_value - peer_value):.1e}")
    print(f"Fréchet distance of 10,000 by 2,048: {ssgan_seconds:.1f} s, pytorch-fid {peer_seconds:.1f} s")


if __name__ == "__main__":
    main()
