"""Each strategy in processes of its own, since a process can hold only one with several replicas."""

import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from helpers import (
    ROOT,
    assert_same_arrays,
    count_log_records,
    make_tiny_config,
    make_tiny_flags,
    read_checkpoint,
    read_log,
    reserve_loopback_addresses,
    start_command,
    wait_for_exit,
    wait_until,
)

import ssgan_tf

# With beta1 = 0, Adam's first moment is the last gradient.
OVERRIDES = {
    "model.self_modulation": True,
    "loss.penalty": 1,
    "augment.color": True,
    "train.checkpoint_every": 1,
    "train.keep_checkpoints": 9,
    "train.discriminator_rate": 1e-5,
    "train.snapshot_every": 1000,
}


@pytest.fixture(scope="module")
def two_replicas(source, tmp_path_factory):
    directory = tmp_path_factory.mktemp("two")
    stdout, _ = wait_for_exit(
        start_command(
            "train", "--strategy=mirrored", "--cpu_replicas=2", *make_tiny_flags(source, directory, OVERRIDES)
        )
    )
    assert "2 replicas" in stdout
    return directory


def start_workers(flag_lists, worker_count=2):
    """Start the first `len(flag_lists)` workers of a cluster on loopback."""
    cluster = {"worker": reserve_loopback_addresses(worker_count)}
    processes = []
    for index, flags in enumerate(flag_lists):
        tf_config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        environment = os.environ | {"TF_CONFIG": tf_config}
        processes.append(start_command("train", "--strategy=multi_worker", *flags, env=environment))
    return processes


def start_tiny_workers(source, directories, overrides):
    return start_workers([make_tiny_flags(source, directory, OVERRIDES | overrides) for directory in directories])


def assert_same_first_step(first_directory, second_directory, gradient_count):
    first, second = (read_checkpoint(directory, 1) for directory in (first_directory, second_directory))
    gradient_names = [name for name in first if "_adam/mean/" in name]
    assert len(gradient_names) == gradient_count
    for name in [*gradient_names, *(name for name in first if name.endswith(("/mean", "/variance", "/vector")))]:
        np.testing.assert_allclose(second[name], first[name], atol=1e-5, rtol=1e-5, err_msg=name)


def test_two_replicas_give_the_gradients_and_statistics_of_one(two_replicas, source, tmp_path):
    ssgan_tf.train(make_tiny_config(source, OVERRIDES | {"train.steps": 1}), tmp_path)
    assert_same_first_step(tmp_path, two_replicas, 41)
    for name in ("loss_d", "loss_g", "rotation_accuracy", "penalty"):
        assert read_log(two_replicas)[0][name] == pytest.approx(read_log(tmp_path)[0][name], abs=1e-5)


@pytest.mark.parametrize(
    ("variant", "gradient_count"),
    [
        ({"model.conditional": True, "loss.self_supervision": "none", "model.blocks": "paper"}, 42),
        ({"loss.self_supervision": "rotation_only", "loss.penalty": 0}, 16),
        ({"model.blocks": "plain", "loss.self_supervision": "multiclass", "loss.adversarial": "least_squares"}, 16),
        ({"model.blocks": "whitened"}, 16),
    ],
)
def test_two_replicas_take_the_step_of_one_for_each_variant(variant, gradient_count, source, tmp_path):
    overrides = OVERRIDES | variant | {"train.steps": 1}
    process = start_command("train", "--cpu_replicas=2", *make_tiny_flags(source, tmp_path / "two", overrides))
    ssgan_tf.train(make_tiny_config(source, overrides), tmp_path / "one")
    wait_for_exit(process)
    assert_same_first_step(tmp_path / "one", tmp_path / "two", gradient_count)


def test_checkpoint_resumes_on_one_four_and_two_replicas(two_replicas, source, tmp_path):
    ssgan_tf.train(make_tiny_config(source, OVERRIDES | {"train.steps": 2}), tmp_path)
    wait_for_exit(start_command("train", f"--run_dir={tmp_path}", "--cpu_replicas=4", "--train.steps=4"))
    wait_for_exit(start_command("train", f"--run_dir={tmp_path}", "--cpu_replicas=2", "--train.steps=6"))
    np.testing.assert_allclose(
        *([record["loss_g"] for record in read_log(directory)] for directory in (tmp_path, two_replicas)), atol=1e-3
    )


