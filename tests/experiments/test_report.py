import csv
import shutil
import statistics

import numpy as np
import pytest
from PIL import Image

import ssgan_tf
from ssgan_tf.io.plots import plot_lines
from ssgan_tf.runs.directory import RunDirectory


def copy_run(trained, path, overrides):
    directory = RunDirectory(shutil.copytree(trained.run.path, path))
    directory.write_metadata(directory.read_config().apply_overrides(overrides), directory.read_metadata())
    directory.update_metadata(status="finished")
    return directory


def read_report_rows(tmp_path):
    ssgan_tf.report([tmp_path / "runs"], tmp_path / "report")
    with (tmp_path / "report/report.csv").open() as file:
        return [row for row in csv.DictReader(file) if row["metric"] == "fd_pixels"]


def test_report_averages_seeds_separates_protocols_and_escapes_names(trained, tmp_path):
    protocol = trained.run.read_metadata()["protocol"]
    for seed, distance in enumerate([1.0, 2.0, 6.0]):
        log = copy_run(trained, tmp_path / f"runs/{seed}", {"seed": seed, "name": "=A1|<b>"}).eval_log
        log.path.unlink()
        log.append_record({"step": 3, "fd_pixels": 0.1, "protocol": protocol})
        log.append_record({"step": 6, "fd_pixels": distance, "protocol": protocol})
        log.append_record({"step": 6, "fd_pixels": 50.0, "protocol": protocol | {"samples": 99}})

    rows = read_report_rows(tmp_path)

    assert [(row["recipe"], float(row["mean"])) for row in rows] == [("'=A1|<b>", 3), ("'=A1|<b>", 50)]
    assert float(rows[0]["standard_deviation"]) == statistics.stdev([1, 2, 6])
    assert r"| =A1\|\<b\> | 3 | 3 ± 2.6 |" in (tmp_path / "report/report.md").read_text()


@pytest.mark.parametrize(
    ("limits", "labels"),
    [
        ({"train.steps": 3}, ["train.steps=3", "train.steps=6"]),
        ({"train.steps": 100, "train.max_minutes": 3}, ["train.max_minutes=3.0", "train.max_minutes=60.0"]),
    ],
)
def test_report_separates_runs_that_passed_a_limit_before_it_was_lowered(trained, tmp_path, limits, labels):
    for seed, (last_step, minutes) in enumerate([(3, 3.01), (6, 60)]):
        directory = copy_run(trained, tmp_path / f"runs/{seed}", {"seed": seed} | limits)
        directory.discard_outputs_after(last_step)
        directory.train_log.append_record({"step": last_step, "train_seconds": 60 * minutes})

    assert [row["recipe"].split()[1] for row in read_report_rows(tmp_path)] == labels


def test_report_counts_a_copy_once_and_needs_no_snapshots(trained, tmp_path, capsys):
    for name in ("original", "backup"):
        shutil.rmtree(copy_run(trained, tmp_path / "runs" / name, {}).snapshots.directory)

    assert [(row["runs"], row["scored"]) for row in read_report_rows(tmp_path)] == [("1", "1")]
    assert "Skipping" in capsys.readouterr().err


def test_plot_lines_grows_the_image_to_contain_a_long_legend(tmp_path):
    groups = {f"{'setting=value,' * 9}{index}": [([1, 2], [index + 2, index + 1])] for index in range(18)}
    plot_lines(tmp_path / "plot.png", groups, "step", "fid")

    pixels = np.asarray(Image.open(tmp_path / "plot.png").convert("L"))
    assert pixels[:, [0, -1]].min() == pixels[[0, -1]].min() == 255
    assert len(pixels) > 440 + 18 * 2 * 12  # The axes, then two lines of at least 12 px for each label.
