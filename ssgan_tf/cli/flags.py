"""absl flags, with every config key as a dotted flag."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from ssgan_tf.config.loader import list_preset_names, parse_value
from ssgan_tf.config.schema import FIELDS, Value, get_choices, get_value_type
from ssgan_tf.errors import UserError, format_suggestion
from ssgan_tf.io.filesystem import write_text

MAX_NUMBER_COUNT = 10_000_000
_DEFINE_FUNCTIONS: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    list: flags.DEFINE_multi_string,
}


class Flags:
    """One command's flags, separate from the global ones that TensorFlow and TFDS define."""

    def __init__(self, command_name: str, description: str) -> None:
        self.command_name = command_name
        self.description = description
        self.values = flags.FlagValues()
        self.values.set_gnu_getopt(True)
        self.config_keys: list[str] = []
        self.positional_arguments: list[str] = []

    def define_flag(self, name: str, default: Value | list[str] | None, help_text: str) -> None:
        define = _DEFINE_FUNCTIONS.get(type(default), flags.DEFINE_string)
        define(name, default, help_text, flag_values=self.values, module_name="Flags")

    def define_config_flags(self, default: str | None, *prefixes: str) -> None:
        self.define_flag("config", default, f"A TOML file, or a preset: {', '.join(list_preset_names())}.")
        self.define_key_flags(*prefixes)

    def define_key_flags(self, *prefixes: str) -> None:
        """Define a flag for each config key that starts with one of `prefixes`, or for every key."""
        for key, field in FIELDS.items():
            if key.startswith(prefixes or ""):
                choices = get_choices(key)
                help_text = field.metadata["help"] + (f" One of {', '.join(choices)}." if choices else "")
                define = _DEFINE_FUNCTIONS[bool] if get_value_type(key) is bool else flags.DEFINE_string
                define(
                    key, None, help_text, flag_values=self.values, module_name="Config keys, which override its file"
                )
                self.config_keys.append(key)

    def define_strategy_flags(self) -> None:
        self.define_flag(
            "strategy",
            "auto",
            "auto (every local GPU, else the CPU), single, mirrored or multi_worker (reads TF_CONFIG).",
        )
        self.define_flag("cpu_replicas", 0, "Split the CPU into this many logical devices.")

    def define_extension_flag(self) -> None:
        self.define_flag("extension", [], "A Python file that defines custom:NAME components")

    def define_run_flags(self, default_snapshot: str, allow_all: bool = False) -> None:
        selectors = "latest, all" if allow_all else "latest"
        self.define_flag("run_dir", "runs/quickstart", "The run directory.")
        self.define_flag("snapshot", default_snapshot, f"best (the latest if none is ranked), {selectors} or a step.")
        self.define_extension_flag()

    def parse_arguments(self, arguments: Sequence[str], allow_positional: bool = False) -> Any:
        """Return the flag values, or print the help and exit."""
        if {"--help", "-h", "--helpfull"} & set(arguments):
            print(f"usage: ssgan {self.command_name} [flags]\n\n{self.description}")
            print(self.values.get_help(include_special_flags=False))
            raise SystemExit(0)
        try:
            self.positional_arguments = self.values([self.command_name, *arguments])[1:]
        except flags.UnrecognizedFlagError as error:
            raise UserError(
                f"Unknown flag --{error.flagname}.{format_suggestion(error.flagname, self.values)} "
                f"`ssgan {self.command_name} --help` lists the flags."
            ) from None
        except flags.Error as error:
            raise UserError(f"{error}. See `ssgan {self.command_name} --help`.") from None
        if self.positional_arguments and not allow_positional:
            raise UserError(
                f"Unexpected argument {self.positional_arguments[0]!r}. Flags are written --name=value, with "
                "quotes around a value that has spaces."
            )
        return self.values

    def get_overrides(self) -> dict[str, Value]:
        """Return the validated values of the config keys that were passed."""
        values = {key: self.values[key].value for key in self.config_keys if self.values[key].present}
        return {
            key: value if isinstance(value, bool) else parse_value(key, str(value)) for key, value in values.items()
        }


def parse_numbers(flag_name: str, text: str) -> list[int]:
    """Parse integers and inclusive ranges, such as `0-63,100,-5`."""
    numbers: list[int] = []
    for entry in text.split(","):
        match = re.fullmatch(r"\s*(-?\d{1,20})(?:\s*-\s*(-?\d{1,20}))?\s*", entry)
        entry_range = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not entry_range:
            raise UserError(f"--{flag_name} takes integers and ascending ranges such as 0-63,100, got {entry!r}.")
        if len(numbers) + entry_range.stop - entry_range.start > MAX_NUMBER_COUNT:
            raise UserError(f"--{flag_name} takes at most {MAX_NUMBER_COUNT:,} numbers.")
        numbers += entry_range
    return numbers


def write_json(output_path: Path | None, result: Any) -> None:
    if output_path:
        write_text(output_path, json.dumps(result, indent=2) + "\n")
