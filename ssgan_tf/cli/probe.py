"""Fit a linear classifier on each block of the discriminator, and on two controls."""

from collections.abc import Sequence

import ssgan_tf
from ssgan_tf.cli.flags import Flags, write_json
from ssgan_tf.runs.directory import RunDirectory
from ssgan_tf.runs.outputs import validate_output_file


def run_command(flags: Flags, arguments: Sequence[str]) -> None:
    flags.define_run_flags("latest", allow_all=True)
    flags.define_flag("data.source", None, "A labeled source; by default the run's own.")
    flags.define_key_flags("data.pixel_range")
    flags.define_flag("train_images", 50_000, "Fit on at most this many images.")
    flags.define_flag("out", None, "A .json file for the records.")
    flag_values = flags.parse_arguments(arguments)
    sources = [flag_values["data.source"].value, RunDirectory(flag_values.run_dir).read_config().data.source]
    output_path = validate_output_file(flag_values.out, [".json"], sources) if flag_values.out else None
    records = ssgan_tf.probe(
        flag_values.run_dir,
        flag_values["data.source"].value,
        snapshot=flag_values.snapshot,
        train_images=flag_values.train_images,
        pixel_range=flag_values["data.pixel_range"].value or "",
        extension=flag_values.extension,
    )
    write_json(output_path, records)
