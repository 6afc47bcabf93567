"""Write a new version of the SavedModels for TF Serving."""

from collections.abc import Sequence

import ssgan_tf
from ssgan_tf.cli.flags import Flags


def run_command(flags: Flags, arguments: Sequence[str]) -> None:
    flags.define_run_flags("best")
    flag_values = flags.parse_arguments(arguments)
    trained = ssgan_tf.load(flag_values.run_dir, flag_values.snapshot, extension=flag_values.extension)
    print(f"Exported {trained.description}:", *trained.export().values(), sep="\n  ")
