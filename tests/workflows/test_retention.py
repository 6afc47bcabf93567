"""Training keeps, scores and exports the right snapshot, and reports a collapse."""

import shutil
import signal

import numpy as np
import pytest
import tensorflow as tf
from helpers import make_tiny_config, make_tiny_flags, read_log

import ssgan_tf
from ssgan_tf.cli.main import run
from ssgan_tf.training.progress_bar import ProgressBar


def test_resume_under_a_new_protocol_scores_every_retained_snapshot_before_pruning(run_copy, resnet18_weights):
    assert run(["train", f"--run_dir={run_copy}", "--eval.samples=30", "--eval.extractor=resnet18"]) == 0

    records = read_log(run_copy, "eval.jsonl")[2:]
    assert [(record["step"], record["protocol"]["samples"]) for record in records] == [(3, 30), (6, 30)]
    assert ssgan_tf.load(run_copy).step == min(records, key=lambda record: record["fd_resnet18"])["step"]


@pytest.mark.parametrize(("number", "scored_steps"), [(signal.SIGINT, [3, 6, 8]), (signal.SIGTERM, [3, 6])])
def test_snapshot_saved_by_a_signal_is_scored_at_once_or_on_resume(run_copy, number, scored_steps, monkeypatch):
    update_progress = ProgressBar.update_progress

    def update_and_signal(progress_bar, progress):
        update_progress(progress_bar, progress)
        if progress.step == 8:
            signal.raise_signal(number)

    monkeypatch.setattr(ProgressBar, "update_progress", update_and_signal)
    assert run(["train", f"--run_dir={run_copy}", "--train.steps=9"]) == 128 + number
    assert [record["step"] for record in read_log(run_copy, "eval.jsonl")] == scored_steps
    if number == signal.SIGTERM:
        assert run(["train", f"--run_dir={run_copy}"]) == 0
        assert [record["step"] for record in read_log(run_copy, "eval.jsonl")] == [3, 6, 8, 9]


def test_retraining_to_the_same_step_exports_the_new_weights_in_a_path_with_brackets(run_copy, source, tmp_path):
    run_directory = run_copy.rename(tmp_path / "thesis [2026]")
    for name in ("checkpoints", "snapshots"):
        shutil.rmtree(run_directory / name)
    (run_directory / "probe.jsonl").write_text('{"step": 0}\n')

    trained = ssgan_tf.train(make_tiny_config(source, {"seed": 1, "train.snapshot_every": 6}), run_directory)

    model = tf.saved_model.load(shutil.copytree(run_directory / "export/generator/2", str(tmp_path / "copy")))
    images = model.signatures["pixels"](seed=tf.range(8, dtype=tf.int64))["images"].numpy()
    np.testing.assert_allclose(images.astype(int), trained.sample(range(8)), atol=1)
    assert read_log(run_directory, "probe.jsonl") == []


def test_collapse_is_reported_during_training_at_its_end_and_by_export(source, tmp_path, capsys):
    overrides = {"train.steps": 30, "train.snapshot_every": 15, "train.generator_rate": 10, "model.blocks": "plain"}
    assert run(["train", *make_tiny_flags(source, tmp_path, overrides)]) == 0

    output = capsys.readouterr()
    assert len(np.unique(ssgan_tf.load(tmp_path).sample(range(64)), axis=0)) < 8
    assert "collapsed at step 15" in output.err
    assert f"--init_from={tmp_path} --snapshot=STEP" in output.out.partition("Trained")[2]
    assert run(["export", f"--run_dir={tmp_path}"]) == 0
    assert "collapsed at step 30" in capsys.readouterr().err
