"""Sweep files: a base config, settings shared by all trials, a grid and seeds."""

import itertools
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ssgan_tf.config.loader import (
    PRESET_DIRECTORY,
    find_config,
    flatten_table,
    load_config,
    read_toml,
    validate_overrides,
)
from ssgan_tf.config.schema import FIELDS, Config, Value
from ssgan_tf.errors import UserError
from ssgan_tf.io.filesystem import expand_path

MAX_TRIAL_COUNT = 10_000
SWEEP_DIRECTORY = PRESET_DIRECTORY / "sweeps"


class Trial(NamedTuple):
    """One run of a sweep. `config` is `settings` applied to `base_path`; `axis_labels` is its position in the grid."""

    directory_name: str
    axis_labels: dict[str, Value]
    base_path: Path
    settings: dict[str, Value]
    config: Config


class _AxisEntry(NamedTuple):
    label: Value
    settings: dict[str, Value]


def list_shipped_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SWEEP_DIRECTORY.glob("*.toml"))}


def find_sweep(name: str) -> Path:
    """Return the file of a shipped sweep's name, or of a path."""
    shipped_paths = list_shipped_sweeps()
    path = shipped_paths.get(name, expand_path(name))
    if not path.is_file():
        raise UserError(f"There is no sweep file {path}. The shipped sweeps are {', '.join(shipped_paths)}.")
    return path


def read_sweep(path: Path, overrides: Mapping[str, Any] | None = None) -> list[Trial]:
    """Return the validated trials, ordered by seed first, so that a partial sweep covers the whole grid."""
    values = read_toml(path)
    try:
        return _expand_grid(path, values, validate_overrides(overrides))
    except UserError as error:
        raise UserError(f"In {path}: {error}") from None


def _expand_grid(path: Path, values: dict[str, Any], overrides: dict[str, Value]) -> list[Trial]:
    base_path = find_config(str(values.pop("base", "quickstart")), path.parent)
    seed_lists: dict[str, Any] = {key: values.pop(key) for key in ("seeds", "seed", "grid.seed") if key in values}
    if "seed" in overrides:
        seed_lists["--seed"] = overrides.pop("seed")
    if len(seed_lists) > 1:
        raise UserError(f"{' and '.join(seed_lists)} each set the seed. Keep only `seeds`.")
    seeds = next(iter(seed_lists.values())) if seed_lists else load_config(base_path).seed
    axes = {"seed": _parse_axis("seed", seeds if isinstance(seeds, list) else [seeds])}
    for key in [key for key in values if key.startswith("grid.")]:
        axis = key.removeprefix("grid.")
        axes[axis] = _parse_axis(axis, values.pop(key))
    shared_settings = validate_overrides(values)
    _validate_keys_are_set_once(axes, shared_settings, overrides)
    if (trial_count := math.prod(map(len, axes.values()))) > MAX_TRIAL_COUNT:
        raise UserError(f"a sweep has at most {MAX_TRIAL_COUNT:,} runs, got {trial_count:,}.")

    trials: dict[str, Trial] = {}
    for entries in itertools.product(*axes.values()):
        axis_labels = {axis: entry.label for axis, entry in zip(axes, entries, strict=True)}
        name = ",".join(f"{axis}={label}" for axis, label in axis_labels.items() if axis != "seed") or path.stem
        directory_name = re.sub(r"[^\w.,=+-]+", "_", f"{name},seed={axis_labels['seed']}")
        if directory_name in trials:
            raise UserError(f"the run {directory_name} occurs twice. Make the seeds and grid entries distinct.")
        settings = shared_settings | overrides | {"name": name}
        for entry in entries:
            settings |= entry.settings
        config = load_config(base_path, settings)
        trials[directory_name] = Trial(directory_name, axis_labels, base_path, settings, config)
    return list(trials.values())


def _parse_axis(axis: str, values: Any) -> list[_AxisEntry]:
    """Parse a list whose items are values of the config key `axis`, or tables with a `name` and any keys."""
    if not isinstance(values, list) or not values:
        raise UserError(f"{axis} must be a list with at least one entry.")
    entries = []
    for value in values:
        if not isinstance(value, Mapping):
            entries.append(_AxisEntry(value, validate_overrides({axis: value})))
        elif "name" not in value:
            raise UserError(f"each table of grid.{axis} needs a name.")
        else:
            settings = flatten_table(value)
            entries.append(_AxisEntry(str(settings.pop("name")), validate_overrides(settings)))
    return entries


def _validate_keys_are_set_once(
    axes: dict[str, list[_AxisEntry]], shared_settings: dict[str, Value], overrides: dict[str, Value]
) -> None:
    """Reject a value that no trial would get. A shared setting may be the default that named tables replace."""
    if "name" in shared_settings | overrides:
        raise UserError("a sweep names its runs from the grid, so `name` cannot be set. Remove it.")
    axis_by_key: dict[str, str] = {}
    for axis, entries in axes.items():
        if axis in FIELDS and axis in shared_settings:
            raise UserError(f"{axis} is set both for all runs and in the grid. Remove one of them.")
        for key in sorted({key for entry in entries for key in entry.settings}):
            if key in overrides:
                raise UserError(f"the sweep varies {key}, so a flag cannot set it.")
            if key in axis_by_key:
                raise UserError(f"the axes {axis_by_key[key]} and {axis} both set {key}. Set it in one axis only.")
            axis_by_key[key] = axis
