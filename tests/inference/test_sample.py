import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_within_one_level
from PIL import Image

from ssgan_tf.cli.main import run
from ssgan_tf.inference.sampler import Sampler
from ssgan_tf.models.layers import ComputeOptions


def test_sampling_and_features_disable_tf32_and_restore_it(trained, monkeypatch):
    settings = []
    enable_tf32 = tf.config.experimental.enable_tensor_float_32_execution
    monkeypatch.setattr(
        tf.config.experimental,
        "enable_tensor_float_32_execution",
        lambda value: (settings.append(value), enable_tf32(value)),
    )
    trained.features(trained.sample([0]))
    assert settings == [False, True, False, True]


def test_sample_gives_one_image_per_seed_in_every_output_format(trained, tmp_path, capsys):
    expected = Sampler(trained.definition, trained.run.snapshots.load(6, "averaged_generator"), ComputeOptions())
    expected = np.concatenate([next(expected.iterate_batches(np.array([seed]))) for seed in (4, 5, 6, 9)])
    for out in ("grid.png", "directory", "x.npz", "interpolation.gif"):
        assert run(["sample", f"--run_dir={trained.run.path}", "--seeds=4-6,9", f"--out={tmp_path / out}"]) == 0

    assert "latest snapshot (step 6)" in capsys.readouterr().out
    assert len(np.unique(expected, axis=0)) == 4
    assert_within_one_level(trained.sample(range(1000))[[4, 5, 6, 9]], expected)
    assert_within_one_level(np.load(tmp_path / "x.npz")["images"], expected)
    assert_within_one_level(Image.open(tmp_path / "directory/9.png"), expected[3])
    assert_within_one_level(np.array(Image.open(tmp_path / "grid.png"))[-8:, :8], expected[2])
    assert_within_one_level(trained.interpolate([4, 5, 6, 9], frames=5)[::5], expected)
    assert Image.open(tmp_path / "interpolation.gif").n_frames > 32


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--snapshot=4", "one of 3, 6"),
        ("--out=x.txt", ".npz"),
        ("--label=1", "not conditional"),
        (f"--seeds={2**63}", "2**63"),
        ("--run_dir=.", "not a run"),
        ("--seeds=0-9999999", "at most"),
    ],
)
def test_sample_refuses_an_invalid_argument(trained, argument, message, capsys):
    assert run(["sample", f"--run_dir={trained.run.path}", argument]) == 2
    assert message in capsys.readouterr().err
