"""Configs as TOML files: presets, users' files and the copy that a run stores."""

import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w

from ssgan_tf.config.schema import Config, Value, get_value_type, validate_value
from ssgan_tf.errors import UserError, format_suggestion
from ssgan_tf.io.filesystem import PathLike, expand_path

FORMAT_VERSION = 1
_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel contains configs/ as ssgan_tf/presets. importlib.resources cannot find that in an editable install.
PRESET_DIRECTORY = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "configs"


def load_config(name: PathLike = "quickstart", overrides: Mapping[str, Any] | None = None) -> Config:
    """Return the preset or TOML file `name`, with `overrides` such as `{"train.steps": 100}` applied."""
    values: dict[str, Value] = {}
    for _, layer in read_layers(find_config(name)):
        values |= layer
    return Config().apply_overrides(values | validate_overrides(overrides))


def list_preset_names() -> list[str]:
    return sorted(path.stem for path in PRESET_DIRECTORY.glob("*.toml"))


def find_config(name: PathLike, directory: Path = Path()) -> Path:
    """Return the file of a preset's name, or of a path relative to `directory`."""
    preset_names = list_preset_names()
    if str(name) in preset_names:
        return PRESET_DIRECTORY / f"{name}.toml"
    path = directory / expand_path(name)
    if path.is_file():
        return path
    if path.suffix or len(Path(name).parts) > 1:
        raise UserError(f"There is no config file {path}. Check the path, or name a preset.")
    suggestion = format_suggestion(str(name), preset_names)
    raise UserError(f"Unknown preset {name}.{suggestion} The presets are {', '.join(preset_names)}.")


def is_preset(path: Path) -> bool:
    return path.parent == PRESET_DIRECTORY


def read_toml(path: Path) -> dict[str, Any]:
    """Return the file's values under dotted keys."""
    try:
        return flatten_table(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{path} is not valid TOML: {error}. Strings need straight quotes ('single' ones around a Windows path), "
            "numbers a decimal point, and true and false lowercase."
        ) from None


def flatten_table(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in table.items():
        new_values = flatten_table(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
        if duplicate_keys := values.keys() & new_values.keys():
            raise UserError(f"{min(duplicate_keys)} is set twice: as a quoted dotted key and in a table.")
        values |= new_values
    return values


def read_layers(path: Path, _derived_paths: tuple[Path, ...] = ()) -> list[tuple[Path, dict[str, Value]]]:
    """Return the validated values of a file's bases and then of the file itself, lowest precedence first."""
    if path.resolve() in _derived_paths:
        raise UserError(f"{path} is its own base. Remove a `base` line.")
    values = read_toml(path)
    base = values.pop("base", None)
    version = values.pop("format_version", FORMAT_VERSION)
    try:
        if version != FORMAT_VERSION:
            raise UserError(
                f"it has format {version}, and this release reads format {FORMAT_VERSION}. Upgrade ssgan-tf."
            )
        values = {"name": path.stem} | validate_overrides(values)
        base_path = None if base is None else find_config(str(base), path.parent)
    except UserError as error:
        raise UserError(f"In {path}: {error}") from None
    base_layers = read_layers(base_path, (*_derived_paths, path.resolve())) if base_path else []
    return [*base_layers, (path, values)]


def validate_overrides(overrides: Mapping[str, Any] | None) -> dict[str, Value]:
    """Return flat, validated values. `overrides` may be nested, and may have a path in place of a string."""
    return {
        key: validate_value(key, os.fspath(value) if isinstance(value, os.PathLike) else value)
        for key, value in flatten_table(overrides or {}).items()
    }


def parse_value(key: str, text: str) -> Value:
    """Return the validated value of `key` from the text of a flag."""
    if get_value_type(key) in (int, float):
        for number_type in (int, float):
            with suppress(ValueError):
                return validate_value(key, number_type(text))
    return validate_value(key, text)


def format_toml(config: Config) -> str:
    document: dict[str, Any] = {"format_version": FORMAT_VERSION}
    for key, value in config.to_flat_dict().items():
        section_name, _, field_name = key.rpartition(".")
        table = document.setdefault(section_name, {}) if section_name else document
        table[field_name] = value
    return tomli_w.dumps(document)
