"""Train a grid of settings by seeds, resuming where it stopped."""

from collections.abc import Sequence

import ssgan_tf
from ssgan_tf.cli.flags import Flags
from ssgan_tf.config.sweeps import list_shipped_sweeps
from ssgan_tf.errors import UserError


def run_command(flags: Flags, arguments: Sequence[str]) -> None:
    flags.define_flag("sweep", None, f"A TOML file, or a shipped sweep: {', '.join(list_shipped_sweeps())}.")
    flags.define_flag("run_dir", None, "The directory of the runs; runs/<sweep name> by default.")
    flags.define_strategy_flags()
    flags.define_extension_flag()
    flags.define_key_flags()
    flag_values = flags.parse_arguments(arguments)
    if not flag_values.sweep:
        raise UserError("Name a sweep with --sweep=FILE.")
    ssgan_tf.sweep(
        flag_values.sweep,
        flag_values.run_dir,
        flags.get_overrides(),
        strategy=flag_values.strategy,
        cpu_replicas=flag_values.cpu_replicas,
        extension=flag_values.extension,
    )
