"""Write images from a run: a grid, a directory, an .npz or an interpolation GIF."""

import re
from collections.abc import Sequence

import ssgan_tf
from ssgan_tf.cli.flags import Flags, parse_numbers


def _parse_labels(text: str) -> list[int] | list[str]:
    """Return indices if `text` has only numbers and ranges, and otherwise comma-separated class names."""
    if re.fullmatch(r"[\d\s,-]+", text):
        return parse_numbers("label", text)
    return [name.strip() for name in text.split(",")]


def run_command(flags: Flags, arguments: Sequence[str]) -> None:
    flags.define_run_flags("best")
    flags.define_flag(
        "seeds", None, "Numbers and ranges, such as 0-63,100. By default 0-63, or 0-7 with --interpolate."
    )
    flags.define_flag(
        "label", None, "A class index or name, or one for each seed. By default the seed modulo the class count."
    )
    flags.define_flag(
        "out",
        None,
        "A .png or .jpg grid, an .npz, a directory or a .gif. By default grid.png or interpolation.gif in the run.",
    )
    flags.define_flag("interpolate", False, "Write a GIF that goes from each seed's image to the next.")
    flags.define_flag("frames", 16, "Frames from one seed to the next.")
    flag_values = flags.parse_arguments(arguments)
    is_animation = flag_values.interpolate or (flag_values.out or "").lower().endswith(".gif")
    seeds = parse_numbers("seeds", flag_values.seeds or ("0-7" if is_animation else "0-63"))
    labels = _parse_labels(flag_values.label) if flag_values.label else None
    trained = ssgan_tf.load(flag_values.run_dir, flag_values.snapshot, extension=flag_values.extension)
    output_path = flag_values.out or trained.run.path / ("interpolation.gif" if is_animation else "grid.png")
    if is_animation:
        trained.save_interpolation(output_path, seeds, labels, flag_values.frames)
    else:
        trained.save_samples(output_path, seeds, labels)
    print(f"Wrote {output_path} from {trained.description}.")
