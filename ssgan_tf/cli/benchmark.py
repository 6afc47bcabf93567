"""Measure a config's step time, throughput and memory on this hardware."""

from collections.abc import Sequence

import ssgan_tf
from ssgan_tf.cli.flags import Flags, write_json
from ssgan_tf.runs.outputs import validate_output_file


def run_command(flags: Flags, arguments: Sequence[str]) -> None:
    flags.define_config_flags("quickstart")
    flags.define_strategy_flags()
    flags.define_extension_flag()
    flags.define_flag("seconds", 10.0, "How long to measure; at least three steps are timed.")
    flags.define_flag("out", None, "A .json file for the figures.")
    flag_values = flags.parse_arguments(arguments)
    config = ssgan_tf.load_config(flag_values.config, flags.get_overrides())
    output_path = validate_output_file(flag_values.out, [".json"], [config.data.source]) if flag_values.out else None
    result = ssgan_tf.benchmark(
        config,
        strategy=flag_values.strategy,
        cpu_replicas=flag_values.cpu_replicas,
        seconds=flag_values.seconds,
        extension=flag_values.extension,
    )
    write_json(output_path, result)
