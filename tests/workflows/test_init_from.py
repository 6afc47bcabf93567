import json

import numpy as np
import pytest
from helpers import make_noise_images, make_tiny_config, read_checkpoint, write_source

import ssgan_tf
from ssgan_tf.cli.main import run
from ssgan_tf.models.transfer import transfer_weights


def test_init_from_takes_an_earlier_snapshot_and_the_parents_config(trained, tmp_path, capsys):
    new_source = write_source(tmp_path / "new.npz", seed=1)
    command = ["train", f"--run_dir={tmp_path / 'child'}", f"--data.source={new_source}", "--train.steps=1"]
    assert run([*command, f"--init_from={trained.run.path}/snapshots/3", "--loss.self_supervision=multiclass"]) == 0

    assert "newly initialized layers: rotation_head" in capsys.readouterr().out
    initial = read_checkpoint(tmp_path / "child", 0)
    for network, name in [("generator", "block0.norm1.scale/kernel"), ("discriminator", "score_head/kernel")]:
        np.testing.assert_array_equal(initial[f"{network}/{name}"], trained.run.snapshots.load(3, network)[name])
    assert initial["step"] == initial["generator_adam/updates"] == 0
    assert json.loads((tmp_path / "child/run.json").read_text())["init_from"]["step"] == 3
    assert run([*command, f"--init_from={trained.run.path}", "--snapshot=6"]) == 2
    assert "began from step 3" in capsys.readouterr().err


def test_init_from_follows_new_classes_channels_and_resolution(tmp_path, capsys):
    np.savez(tmp_path / "gray.npz", images=make_noise_images(20, channels=1), labels=["cat", "dog"] * 10)
    np.savez(tmp_path / "color.npz", images=make_noise_images(21, 16), labels=["bird", "cat", "dog"] * 7)
    overrides = {"model.conditional": True, "model.self_modulation": True, "train.steps": 1}
    parent = ssgan_tf.train(make_tiny_config(tmp_path / "gray.npz", overrides), tmp_path / "parent")
    flags = [f"--init_from={parent.run.path}", f"--data.source={tmp_path / 'color.npz'}", "--data.resolution=16"]

    assert run(["train", f"--run_dir={tmp_path / 'child'}", *flags]) == 0

    assert "newly initialized classes (1): bird" in capsys.readouterr().out
    assert ssgan_tf.load(tmp_path / "child").sample([0], "bird").shape == (1, 16, 16, 3)
    initial = read_checkpoint(tmp_path / "child", 0)
    weights = parent.run.snapshots.load(1, "generator")
    # The child has one more block, at the input. A kernel has 32 rows for the latent, then one for each class.
    np.testing.assert_array_equal(initial["generator/block1.conv1/kernel"], weights["block0.conv1/kernel"])
    np.testing.assert_array_equal(
        np.delete(initial["generator/norm.scale/kernel"], 32, 0), weights["norm.scale/kernel"]
    )


def test_transfer_weights_reinitializes_a_whole_layer_if_one_shape_differs():
    initial = {
        "a/kernel": np.zeros((3, 2)),
        "a/bias": np.zeros(2),
        "a.spectral/vector": np.zeros(2),
        "b/bias": np.zeros(5),
    }
    parent = {name: np.ones_like(value) for name, value in initial.items()} | {"a/kernel": np.ones((1, 2))}

    result = transfer_weights(initial, parent, [], [])

    assert [value.sum() for value in result.weights.values()] == [0, 0, 0, 5]
    assert (result.copied_count, result.initialized_names) == (5, ["a"])


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--model.blocks=paper", "Pass --model.blocks=sngan"), ("--snapshot=4", "one of 3, 6")],
)
def test_init_from_refusal_gives_advice_that_applies(trained, tmp_path, flag, message, capsys):
    assert run(["train", f"--run_dir={tmp_path / 'child'}", f"--init_from={trained.run.path}", flag]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "child").exists()
