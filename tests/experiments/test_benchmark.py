import itertools
import types

import pytest
from helpers import make_tiny_config

import ssgan_tf


def test_benchmark_divides_the_steps_convolutions_by_its_measured_time(source, monkeypatch):
    clock = types.SimpleNamespace(perf_counter=itertools.count(0, 0.25).__next__)
    monkeypatch.setattr("ssgan_tf.experiments.benchmark.time", clock)

    result = ssgan_tf.benchmark(make_tiny_config(source, {"loss.self_supervision": "rotation_only"}), seconds=0)

    # Multiply-adds for one of 28 images: output pixels × taps × input channels × output channels.
    pixel_layers = 64 * 9 * 3 * 4 + 16 * 3 * 4  # These need no input gradient.
    hidden_layers = 16 * 16 * 4 * 4 + 16 * 9 * 4 * 4 + 16 * 9 * 4 * 8 + 16 * 4 * 8
    assert (result["step_seconds"], result["images_per_second"]) == (0.25, 64)
    assert result["gflops_achieved"] == pytest.approx(2 * 28 * (2 * pixel_layers + 3 * hidden_layers) / 0.25e9)
