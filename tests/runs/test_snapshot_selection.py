import shutil

import numpy as np
import pytest

from ssgan_tf.runs.checkpoints import select_steps_to_prune
from ssgan_tf.runs.directory import RunDirectory


@pytest.fixture
def ranked_run(run_copy):
    """Snapshots 3, 6, 9 and 12, of which 3 has the lowest distance under the training protocol."""
    directory = RunDirectory(run_copy)
    protocol = directory.read_metadata()["protocol"] | {"extractor": "resnet18"}
    directory.update_metadata(protocol=protocol)
    for step in (9, 12):
        shutil.copytree(run_copy / "snapshots/6", run_copy / f"snapshots/{step}")
    for step, distance in [(3, 5.0), (6, 7.0), (9, 8.0), (12, 9.0)]:
        directory.eval_log.append_record({"step": step, "fd_resnet18": distance, "protocol": protocol})
    return directory


def test_select_snapshot_never_ranks_by_pixels(trained):
    assert trained.run.select_snapshot("best") == (6, "the latest snapshot (step 6)")


def test_select_snapshot_ranks_only_under_the_training_protocol(ranked_run):
    other_protocol = ranked_run.read_metadata()["protocol"] | {"samples": 50_000}
    ranked_run.eval_log.append_record({"step": 6, "fd_resnet18": 1.0, "protocol": other_protocol})

    assert ranked_run.select_snapshot("best") == (3, "the best snapshot by fd_resnet18 (step 3)")
    assert ranked_run.select_snapshot("latest")[0] == 12


def test_select_snapshot_names_unscored_snapshots(ranked_run):
    shutil.copytree(ranked_run.path / "snapshots/6", ranked_run.path / "snapshots/13")
    assert "unscored steps [13]" in ranked_run.select_snapshot("best")[1]


def test_run_without_extractor_selects_the_latest_and_keeps_its_last_best(ranked_run):
    ranked_run.write_metadata(
        ranked_run.read_config().apply_overrides({"eval.extractor": "none"}), ranked_run.read_metadata()
    )
    ranked_run.prune_snapshots(2)

    assert ranked_run.select_snapshot("best")[0] == 12
    assert ranked_run.snapshots.list_steps() == [3, 12]


def test_select_steps_to_prune_keeps_even_spacing_and_protected_steps():
    steps = []
    for step in range(10, 1010, 10):
        steps.append(step)
        steps = sorted(set(steps) - set(select_steps_to_prune(steps, 10, [30])))
    assert len(steps) == 10
    assert {30, 1000} <= set(steps)
    assert np.diff([0, *steps]).max() <= 200
