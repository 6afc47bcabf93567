import json

import numpy as np
import pytest
from helpers import make_noise_images, read_log
from PIL import Image
from scipy import ndimage

import ssgan_tf
from ssgan_tf import UserError
from ssgan_tf.cli.main import run
from ssgan_tf.data.sources import open_source

PIXELS = {"eval.extractor": "pixels"}


@pytest.mark.parametrize("extractor", ["pixels", "resnet18"])
def test_compare_distance_increases_with_noise_blur_dropped_classes_and_collapse(extractor, tmp_path, request):
    if extractor == "resnet18":
        request.getfixturevalue("resnet18_weights")
    fashion = open_source("builtin:fashion", 28).train
    clean = fashion.take(slice(100, 200))
    sets = {
        "reference": fashion.take(slice(100)),
        "clean": clean,
        "noisy": clean // 2 + make_noise_images(100, 28, 1) // 2,
        "blurred": ndimage.gaussian_filter(clean, (0, 4, 4, 0)),
        "dropped": fashion.take(np.flatnonzero(fashion.labels < 2)[-100:]),
        "collapsed": clean[:1].repeat(100, 0),
    }
    distances = {}
    for name, images in sets.items():
        np.save(tmp_path / f"{name}.npy", images)
        record = ssgan_tf.compare(tmp_path / f"{name}.npy", tmp_path / "reference.npy", {"eval.extractor": extractor})
        assert np.isfinite([record[key] for key in ("kid", "precision", "recall", "density", "coverage")]).all()
        distances[name] = record[f"fd_{extractor}"]

    assert distances.pop("reference") == pytest.approx(0, abs=1e-4)
    assert distances.pop("clean") < min(distances.values())


def test_evaluate_detects_a_replaced_reference_image(tmp_path):
    (tmp_path / "real").mkdir()
    for index, image in enumerate(make_noise_images(12)):
        Image.fromarray(image).save(tmp_path / f"real/{index}.png")
    np.save(tmp_path / "larger.npy", make_noise_images(15, resolution=20))
    command = [
        "evaluate",
        f"--images={tmp_path / 'larger.npy'}",
        f"--reference={tmp_path / 'real'}",
        "--eval.extractor=pixels",
    ]
    assert run([*command, f"--out={tmp_path / 'before.json'}"]) == 0
    Image.new("RGB", (8, 8)).save(tmp_path / "real/3.png")
    assert run([*command, f"--out={tmp_path / 'after.json'}"]) == 0

    before, after = (json.loads((tmp_path / name).read_text()) for name in ("before.json", "after.json"))
    assert abs(before["fd_pixels"] - after["fd_pixels"]) > 0.1
    assert (
        before["protocol"].items()
        >= {
            "extractor": "pixels",
            "split": "train",
            "samples": 15,
            "reference_samples": 12,
            "seed": 0,
            "resolution": 8,
        }.items()
    )


def test_compare_refuses_too_few_images(source, tmp_path):
    np.save(tmp_path / "few.npy", make_noise_images(4))
    with pytest.raises(UserError, match="at least 10 images"):
        ssgan_tf.compare(tmp_path / "few.npy", source, PIXELS)


def test_evaluate_scores_only_what_is_not_yet_scored(run_copy):
    during_training = read_log(run_copy, "eval.jsonl")
    assert during_training[0]["protocol"]["split"] == "test"
    assert [record["fd_pixels"] for record in ssgan_tf.evaluate(run_copy, snapshot="all")] == [
        record["fd_pixels"] for record in during_training
    ]
    ssgan_tf.evaluate(run_copy, {"eval.seed": 1})
    ssgan_tf.evaluate(run_copy, {"eval.seed": 1}, snapshot="all")
    assert [(record["step"], record["protocol"]["seed"]) for record in read_log(run_copy, "eval.jsonl")] == [
        (3, 0),
        (6, 0),
        (6, 1),
        (3, 1),
    ]


def test_compare_reduces_a_larger_reference_to_the_size_of_the_images(tmp_path, capsys):
    photos = make_noise_images(12, 32)
    np.save(tmp_path / "photos.npy", photos)
    np.save(tmp_path / "samples.npy", [Image.fromarray(photo).resize((8, 8)) for photo in photos])

    record = ssgan_tf.compare(tmp_path / "samples.npy", tmp_path / "photos.npy", PIXELS)

    assert (record["protocol"]["resolution"], record["recall"]) == (8, 1)
    assert record["fd_pixels"] == pytest.approx(0, abs=1e-4)
    assert "converted: 12" in capsys.readouterr().out


def test_scorer_evicts_the_least_recently_used_reference_features(source, tmp_path, monkeypatch):
    monkeypatch.setenv("SSGAN_CACHE", str(tmp_path))
    monkeypatch.setattr("ssgan_tf.evaluation.quality.MAX_FEATURE_CACHE_BYTES", 200_000)  # A file has 92,288 bytes.
    for seed in range(4):
        ssgan_tf.compare(source, source, PIXELS | {"eval.seed": seed})
    assert len(list(tmp_path.glob("features/*"))) == 2
