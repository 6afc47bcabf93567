import json

import numpy as np
import pytest
from helpers import make_tiny_config

import ssgan_tf
from ssgan_tf.experiments.forgetting import sample_balanced_batch


def test_sample_balanced_batch_alternates_between_the_class_and_the_others():
    labels = np.arange(100) % 10
    assert list(labels[sample_balanced_batch(labels, 3, 16, np.random.default_rng(0))] == 3) == [True, False] * 8


def test_forgetting_learns_each_task_and_loses_accuracy_at_each_boundary(source, tmp_path):
    config = make_tiny_config(source, {"train.discriminator_rate": 0.01})
    means = ssgan_tf.forgetting(config, tmp_path, steps_per_task=40, cycles=2)

    curve = json.loads((tmp_path / "none_seed0.json").read_text())
    accuracy = np.reshape(curve["accuracy"], (6, -1))
    assert curve["task"][::6] == [0, 1, 2, 0, 1, 2]
    assert accuracy[:, -1].min() > 0.9
    assert accuracy[1:, 0].max() < 0.5
    assert means["without the rotation loss"][1] == pytest.approx(accuracy[3:, 1:].mean())
    assert (tmp_path / "forgetting.png").exists()
    with pytest.raises(ssgan_tf.UserError, match="steps_per_task: 40 -> 5"):
        ssgan_tf.forgetting(config, tmp_path, steps_per_task=5)

    settings = json.loads((tmp_path / "forgetting.json").read_text())
    del settings["loss.regularizers"]  # A directory that was written before this key existed.
    (tmp_path / "forgetting.json").write_text(json.dumps(settings))
    assert ssgan_tf.forgetting(config, tmp_path, steps_per_task=40, cycles=2) == means


def test_forgetting_variants_start_equal_and_diverge_through_the_rotation_loss(tmp_path):
    config = make_tiny_config(overrides={"model.blocks": "plain", "model.spectral_norm": False})
    ssgan_tf.forgetting(config, tmp_path, steps_per_task=1, cycles=1)

    baseline, rotation = (
        json.loads((tmp_path / f"{name}_seed0.json").read_text())["accuracy"] for name in ("none", "rotation")
    )
    assert rotation[0] == baseline[0]
    assert rotation != baseline
