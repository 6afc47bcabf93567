"""Write the discriminator's features of any images."""

from collections.abc import Sequence
from pathlib import Path

import ssgan_tf
from ssgan_tf.cli.flags import Flags, parse_numbers
from ssgan_tf.runs.outputs import validate_replaceable


def run_command(flags: Flags, arguments: Sequence[str]) -> None:
    flags.define_run_flags("latest")
    flags.define_flag("images", None, "Any source; by default the run's own.")
    flags.define_flag("blocks", None, "Also write the pooled outputs of these blocks: all, or indices such as 0,2.")
    flags.define_flag("out", "features.npz", "The .npz file.")
    flags.define_key_flags("data.pixel_range")
    flag_values = flags.parse_arguments(arguments)
    if not flag_values["out"].present:
        validate_replaceable(Path(flag_values.out), f"Pass --out={flag_values.out} to replace it.")
    blocks = flag_values.blocks or ()
    if blocks and blocks != "all":
        blocks = parse_numbers("blocks", blocks)
    trained = ssgan_tf.load(flag_values.run_dir, flag_values.snapshot, extension=flag_values.extension)
    trained.save_features(
        flag_values.out,
        flag_values.images or trained.config.data.source,
        blocks,
        pixel_range=flag_values["data.pixel_range"].value or "",
    )
    print(f"Wrote {flag_values.out} from {trained.description}.")