def test_train_refuses_a_batch_that_the_replicas_do_not_divide(source, tmp_path):
    _, stderr = wait_for_exit(start_command("train", "--cpu_replicas=3", *make_tiny_flags(source, tmp_path / "run")), 2)
    assert len(stderr.splitlines()) == 1
    assert "multiple of 12" in stderr
    assert not (tmp_path / "run").exists()


def test_two_replicas_with_compiled_discriminator_passes_match_uncompiled_ones():
    environment = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}"}
    subprocess.run([sys.executable, ROOT / "tests/training/check_compiled_replicas.py"], env=environment, check=True)


def test_two_workers_match_two_replicas_report_a_killed_peer_and_stop_together(two_replicas, source, tmp_path):
    directories = (tmp_path / "chief", tmp_path / "other")
    large_step_limit = {"train.steps": 10**6}
    for process in start_tiny_workers(source, directories, {}):
        wait_for_exit(process)
    assert_same_arrays(read_checkpoint(directories[0], 6), read_checkpoint(two_replicas, 6))

    for killed_worker_index in (1, 0):
        record_count = count_log_records(directories[0])
        processes = start_tiny_workers(source, directories, large_step_limit)
        wait_until(lambda record_count=record_count: count_log_records(directories[0]) > record_count + 2, *processes)
        processes[killed_worker_index].kill()
        processes[killed_worker_index].communicate()
        _, stderr = processes[1 - killed_worker_index].communicate(timeout=60)
        assert processes[1 - killed_worker_index].returncode == 1
        assert "Lost contact" in stderr

    record_count = count_log_records(directories[0])
    processes = start_tiny_workers(source, directories, large_step_limit)
    wait_until(lambda: count_log_records(directories[0]) > record_count + 2, *processes)
    processes[1].terminate()
    assert len({wait_for_exit(process, 128 + signal.SIGTERM)[1] for process in processes}) == 1

    time_limit = {"train.max_minutes": (read_log(directories[0])[-1]["train_seconds"] + 1e-3) / 60}
    for process in start_tiny_workers(source, directories, large_step_limit | time_limit):
        wait_for_exit(process)
    steps = [record["step"] for record in read_log(directories[0])]
    assert steps == list(range(1, len(steps) + 1))
    assert not directories[1].exists()


def test_workers_diverge_together(source, tmp_path):
    for process in start_tiny_workers(source, (tmp_path / "chief", tmp_path / "other"), {"train.generator_rate": 1e38}):
        assert "diverged at step" in wait_for_exit(process, 3)[1]


def test_workers_resume_with_the_chiefs_config_and_share_its_refusal(two_replicas, tmp_path):
    shutil.copytree(two_replicas, tmp_path / "chief")
    for flag, exit_status in (("--train.steps=7", 0), ("--loss.alpha=0.9", 2)):
        processes = start_workers([[f"--run_dir={tmp_path / name}", flag] for name in ("chief", "other")])
        errors = [wait_for_exit(process, exit_status)[1] for process in processes]
    assert all("loss.alpha: 0.2 -> 0.9" in error for error in errors)
    assert read_log(tmp_path / "chief")[-1]["step"] == 7


def test_signals_stop_workers_that_wait_for_a_peer(source, tmp_path):
    flags = make_tiny_flags(source, tmp_path / "run")
    processes = start_workers([flags, flags], worker_count=3)
    for process in processes:
        assert process.stdout.readline().startswith("Waiting for worker")
    for process, number in zip(processes, (signal.SIGINT, signal.SIGTERM), strict=True):
        process.send_signal(number)
    for process, number in zip(processes, (signal.SIGINT, signal.SIGTERM), strict=True):
        wait_for_exit(process, 128 + number)
