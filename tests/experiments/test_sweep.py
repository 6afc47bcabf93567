import json

import pytest
import tomli_w
from helpers import TINY_OVERRIDES, read_directory_files, read_event_steps

import ssgan_tf
from ssgan_tf import UserError
from ssgan_tf.cli.main import run
from ssgan_tf.config.sweeps import find_sweep, read_sweep


def test_sweep_counts_diverged_runs_and_repeats_none(source, tmp_path):
    settings = TINY_OVERRIDES | {"data.source": str(source), "eval.extractor": "pixels", "train.steps": 3}
    sweep_path = tmp_path / "sweep.toml"
    sweep_path.write_text(tomli_w.dumps(settings | {"grid": {"train.generator_rate": [1e-3, 1e38]}}))

    statuses = ssgan_tf.sweep(sweep_path, tmp_path / "runs")

    assert list(statuses.values()) == ["finished", "diverged"]
    assert "_hparams_/session_start_info" in read_event_steps(next(iter(statuses)))
    file_names = read_directory_files(tmp_path / "runs").keys()  # Any start of a run adds an event file.
    assert ssgan_tf.sweep(sweep_path, tmp_path / "runs") == statuses
    assert read_directory_files(tmp_path / "runs").keys() == file_names
    assert run(["report", str(tmp_path / "runs"), f"--out={tmp_path / 'report'}"]) == 0
    assert "| train.generator_rate=1e+38 | 1 | 0 | 1 | 0 |" in (tmp_path / "report/report.md").read_text()


def test_sweep_resumes_with_the_stored_config_but_refuses_a_changed_file(run_copy, source, tmp_path):
    """The run records no preset, and its networks differ from the preset's, as after a change of the preset."""
    (tmp_path / "runs").mkdir()
    run_directory = run_copy.rename(tmp_path / "runs/sweep,seed=0")
    sweep_path = tmp_path / "sweep.toml"
    sweep_path.write_text("train.steps = 7\nmodel.latent_size = 6")

    assert ssgan_tf.sweep(sweep_path, tmp_path / "runs") == {run_directory: "finished"}

    assert ssgan_tf.load(run_directory).step == 7
    assert json.loads((run_directory / "run.json").read_text())["origin"]["presets"] == ["quickstart"]
    for text, message in [("train.steps = 7", "latent_size: 6 -> 128"), ('base = "cifar10_paper"', "sngan -> paper")]:
        sweep_path.write_text(text)
        with pytest.raises(UserError, match=message):
            ssgan_tf.sweep(sweep_path, tmp_path / "runs")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[grid]\nloss.alhpa = [1]", "loss.alpha"),
        ("[grid]\nloss.alpha = 1", "must be a list"),
        ("seeds = [1, 1]", "twice"),
        ("seeds = [1]\n[grid]\nseed = [2]", "each set the seed"),
        ('name = "ignored"', "`name` cannot be set"),
        ("loss.alpha = 3\n[grid]\nloss.alpha = [1, 2]", "both for all runs and in the grid"),
        ('[grid]\nloss.alpha = [1, 2]\nvariant = [{ name = "a", loss.alpha = 3 }]', "both set loss.alpha"),
        ('[grid]\nvariant = [{ name = "a", seed = 3 }]', "both set seed"),
        ('"loss.alpha" = 1\nloss.alpha = 2', "set twice"),
        (f"seeds = {list(range(101))}\n[grid]\nloss.alpha = {list(range(100))}", "at most 10,000"),
    ],
)
def test_read_sweep_refuses_an_invalid_file(tmp_path, text, message):
    (tmp_path / "sweep.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_sweep(tmp_path / "sweep.toml")


@pytest.mark.parametrize(("text", "expected"), [("seed = 7", [7]), ("seed = [1, 2]", [1, 2]), ('base = "b.toml"', [5])])
def test_read_sweep_uses_the_seed_of_the_file_or_its_base(tmp_path, text, expected):
    (tmp_path / "b.toml").write_text("seed = 5")
    (tmp_path / "sweep.toml").write_text(text)
    assert [trial.config.seed for trial in read_sweep(tmp_path / "sweep.toml")] == expected


@pytest.mark.parametrize(
    ("name", "run_count"),
    [("paper_fid", 12), ("paper_probe", 12), ("paper_robustness", 54), ("paper_on_cpu", 18), ("recipe", 21)],
)
def test_shipped_sweep_has_distinct_runs(name, run_count):
    assert (
        len({tuple(trial.config.get_immutable_settings().items()) for trial in read_sweep(find_sweep(name))})
        == run_count
    )
