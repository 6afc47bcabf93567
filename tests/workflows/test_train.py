"""Training from start to export, and each way in which it can stop."""

import signal

import numpy as np
import pytest
from helpers import (
    assert_same_arrays,
    count_log_records,
    drop_timing_fields,
    make_tiny_config,
    make_tiny_flags,
    read_checkpoint,
    read_directory_files,
    read_event_steps,
    read_log,
    start_command,
    wait_for_exit,
    wait_until,
)

import ssgan_tf
from ssgan_tf import UserError
from ssgan_tf.cli.main import run
from ssgan_tf.workflows import run_summary
from ssgan_tf.workflows.snapshots import score_snapshot

LONG_OVERRIDES = {"train.steps": 60, "train.log_every": 4, "train.checkpoint_every": 7, "train.snapshot_every": 25}


@pytest.fixture(scope="module")
def uninterrupted_run(source, tmp_path_factory):
    directory = tmp_path_factory.mktemp("uninterrupted_run")
    stdout, stderr = wait_for_exit(
        start_command("train", "--strategy=mirrored", *make_tiny_flags(source, directory, LONG_OVERRIDES))
    )
    return directory, stdout, stderr


def test_train_prints_its_devices_and_outputs_and_nothing_on_stderr(uninterrupted_run):
    directory, stdout, stderr = uninterrupted_run
    assert stderr == ""
    assert stdout.startswith("Devices: CPU:0 (MirroredStrategy, 1 replica), float32")
    assert all(
        text in stdout
        for text in (f"{directory}/samples/60.png", "tensorboard --logdir", f"{directory}/export/generator")
    )
    assert {"samples/reals.png", "samples/60.png", "export/generator/1/saved_model.pb"} <= read_directory_files(
        directory
    ).keys()
    assert sorted(path.name for path in (directory / "checkpoints").iterdir()) == ["50.npz", "56.npz", "60.npz"]


def test_tensorboard_has_every_term_the_grids_and_the_config(trained):
    tags = read_event_steps(trained.run.path)
    names = "loss_d loss_g adversarial_d adversarial_g rotation_d rotation_g score_real score_fake images_per_second"
    names += " rotation_accuracy rotation_accuracy_fake"
    assert set(names.split()) <= {tag.partition("/")[2] for tag, steps in tags.items() if steps == [1, 2, 3, 4, 5, 6]}
    assert tags["samples"] == tags["quality/fd_pixels"] == tags["rotation/rotation_accuracy_held_out"] == [3, 6]
    assert tags["reals"] == tags["config"] == [0]


def test_train_killed_while_training_saving_and_exporting_matches_an_uninterrupted_run(
    uninterrupted_run, source, tmp_path
):
    flags = make_tiny_flags(source, tmp_path, LONG_OVERRIDES)
    # The last kill occurs during the discriminator's export, after the generator's is published.
    for pattern in ("checkpoints/14.npz", "snapshots/.ssgan-tmp-*", "export/discriminator/../.ssgan-tmp-*"):
        process = start_command("train", *flags)
        wait_until(lambda pattern=pattern: list(tmp_path.glob(pattern)), process)
        process.kill()
        process.communicate()
    assert list(tmp_path.glob("export/*r/*")) == [tmp_path / "export/generator/1"]
    assert (tmp_path / "export/generator/1/assets.extra/ssgan.json").exists()
    wait_for_exit(start_command("train", *flags))

    assert_same_arrays(read_checkpoint(tmp_path, 60), read_checkpoint(uninterrupted_run[0], 60))
    assert drop_timing_fields(read_log(tmp_path)) == drop_timing_fields(read_log(uninterrupted_run[0]))
    assert read_event_steps(tmp_path) == read_event_steps(uninterrupted_run[0])
    assert read_directory_files(tmp_path / "samples") == read_directory_files(uninterrupted_run[0] / "samples")
    assert not list(tmp_path.rglob(".ssgan-tmp-*"))


def test_signals_save_and_stop_and_a_second_process_is_refused(uninterrupted_run, source, tmp_path):
    flags = make_tiny_flags(source, tmp_path, LONG_OVERRIDES)
    for number in (signal.SIGTERM, signal.SIGINT):
        record_count = count_log_records(tmp_path)
        process = start_command("train", *flags)
        wait_until(lambda record_count=record_count: count_log_records(tmp_path) > record_count, process)
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(UserError, match="Another process"):
            ssgan_tf.train(make_tiny_config(source, LONG_OVERRIDES), tmp_path)
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        _, stderr = wait_for_exit(process, 128 + number)
        assert f"saved at step {ssgan_tf.load(tmp_path).step}." in stderr

    ssgan_tf.train(make_tiny_config(source, LONG_OVERRIDES), tmp_path)
    assert_same_arrays(read_checkpoint(tmp_path, 60), read_checkpoint(uninterrupted_run[0], 60))
    assert drop_timing_fields(read_log(tmp_path)) == drop_timing_fields(read_log(uninterrupted_run[0]))


def test_signal_during_the_last_scoring_stops_train_and_a_resume_exports(source, tmp_path, monkeypatch):
    def score_with_signal(*arguments):
        signal.raise_signal(signal.SIGINT)
        return score_snapshot(*arguments)

    monkeypatch.setattr("ssgan_tf.workflows.callbacks.score_snapshot", score_with_signal)
    command = ["train", *make_tiny_flags(source, tmp_path, {"train.steps": 2, "eval.extractor": "pixels"})]

    assert run(command) == 130
    assert run(command) == 0
    assert [record["step"] for record in read_log(tmp_path, "eval.jsonl")] == [2]
    assert list(tmp_path.glob("export/generator/*/saved_model.pb"))


def test_evaluation_and_intervals_do_not_change_training(trained, source, tmp_path):
    ssgan_tf.train(
        make_tiny_config(source, {"model.self_modulation": True, "train.snapshot_every": 50, "train.log_every": 3}),
        tmp_path,
    )
    assert_same_arrays(read_checkpoint(tmp_path, 6), read_checkpoint(trained.run.path, 6))
    assert read_log(tmp_path)[1]["loss_d"] == pytest.approx(
        np.mean([record["loss_d"] for record in read_log(trained.run.path)[3:]])
    )


def test_train_warns_when_rotation_accuracy_is_below_threshold(tmp_path, monkeypatch, capsys):
    np.save(tmp_path / "flat.npy", np.arange(32, dtype=np.uint8).repeat(64).reshape(32, 8, 8))
    monkeypatch.setattr(run_summary, "_MIN_STEPS_FOR_ACCURACY_WARNING", 2)
    trained = ssgan_tf.train(
        make_tiny_config(tmp_path / "flat.npy", {"loss.self_supervision": "rotation_only", "train.steps": 2}),
        tmp_path / "run",
        profile_steps=range(2, 3),
    )

    assert "near chance" in capsys.readouterr().out
    assert list(tmp_path.glob("run/tensorboard/plugins/profile/*/*.xplane.pb"))
    assert [path.name for path in (tmp_path / "run/export").iterdir()] == ["discriminator"]
    with pytest.raises(UserError, match="no generator"):
        trained.sample([0])
