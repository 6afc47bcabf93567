"""Read a source, report what was used, converted and skipped, and write a preview."""

from collections.abc import Sequence

import ssgan_tf
from ssgan_tf.cli.flags import Flags


def run_command(flags: Flags, arguments: Sequence[str]) -> None:
    flags.define_config_flags(None, "data.")
    flags.define_flag("out", None, "Also write the prepared images, with their names and labels, to this .npz.")
    flags.define_flag("preview", None, "The preview grid, a .png; by default it is written into the cache.")
    flag_values = flags.parse_arguments(arguments)
    config = ssgan_tf.load_config(flag_values.config or "quickstart", flags.get_overrides())
    ssgan_tf.prepare(config, flag_values.out, flag_values.preview)
