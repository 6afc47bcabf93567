import subprocess
import sys

import pytest
from helpers import ROOT, make_tiny_config, start_command, wait_for_exit

import ssgan_tf
from ssgan_tf import UserError, load_config
from ssgan_tf.cli.flags import parse_numbers
from ssgan_tf.cli.main import COMMANDS, run
from ssgan_tf.config import loader
from ssgan_tf.config.schema import FIELDS


def test_parse_numbers_accepts_integers_and_ascending_ranges():
    assert parse_numbers("seeds", "0-2, 7,-3--2") == [0, 1, 2, 7, -3, -2]
    for text in ("", "5-1", "a", "0-99999999999"):
        with pytest.raises(UserError, match="--seeds"):
            parse_numbers("seeds", text)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--train.stpes=3"], "Did you mean train.steps"),
        (["--train.steps=many"], "an integer"),
        (["--loss.adversarial=hing"], "Did you mean hinge"),
        (["--config=cifar10_papr"], "Did you mean cifar10_paper"),
        (["--config=absent.toml"], "no config file"),
        (["--data.source=absent.npz"], "no file or directory"),
        (["--config=photos64"], "--data.source"),
        (["--strategy=mirror"], "Did you mean mirrored"),
        (["--strategy=multi_worker"], "TF_CONFIG"),
        (["--eval.extractor=inception", "--eval.weights=absent.pb"], "no file absent.pb"),
        (["quickstart"], "Unexpected argument"),
    ],
)
def test_train_reports_an_invalid_argument_in_one_line_and_writes_nothing(
    arguments, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert run(["train", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_help_and_config_errors_do_not_load_tensorflow():
    script = (
        "import sys; from ssgan_tf.cli.main import run; assert run(['train', '--seed=x']) == 2\n"
        "try: run(['train', '--help'])\n"
        "finally: assert 'tensorflow' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert all(key in result.stdout for key in FIELDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_script_in_tools_runs_its_own_command(command):
    stdout, _ = wait_for_exit(start_command(command, "--help"))
    assert stdout.startswith(f"usage: ssgan {command} ")


def test_dry_run_prints_the_published_parameter_counts(capsys):
    assert run(["train", "--config=cifar10_sngan", "--data.channels=3", "--dry_run"]) == 0
    output = capsys.readouterr().out
    assert f"Generator: {4_276_739 - 9 * 256:,} parameters" in output
    assert "Discriminator: 1,053,825 parameters, and 516 in the pretext head" in output


def test_logging_level_silences_the_python_api(source, capsys, caplog):
    ssgan_tf.prepare(make_tiny_config(source))
    assert "used 90 images" in capsys.readouterr().out
    with caplog.at_level("WARNING", "ssgan_tf"):
        ssgan_tf.prepare(make_tiny_config(source))
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("preset", loader.list_preset_names())
def test_dry_run_prints_a_config_that_loads(preset, source, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(["train", f"--config={preset}", f"--data.source={source}", "--model.max_width=8", "--dry_run"]) == 0
    assert not list(tmp_path.iterdir())
    output = capsys.readouterr().out
    (tmp_path / "printed.toml").write_text(output)
    resolved = {"data.channels": 3, "data.resolution": load_config(preset).data.resolution or 8}
    assert load_config(tmp_path / "printed.toml") == load_config(
        preset, resolved | {"data.source": source, "model.max_width": 8}
    )
