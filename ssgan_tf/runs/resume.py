"""Resolve a training request against the config that its run directory may already store."""

import re
from pathlib import Path
from typing import NamedTuple

from ssgan_tf.config.data_spec import apply_data_spec, resolve_data_spec
from ssgan_tf.config.loader import find_config, is_preset, read_layers
from ssgan_tf.config.schema import FIELDS, Config, Value
from ssgan_tf.errors import UserError
from ssgan_tf.io.filesystem import PathLike, expand_path
from ssgan_tf.runs.directory import RunDirectory


class Request(NamedTuple):
    """A config to train in `run`.

    `user_values` are the keys that the user's flags and files set, as opposed to presets and defaults.
    `origin` is stored in run.json: the preset that the config is based on, and the keys that the user's files set.
    """

    config: Config
    run: RunDirectory
    user_values: dict[str, Value]
    origin: dict[str, list[str]]


class ParentSnapshot(NamedTuple):
    """The snapshot that initializes a new run. If `selector` is None, it is the latest."""

    run: RunDirectory
    selector: str | int | None


def locate_parent_snapshot(init_from: PathLike | None, selector: str | int | None) -> ParentSnapshot | None:
    """Accept the path of a run, or that of one of its snapshots, `RUN/snapshots/STEP`."""
    if init_from is None:
        if selector is not None:
            raise UserError(f"--snapshot={selector} selects a snapshot of --init_from, which is not set.")
        return None
    path = expand_path(init_from)
    if path.parent.name != "snapshots" or RunDirectory(path).exists():
        return ParentSnapshot(RunDirectory(path), selector)
    if selector is not None and str(selector) != path.name:
        raise UserError(f"--init_from names the snapshot {path.name}, but --snapshot is {selector}. Pass only one.")
    return ParentSnapshot(RunDirectory(path.parents[1]), path.name)


def get_default_run_path(config_name: str, source: str | None = None) -> Path:
    if source is not None:
        stem = re.sub(
            r"(\.tar)?\.(zip|tar|tgz|gz|bz2|xz|npz|npy)$", "", Path(source).absolute().name, flags=re.IGNORECASE
        )
        config_name += "_" + re.sub(r"[^\w.-]+", "_", stem)
    return Path("runs", config_name)


def resolve_request(
    config_name: PathLike | None,
    flag_values: dict[str, Value],
    run_dir: PathLike | None,
    parent: ParentSnapshot | None = None,
    *,
    assume_same_preset: bool = False,
) -> Request:
    """Merge the flags with a config file or preset, the parent's config or the run's stored config.

    A run resumes with its stored values for the keys that its preset supplied, so a preset may change between
    releases. With `assume_same_preset`, that also holds for a run that does not record its preset.
    """
    is_resume = run_dir is not None and RunDirectory(run_dir).has_progress()
    values: dict[str, Value] = {}
    layers = []
    if parent and not config_name and not is_resume:
        values = _inherit_values(parent.run.read_config(), has_new_source="data.source" in flag_values)
    else:
        layers = read_layers(find_config(config_name or "quickstart"))
    file_values: dict[str, Value] = {}
    for path, layer in layers:
        values |= layer
        if not is_preset(path):
            file_values |= layer
    values |= flag_values
    user_values = file_values | flag_values
    origin = {
        "presets": [path.stem for path, _ in layers if is_preset(path)][-1:],
        "file_keys": sorted(file_values.keys() - flag_values.keys()),
    }
    source = flag_values.get("data.source")
    run = RunDirectory(run_dir or get_default_run_path(str(values["name"]), None if source is None else str(source)))
    if not run.exists() or (not run.has_progress() and (config_name or source or parent)):
        return Request(Config().apply_overrides(values), run, user_values, origin)

    stored_origin = run.read_metadata().get("origin", {})
    if not config_name:
        return Request(run.read_config().apply_overrides(flag_values), run, user_values, stored_origin)
    if assume_same_preset and origin["presets"] and not stored_origin.get("presets"):
        stored_origin = origin
    if stored_origin.get("presets") != origin["presets"]:
        return Request(Config().apply_overrides(values), run, user_values, origin)
    # A key that was deleted from the user's file reverts to the value of the preset, or to its default.
    reverted_values = {key: values.get(key, FIELDS[key].default) for key in stored_origin["file_keys"]}
    return Request(run.read_config().apply_overrides(reverted_values | user_values), run, user_values, origin)  # type: ignore[arg-type]


def _inherit_values(parent_config: Config, has_new_source: bool) -> dict[str, Value]:
    """Return the parent's config, without the values that describe the parent's data."""
    values = parent_config.to_flat_dict()
    if has_new_source:
        values |= {"data.channels": 0, "data.pixel_range": ""}
    return values | {"model.classes": 0}


def validate_resume_config(run: RunDirectory, config: Config) -> Config:
    """Return `config` with the stored values for its data-derived keys, or raise if an immutable key differs."""
    stored_config = run.read_config()
    stored_values = stored_config.to_flat_dict()
    config = apply_data_spec(config, resolve_data_spec(stored_config))
    differences = [
        f"\n  {key}: {stored_values[key]} -> {value}"
        for key, value in config.get_immutable_settings().items()
        if value != stored_values[key]
    ]
    if differences:
        raise UserError(
            f"{run.path} was trained with other settings:{''.join(differences)}\nRestore them to resume. To continue "
            f"from its weights with the new ones, pass a new --run_dir and --init_from={run.path}."
        )
    return config
