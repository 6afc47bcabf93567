"""Train or resume a run, then export it."""

from collections.abc import Sequence

from ssgan_tf.cli.flags import Flags, parse_numbers
from ssgan_tf.runs.resume import locate_parent_snapshot, resolve_request, validate_resume_config
from ssgan_tf.runtime.startup import start_tensorflow
from ssgan_tf.training.rendezvous import read_cluster_task


def run_command(flags: Flags, arguments: Sequence[str]) -> None:
    flags.define_config_flags(None)
    flags.define_flag(
        "run_dir", None, "By default runs/<config name>, with the source's name if --data.source is flag_values."
    )
    flags.define_strategy_flags()
    flags.define_extension_flag()
    flags.define_flag(
        "init_from",
        None,
        "Start from the weights of this run that fit, and from its config unless --config is flag_values.",
    )
    flags.define_flag("snapshot", None, "The snapshot of --init_from: latest (the default), best or a step.")
    flags.define_flag("dry_run", False, "Print the resolved config and the parameter counts, and stop.")
    flags.define_flag("profile_steps", None, "Write a TensorBoard profile of these steps, such as 10-15.")
    flag_values = flags.parse_arguments(arguments)
    task = read_cluster_task(flag_values.strategy)
    parent = locate_parent_snapshot(flag_values.init_from, flag_values.snapshot) if task.worker_index == 0 else None
    request = resolve_request(flag_values.config, flags.get_overrides(), flag_values.run_dir, parent)
    profiled_steps = parse_numbers("profile_steps", flag_values.profile_steps or "0")
    if not flag_values.dry_run and len(task.addresses) == 1 and request.run.has_progress():
        validate_resume_config(request.run, request.config)  # Fails before TensorFlow is imported.
    start_tensorflow()
    from ssgan_tf.workflows.dry_run import format_dry_run
    from ssgan_tf.workflows.train import train_request

    if flag_values.dry_run:
        print(format_dry_run(request.config, flag_values.strategy, flag_values.cpu_replicas, flag_values.extension))
    else:
        profile_steps = range(min(profiled_steps), max(profiled_steps) + 1)
        train_request(
            request, parent, flag_values.strategy, flag_values.cpu_replicas, profile_steps, flag_values.extension
        )
