import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    assert_same_arrays,
    make_tiny_config,
    read_checkpoint,
    read_directory_files,
    read_event_steps,
    read_log,
    start_command,
    wait_for_exit,
    write_source,
)

import ssgan_tf
from ssgan_tf import UserError
from ssgan_tf.cli.main import run
from ssgan_tf.runs.directory import RunDirectory


def test_train_does_not_change_a_finished_run(run_copy, capsys):
    before = read_directory_files(run_copy / "export"), read_log(run_copy), read_log(run_copy, "eval.jsonl")
    assert run(["train", f"--run_dir={run_copy}"]) == 0
    assert (read_directory_files(run_copy / "export"), read_log(run_copy), read_log(run_copy, "eval.jsonl")) == before


def test_max_minutes_is_summed_over_resumes(run_copy):
    train_seconds = read_log(run_copy)[-1]["train_seconds"]
    assert (
        run(
            [
                "train",
                f"--run_dir={run_copy}",
                "--train.steps=1000",
                f"--train.max_minutes={(train_seconds + 1e-4) / 60}",
            ]
        )
        == 0
    )
    assert ssgan_tf.load(run_copy).step == 7


def test_resume_falls_back_from_a_corrupt_checkpoint_with_a_warning(trained, run_copy, capsys):
    newest = run_copy / "checkpoints/6.npz"
    data = bytearray(newest.read_bytes())
    data[data.index(read_checkpoint(run_copy, 6)["generator/project/kernel"].tobytes())] ^= 1
    newest.write_bytes(data)

    assert run(["train", f"--run_dir={run_copy}"]) == 0

    assert "6.npz is corrupt" in capsys.readouterr().err
    assert_same_arrays(read_checkpoint(run_copy, 6), read_checkpoint(trained.run.path, 6))
    assert read_event_steps(run_copy) == read_event_steps(trained.run.path)
    assert [record["step"] for record in read_log(run_copy, "eval.jsonl")] == [3, 6]


@pytest.mark.parametrize("corrupt_file", [lambda path: path.write_bytes(b""), Path.unlink])
def test_train_refuses_a_run_without_a_valid_checkpoint(run_copy, corrupt_file, capsys):
    for path in run_copy.glob("checkpoints/*"):
        corrupt_file(path)
    before = read_directory_files(run_copy)
    assert run(["train", f"--run_dir={run_copy}"]) == 2
    assert "--init_from" in capsys.readouterr().err
    assert read_directory_files(run_copy) == before


def test_train_keeps_a_single_snapshot_whose_checkpoints_were_deleted(run_copy):
    for name in ("checkpoints", "export", "snapshots/3"):
        shutil.rmtree(run_copy / name)
    before = read_directory_files(run_copy)
    assert run(["train", f"--run_dir={run_copy}"]) == 2
    assert read_directory_files(run_copy) == before


def test_resume_recreates_a_missing_snapshot_from_its_checkpoint(trained, run_copy):
    shutil.rmtree(run_copy / "snapshots/6")
    assert run(["train", f"--run_dir={run_copy}", "--train.steps=7"]) == 0
    for network in ("generator", "averaged_generator", "discriminator"):
        assert_same_arrays(*(RunDirectory(path).snapshots.load(6, network) for path in (run_copy, trained.run.path)))
    assert read_event_steps(run_copy)["samples"] == [3, 6, 7]


@pytest.mark.parametrize(
    ("variable", "message"),
    [
        ("generator/project/kernel", "diverged at step 7:"),
        ("generator/norm/variance", "step 8: generator/norm/variance"),
    ],
)
def test_train_exits_with_3_on_a_non_finite_value_and_keeps_saved_files(run_copy, variable, message, capsys):
    with np.load(run_copy / "checkpoints/6.npz") as stored:
        np.savez(run_copy / "with_nan.npz", **dict(stored) | {variable: stored[variable] * np.nan})
    (run_copy / "with_nan.npz").replace(run_copy / "checkpoints/6.npz")
    before = [read_directory_files(run_copy / name) for name in ("checkpoints", "snapshots", "export")]

    assert run(["train", f"--run_dir={run_copy}", "--train.steps=20", "--train.log_every=10"]) == 3

    assert message in capsys.readouterr().err
    assert [read_directory_files(run_copy / name) for name in ("checkpoints", "snapshots", "export")] == before


def test_train_loses_nothing_on_a_full_disk(run_copy):
    before = read_directory_files(run_copy / "checkpoints")
    limit = len(before["6.npz"]) - 1000
    process = start_command(
        "train",
        f"--run_dir={run_copy}",
        "--train.steps=8",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    _, stderr = wait_for_exit(process, 2)

    assert "Nothing already saved is lost" in stderr
    assert read_directory_files(run_copy / "checkpoints") == before
    assert run(["train", f"--run_dir={run_copy}"]) == 0
    assert [record["step"] for record in read_log(run_copy)] == list(range(1, 9))


def test_train_refuses_a_directory_that_is_not_a_run(source, tmp_path):
    (tmp_path / "config.toml").write_text("foreign")
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(UserError, match="not a run directory"):
        ssgan_tf.train(make_tiny_config(source), tmp_path)
    assert read_directory_files(tmp_path) == {"config.toml": b"foreign", "run.json": b"{}"}


def test_resume_accepts_moved_data_and_refuses_changed_data(run_copy, source, tmp_path, capsys):
    assert run(["train", f"--run_dir={run_copy}", f"--data.source={shutil.copy(source, tmp_path / 'moved.npz')}"]) == 0
    write_source(tmp_path / "moved.npz", seed=1)
    assert run(["train", f"--run_dir={run_copy}"]) == 2
    assert "images have changed" in capsys.readouterr().err
    (tmp_path / "moved.npz").unlink()
    assert run(["sample", f"--run_dir={run_copy}"]) == 0
