"""Conditional runs with imbalanced classes."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import make_noise_images, make_tiny_config, measure_final_norm_mean
from hypothesis import given
from hypothesis import strategies as st

import ssgan_tf
from ssgan_tf.cli.main import run
from ssgan_tf.data.class_distribution import ClassDistribution
from ssgan_tf.data.sources import open_source
from ssgan_tf.evaluation.quality import Scorer


def write_labeled_source(path, class_counts):
    labels = np.repeat(list(class_counts), list(class_counts.values()))
    np.savez(path, images=make_noise_images(len(labels)), labels=labels)
    return path


@pytest.fixture(scope="module")
def conditional_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("conditional")
    source = write_labeled_source(directory / "source.npz", {"cat": 60, "dog": 4})
    overrides = {"model.conditional": True, "loss.self_supervision": "none", "train.precision": "bfloat16"}
    overrides |= {"model.blocks": "plain", "train.steps": 2, "eval.extractor": "pixels", "eval.samples": 32}
    return ssgan_tf.train(make_tiny_config(source, overrides | {"data.resolution": 16}), directory / "run")


@given(counts=st.lists(st.integers(0, 50), min_size=1, max_size=8).filter(any), label_count=st.integers(1, 300))
def test_allocate_labels_is_proportional_up_to_rounding(counts, label_count):
    labels = ClassDistribution.from_counts([], counts).allocate_labels(label_count)
    expected = np.array(counts) / sum(counts) * label_count
    assert np.abs(np.bincount(labels, minlength=len(counts)) - expected).max() <= 1
    assert np.array(counts)[labels].all()


def test_snapshot_statistics_follow_the_training_labels(conditional_run):
    weights = conditional_run.run.snapshots.load(2, "averaged_generator")
    generator = ssgan_tf.load(conditional_run.run.path).generator
    means = [measure_final_norm_mean(generator, np.arange(4096) % period == 0) for period in (16, 2)]

    imbalanced_error, uniform_error = np.abs(means - weights["norm/mean"]).max(1)
    assert imbalanced_error < 0.2 * uniform_error


def test_training_scores_samples_with_the_reference_labels(conditional_run, tmp_path):
    (record,) = conditional_run.run.eval_log.read_records()
    source = conditional_run.config.data.source
    scorer = Scorer(conditional_run.config.eval, open_source(source, 16), ClassDistribution(["cat", "dog"], [1, 1]))
    seeds, labels = scorer.get_sample_inputs()
    conditional_run.save_samples(tmp_path / "samples.npz", seeds, labels)
    expected = ssgan_tf.compare(tmp_path / "samples.npz", source, {"eval.extractor": "pixels", "data.resolution": 16})

    assert np.bincount(labels).tolist() == [30, 2]
    assert record["fd_pixels"] == pytest.approx(expected["fd_pixels"])


@pytest.mark.parametrize(("reference_counts", "expected"), [({"dog": 12}, [0, 32]), ({"bus": 6, "cat": 6}, [24, 8])])
def test_scorer_matches_reference_classes_by_name_or_uses_the_training_labels(
    conditional_run, reference_counts, expected, tmp_path
):
    reference = open_source(write_labeled_source(tmp_path / "reference.npz", reference_counts))
    scorer = Scorer(conditional_run.config.eval, reference, ClassDistribution(["cat", "dog"], [3, 1]))
    assert np.bincount(scorer.get_sample_inputs()[1]).tolist() == expected


def test_sample_takes_class_indices_and_names(conditional_run, tmp_path, capsys):
    images = conditional_run.sample([5, 5], [0, 1])
    command = ["sample", f"--run_dir={conditional_run.run.path}", "--seeds=5", f"--out={tmp_path / 'one.npz'}"]

    assert not np.array_equal(*images)
    for label in ("1", "dog"):
        assert run([*command, f"--label={label}"]) == 0
        np.testing.assert_allclose(np.load(tmp_path / "one.npz")["images"].astype(int), images[1:], atol=1)
    for label in ("2", "cow"):
        assert run([*command, f"--label={label}"]) == 2
        assert "0 cat, 1 dog" in capsys.readouterr().err


def test_exported_generator_blanks_only_the_rows_with_an_invalid_label(conditional_run):
    export_directory = conditional_run.run.export_directory
    generator = tf.saved_model.load(str(export_directory / "generator/1"))
    inputs = {"seed": tf.constant([5, 5, 5, 5], tf.int64), "label": tf.constant([1, 2, -1, 0], tf.int64)}

    images = generator.signatures["pixels"](**inputs)["images"].numpy().astype(int)
    png_bytes = generator.signatures["serving_default"](**inputs)["png_bytes"].numpy()

    np.testing.assert_allclose(images[[3, 0]], conditional_run.sample([5, 5], [0, 1]), atol=1)
    assert not images[1:3].any()
    assert [data[:4] for data in png_bytes] == [b"\x89PNG", b"", b"", b"\x89PNG"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="equally many"):
        generator.signatures["pixels"](seed=inputs["seed"], label=inputs["label"][:1])
    discriminator = tf.saved_model.load(str(export_directory / "discriminator/1"))
    assert set(discriminator.signatures["serving_default"].structured_outputs) == {"features", "score"}
