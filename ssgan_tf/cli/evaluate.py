"""Score the samples of a run, or one image set against another."""

from collections.abc import Sequence

import ssgan_tf
from ssgan_tf.cli.flags import Flags, write_json
from ssgan_tf.errors import UserError
from ssgan_tf.runs.directory import RunDirectory
from ssgan_tf.runs.outputs import validate_output_file


def run_command(flags: Flags, arguments: Sequence[str]) -> None:
    flags.define_run_flags("latest", allow_all=True)
    flags.define_flag("images", None, "A source to score instead of a run's samples.")
    flags.define_flag("reference", None, "The source to compare with; for a run, its own data by default.")
    flags.define_flag("out", None, "A .json file for the scores: of the last snapshot, if there are several.")
    flags.define_key_flags("eval.", "data.")
    flag_values = flags.parse_arguments(arguments)
    overrides = flags.get_overrides()
    reference = flag_values.reference or str(overrides.pop("data.source", ""))
    if flag_values.images and (not reference or flag_values["run_dir"].present):
        raise UserError("--images requires --reference, and excludes --run_dir.")
    if not flag_values.images and overrides.keys() & {"data.resolution", "data.channels"}:
        raise UserError("A run is scored at its own size: data.resolution and data.channels require --images.")
    source = flag_values.images or RunDirectory(flag_values.run_dir).read_config().data.source
    output_path = validate_output_file(flag_values.out, [".json"], [source, reference]) if flag_values.out else None
    if flag_values.images:
        record = ssgan_tf.compare(flag_values.images, reference, overrides)
    else:
        record = ssgan_tf.evaluate(
            flag_values.run_dir,
            overrides,
            snapshot=flag_values.snapshot,
            reference=reference,
            extension=flag_values.extension,
        )[-1]
    write_json(output_path, record)
