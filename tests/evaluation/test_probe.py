import numpy as np
import pytest
from helpers import make_noise_images
from PIL import Image
from scipy import optimize, special

import ssgan_tf
from ssgan_tf import UserError
from ssgan_tf.cli.main import run
from ssgan_tf.data.sources import open_source
from ssgan_tf.evaluation import linear_probe
from ssgan_tf.evaluation.linear_probe import LabeledFeatures, fit_probe


def test_features_rows_match_their_names_at_any_image_size(trained, tmp_path):
    images = make_noise_images(3)
    for name, image in zip(("b.png", "a.png", "c.png"), images, strict=True):
        Image.fromarray(image).save(tmp_path / name)
    (tmp_path / "a2.png").touch()
    Image.new("L", (50, 30), 9).save(tmp_path / "d.png")
    assert (
        run(
            [
                "features",
                f"--run_dir={trained.run.path}",
                f"--images={tmp_path}",
                "--blocks=all",
                f"--out={tmp_path / 'x.npz'}",
            ]
        )
        == 0
    )

    written = np.load(tmp_path / "x.npz")
    expected = trained.features(np.concatenate([images[[1, 0, 2]], np.full((1, 8, 8, 3), 9, np.uint8)]), [0, 1])
    assert list(written["names"]) == ["a.png", "b.png", "c.png", "d.png"]
    for name in ("features", "block0", "block1"):
        np.testing.assert_allclose(written[name], expected[name], atol=1e-5)
    np.testing.assert_allclose(written["block1"].reshape(4, 16, -1).sum(1), written["features"], atol=1e-4)


def test_fit_probe_matches_an_exact_logistic_regression(monkeypatch):
    monkeypatch.setattr(linear_probe, "L2_COEFFICIENTS", (1e-2,))
    fashion = open_source("builtin:fashion", 14).splits
    train, test = (
        LabeledFeatures(np.float32(fashion[split].take(slice(2000)).reshape(2000, -1)), fashion[split].labels[:2000])
        for split in ("train", "test")
    )
    standardized = (train.features - train.features.mean(0)) / (train.features.std(0) + 7)
    targets = np.eye(10)[train.labels]

    def compute_objective(flat):
        weights = flat[10:].reshape(-1, 10)
        bias = flat[:10]
        log_p = special.log_softmax(standardized @ weights + bias, 1)
        errors = (np.exp(log_p) - targets) / 2000
        return -(log_p * targets).sum() / 2000 + 5e-3 * (weights**2).sum(), np.r_[
            errors.sum(0), (standardized.T @ errors + 1e-2 * weights).ravel()
        ]

    best = optimize.minimize(compute_objective, np.zeros(1970), jac=True, method="L-BFGS-B").x
    logits = (test.features - train.features.mean(0)) / (train.features.std(0) + 7) @ best[10:].reshape(-1, 10) + best[
        :10
    ]
    assert fit_probe(train, test).accuracy == pytest.approx((logits.argmax(1) == test.labels).mean(), abs=0.015)


def test_fit_probe_selects_the_coefficient_without_the_test_labels():
    features = np.float32(make_noise_images(200).reshape(200, -1))
    labels = np.arange(200) % 2
    features[:, :5] += 80 * labels[:, None]
    train = LabeledFeatures(features[:150], labels[:150])
    correct, flipped = (
        fit_probe(train, LabeledFeatures(features[150:], truth)) for truth in (labels[150:], 1 - labels[150:])
    )
    assert correct.l2_coefficient == flipped.l2_coefficient
    assert correct.accuracy == pytest.approx(1 - flipped.accuracy)


def test_probe_reports_every_snapshot_beside_the_controls(run_copy, tmp_path):
    controls, *snapshots = ssgan_tf.probe(run_copy, snapshot="all")
    assert (set(controls["accuracy"]), controls["accuracy"]["pixels"]) == ({"block0", "block1", "pixels"}, 1)
    assert [(record["step"], record["accuracy"]["block0"] > 0.9) for record in snapshots] == [(3, True), (6, True)]
    assert (run_copy / "probe.png").exists()
    assert "| untrained block0 |" in ssgan_tf.report([run_copy], tmp_path / "report").read_text()

    np.save(tmp_path / "unlabeled.npy", make_noise_images(30))
    with pytest.raises(UserError, match="no labels"):
        ssgan_tf.probe(run_copy, tmp_path / "unlabeled.npy")
