import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssgan_tf import Config, UserError, load_config
from ssgan_tf.config import loader


def test_load_config_applies_overrides_over_the_file_over_its_base(tmp_path):
    (tmp_path / "user_file.toml").write_text('base = "cifar10_sngan"\nseed = 5\n[train]\nsteps = 7\nbatch_size = 8\n')
    config = load_config(tmp_path / "user_file.toml", {"train.steps": 9, "seed": 0})
    assert (config.name, config.seed, config.train.steps, config.train.batch_size) == ("user_file", 0, 9, 8)
    assert (config.model.blocks, config.data.source, config.loss.alpha) == ("sngan", "tfds:cifar10", 0.2)


@given(seed=st.integers(), name=st.text(st.characters(codec="utf-8")), learning_rate=st.floats(0, 1))
def test_format_toml_round_trips(tmp_path_factory, seed, name, learning_rate):
    config = Config().apply_overrides({"seed": seed, "name": name, "train.generator_rate": learning_rate})
    path = tmp_path_factory.getbasetemp() / "stored.toml"
    path.write_text(loader.format_toml(config), encoding="utf-8")
    assert load_config(path) == config


def test_load_config_accepts_a_bom_and_crlf(tmp_path):
    (tmp_path / "a.toml").write_bytes(b"\xef\xbb\xbf[train]\r\nsteps = 1e3\r\nmax_minutes = 2\r\n")
    assert load_config(tmp_path / "a.toml") == Config().apply_overrides(
        {"name": "a", "train.steps": 1000, "train.max_minutes": 2.0}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"[train]\nstpes = 1", "Did you mean train.steps"),
        (b"batch_size = 8", "Did you mean train.batch_size"),
        (b"[train]\nsteps = true", "an integer"),
        (b"[train]\nsteps = 1.5", "an integer"),
        (b"[loss]\nalpha = nan", "finite"),
        (b"[loss]\nalpha = 0,2", "line 2"),
        (b'base = "bad.toml"', "its own base"),
        (b"format_version = 99", "Upgrade"),
        ("seed = 1".encode("utf-16"), "UTF-8"),
        (b'[loss]\nregularizers = "r1"', "custom:NAME=WEIGHT"),
        (b'[model]\nblocks = "custom:"', "custom:NAME"),
        (b"[train]\nbatch_size = 2", "no image to use"),
        (b'[loss]\nself_supervision = "rotation_only"\npenalty = 1', "no generator"),
    ],
)
def test_load_config_names_the_error_in_an_invalid_file(tmp_path, text, message):
    (tmp_path / "bad.toml").write_bytes(text)
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "bad.toml")
