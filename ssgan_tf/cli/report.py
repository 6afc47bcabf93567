"""Make tables and plots from runs: ssgan report RUN_OR_SWEEP_DIR..."""

from collections.abc import Sequence

import ssgan_tf
from ssgan_tf.cli.flags import Flags


def run_command(flags: Flags, arguments: Sequence[str]) -> None:
    flags.define_flag("out", "report", "The directory for report.md, report.csv and the images.")
    flag_values = flags.parse_arguments(arguments, allow_positional=True)
    print(f"Wrote {ssgan_tf.report(flags.positional_arguments, flag_values.out)}")
