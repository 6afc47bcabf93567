"""Runs written by each released format, one for each network family.

`recorded.npz` holds that release's samples, features and next-step losses. `plain` is conditional, with classes at 9:1.
"""

import json
import shutil

import numpy as np
import pytest
from helpers import ROOT, make_noise_images, make_tiny_config, measure_final_norm_mean, read_directory_files, read_log
from PIL import Image

import ssgan_tf
from ssgan_tf.cli.main import run

STORED_RUNS = ROOT / "tests" / "stored_runs"
IMBALANCED_RUN = STORED_RUNS / "format_1" / "plain"


@pytest.mark.parametrize("stored", sorted(STORED_RUNS.glob("format_*/*")), ids=lambda path: path.name)
def test_stored_run_gives_its_recorded_outputs_and_resumes(stored, tmp_path):
    run_directory = shutil.copytree(stored / "run", tmp_path / "run")
    recorded = np.load(stored / "recorded.npz")
    trained = ssgan_tf.load(run_directory)
    if stored != IMBALANCED_RUN:
        np.testing.assert_allclose(trained.sample(recorded["seeds"]).astype(int), recorded["images"], atol=1)
    if "features" in recorded:
        np.testing.assert_allclose(trained.features(recorded["images"])["features"], recorded["features"], atol=1e-4)
    source_flags = [f"--data.source={path}" for path in stored.glob("source.npz")]

    assert run(["train", f"--run_dir={run_directory}", "--train.steps=41", *source_flags]) == 0

    record = read_log(run_directory)[-1]
    assert [record["loss_d"], record["loss_g"]] == pytest.approx(recorded["next_losses"], abs=1e-4)


def copy_imbalanced_run(run_directory, source):
    shutil.copytree(IMBALANCED_RUN / "run", run_directory)
    config_path = run_directory / "config.toml"
    config_path.write_text(config_path.read_text().replace('"/data/imbalanced.npz"', json.dumps(str(source))))
    return run_directory


def test_stored_imbalanced_run_is_recalibrated_on_load_and_permanently_by_train(tmp_path, capsys):
    recorded = np.load(IMBALANCED_RUN / "recorded.npz")
    without_data = copy_imbalanced_run(tmp_path / "without_data", tmp_path / "absent.npz")
    with_data = copy_imbalanced_run(tmp_path / "with_data", IMBALANCED_RUN / "source.npz")
    stored_files = read_directory_files(with_data)

    stale_images = ssgan_tf.load(without_data).sample(recorded["seeds"]).astype(int)
    assert f"ssgan train --run_dir={without_data} --data.source=" in capsys.readouterr().err
    np.testing.assert_allclose(stale_images, recorded["images"], atol=1)
    images = ssgan_tf.load(with_data).sample(recorded["seeds"])
    assert read_directory_files(with_data) == stored_files

    assert run(["train", f"--run_dir={without_data}", f"--data.source={IMBALANCED_RUN / 'source.npz'}"]) == 0
    np.testing.assert_array_equal(ssgan_tf.load(without_data).sample(recorded["seeds"]), images)
    generator = ssgan_tf.load(without_data).generator
    means = {period: measure_final_norm_mean(generator, np.arange(4000) % period == 0) for period in (2, 10)}
    for directory, expected_period in ((with_data, 2), (without_data, 10)):  # Classes at 1:1, and at 9:1.
        stored_mean = np.load(directory / "snapshots/40/averaged_generator.npz")["norm/mean"]
        errors = {period: np.linalg.norm(mean - stored_mean) for period, mean in means.items()}
        assert min(errors, key=errors.get) == expected_period
    assert capsys.readouterr().err == ""


def test_load_refuses_a_newer_format(run_copy):
    metadata = json.loads((run_copy / "run.json").read_text())
    (run_copy / "run.json").write_text(json.dumps(metadata | {"format_version": 2}))
    with pytest.raises(ssgan_tf.UserError, match="Upgrade ssgan-tf"):
        ssgan_tf.load(run_copy)


def test_run_without_a_reader_version_keeps_its_splits_and_labels(tmp_path, monkeypatch):
    """Version 1 read `training` and `testing` as two classes of one split."""
    for index, image in enumerate(make_noise_images(24)):
        path = tmp_path / "photos" / ("training" if index < 16 else "testing") / "abc"[index % 3] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    config = make_tiny_config(
        tmp_path / "photos", {"model.blocks": "plain", "model.conditional": True, "train.steps": 1}
    )
    with monkeypatch.context() as patch:
        patch.setattr("ssgan_tf.workflows.train.READER_VERSION", 1)
        directory = ssgan_tf.train(config, tmp_path / "run").run
    data_metadata = directory.read_metadata()["data"]
    del data_metadata["reader_version"]
    directory.update_metadata(data=data_metadata)

    assert run(["train", f"--run_dir={directory.path}", "--train.steps=2"]) == 0

    assert directory.read_metadata()["data"]["class_names"] == ["testing", "training"]
    assert np.bincount(ssgan_tf.load(directory.path).features(tmp_path / "photos")["labels"]).tolist() == [8, 16]
    assert ssgan_tf.prepare(config).class_names == ["a", "b", "c"]
