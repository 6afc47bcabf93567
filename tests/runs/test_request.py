import pytest
from helpers import make_tiny_flags, read_directory_files

from ssgan_tf import UserError
from ssgan_tf.cli.main import run
from ssgan_tf.config import loader
from ssgan_tf.runs.resume import resolve_request, validate_resume_config


def test_default_run_directory_names_the_config_and_the_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert str(resolve_request(None, {}, None).run.path) == "runs/quickstart"
    assert (
        str(resolve_request("photos64", {"data.source": "/x/my cats.tar.gz"}, None).run.path) == "runs/photos64_my_cats"
    )


def test_resume_refuses_changed_settings_with_the_difference_and_writes_nothing(run_copy, source, capsys):
    before = read_directory_files(run_copy)
    assert run(["train", *make_tiny_flags(source, run_copy, {"model.self_modulation": True, "loss.alpha": 0.5})]) == 2
    assert "loss.alpha: 0.2 -> 0.5" in capsys.readouterr().err
    assert run(["train", f"--run_dir={run_copy}", "--config=cifar10_paper"]) == 2
    assert "model.blocks: sngan -> paper" in capsys.readouterr().err
    assert read_directory_files(run_copy) == before


def test_resume_ignores_a_changed_preset_but_refuses_a_changed_file(run_copy, tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "PRESET_DIRECTORY", tmp_path / "presets")
    loader.PRESET_DIRECTORY.mkdir()
    preset = loader.PRESET_DIRECTORY / "quickstart.toml"
    user_file = tmp_path / "user_file.toml"
    preset.write_text("")
    user_file.write_text('base = "quickstart"\nmodel.latent_size = 6')
    stored = resolve_request(None, {}, run_copy).run
    stored.write_metadata(
        stored.read_config(),
        stored.read_metadata() | {"origin": resolve_request(str(user_file), {}, tmp_path / "new").origin},
    )

    preset.write_text("loss.alpha = 0.9")
    assert validate_resume_config(stored, resolve_request(str(user_file), {}, run_copy).config).loss.alpha == 0.2

    user_file.write_text('base = "quickstart"')
    with pytest.raises(UserError, match="latent_size: 6 -> 128"):
        validate_resume_config(stored, resolve_request(str(user_file), {}, run_copy).config)
