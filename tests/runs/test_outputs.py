"""No command overwrites its source, a run's own files, or another program's file that `--out` does not name."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import make_noise_images, read_directory_files
from PIL import Image

from ssgan_tf.cli.main import run
from ssgan_tf.runs.directory import RunDirectory


@pytest.fixture
def workspace(run_copy, source, tmp_path, monkeypatch):
    """A working directory with `run`, its source `photos`, a link to that, and the source `other.npz`."""
    monkeypatch.chdir(tmp_path)
    directory = RunDirectory(run_copy.rename("run"))
    Path("photos").mkdir()
    for index, image in enumerate(make_noise_images(12)):
        Image.fromarray(image).save(f"photos/{index}.png")
    Path("link").symlink_to("photos")
    Path("external").mkdir()
    Path("photos/linked").symlink_to("../external")
    shutil.copy(source, "other.npz")
    config = directory.read_config().apply_overrides({"data.source": str(tmp_path / "photos")})
    directory.write_metadata(config, directory.read_metadata())
    return tmp_path


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sample --run_dir=run --out=photos", "source itself"),
        ("sample --run_dir=run --out=link/samples/", "would change the source"),
        ("sample --run_dir=run --out=photos/linked", "would change the source"),
        ("sample --run_dir=run --out=photos/0.png", "would change the source"),
        ("sample --run_dir=run --out=photos/new.gif", "would change the source"),
        ("sample --run_dir=run --out=run/samples", "part of the run"),
        ("sample --run_dir=run --out=run/checkpoints/6.npz", "part of the run"),
        ("features --run_dir=run --images=other.npz --out=other.npz", "source itself"),
        ("features --run_dir=run --out=run/snapshots/6/generator.npz", "part of the run"),
        ("evaluate --run_dir=run --out=run/run.json", "part of the run"),
        ("evaluate --images=other.npz --reference=photos --out=photos/dataset.json", "would change the source"),
        ("probe --run_dir=run --out=run/run.json", "part of the run"),
        ("benchmark --out=run/run.json", "part of the run"),
        ("prepare --data.source=photos --preview=photos/1.png", "would change the source"),
        ("prepare --data.source=other.npz --out=./other.npz", "source itself"),
        ("report run --out=photos", "source itself"),
    ],
)
def test_command_refuses_to_modify_a_source_or_a_run(workspace, command, message, capsys):
    files = read_directory_files(workspace)
    assert run(command.split()) == 2
    assert message in capsys.readouterr().err
    assert read_directory_files(workspace) == files


@pytest.mark.parametrize(
    ("command", "file_name"),
    [
        ("sample --run_dir=run --seeds=0-3 --out=.", "3.png"),
        ("features --run_dir=run", "features.npz"),
        ("report run --out=.", "report.md"),
        ("report run --out=.", "report.csv"),
        ("report run --out=.", "report_1_steps.png"),
    ],
)
def test_command_replaces_only_its_own_unnamed_output(workspace, command, file_name, capsys):
    path = Path(file_name)
    if path.suffix == ".png":
        Image.new("L", (4, 4)).save(path)
    elif path.suffix == ".npz":
        np.savez(path, features=np.ones(3))
    else:
        path.write_bytes("Résumé".encode("cp1252"))
    files = read_directory_files(workspace)

    assert run(command.split()) == 2
    assert f"{file_name} exists" in capsys.readouterr().err
    assert read_directory_files(workspace) == files

    path.unlink()
    assert run(command.split()) == 0
    assert path.exists()
    assert run(command.split()) == 0


def test_sample_replaces_a_named_file_and_writes_into_a_run_inside_the_source(workspace):
    Path("grid.png").write_text("not written by ssgan")
    assert run(["sample", "--run_dir=run", "--seeds=0", "--out=grid.png"]) == 0
    assert Image.open("grid.png").size == (8, 8)

    Path("run").rename("photos/run")
    assert run(["sample", "--run_dir=photos/run", "--seeds=0"]) == 0
    assert Path("photos/run/grid.png").exists()


def test_report_names_a_path_with_an_unknown_user(capsys):
    assert run(["report", "~no_such_user"]) == 2
    assert "~no_such_user is not a run" in capsys.readouterr().err
