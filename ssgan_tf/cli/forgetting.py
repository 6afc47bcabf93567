"""Learn ten one-vs-all tasks in sequence, with and without the rotation loss (the paper's Figure 3)."""

from collections.abc import Sequence

import ssgan_tf
from ssgan_tf.cli.flags import Flags, parse_numbers


def run_command(flags: Flags, arguments: Sequence[str]) -> None:
    flags.define_config_flags(
        "forgetting",
        "data.",
        "model.",
        "loss.beta",
        "loss.rotated_share",
        "train.batch_size",
        "train.discriminator_rate",
        "train.beta",
        "train.precision",
    )
    flags.define_flag("run_dir", "runs/forgetting", "The directory for the curves and the plot.")
    flags.define_flag("seeds", "0", "Training seeds, such as 0-2.")
    flags.define_flag("steps_per_task", 1000, "Updates on each task.")
    flags.define_flag("cycles", 2, "Passes through the tasks.")
    flags.define_extension_flag()
    flag_values = flags.parse_arguments(arguments)
    config = ssgan_tf.load_config(flag_values.config, flags.get_overrides())
    seeds = parse_numbers("seeds", flag_values.seeds)
    ssgan_tf.forgetting(
        config,
        flag_values.run_dir,
        seeds=seeds,
        steps_per_task=flag_values.steps_per_task,
        cycles=flag_values.cycles,
        extension=flag_values.extension,
    )
