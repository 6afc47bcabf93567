"""The message at the end of training."""

import shlex
from pathlib import Path

import tensorflow as tf

from ssgan_tf.inference.trained_run import TrainedRun
from ssgan_tf.training.loop import Progress

# A multiple of the chance accuracy. A shorter run may not have learned the task yet.
_LOW_ACCURACY_THRESHOLD = 1.4
_MIN_STEPS_FOR_ACCURACY_WARNING = 200


def format_run_summary(trained: TrainedRun, export_paths: dict[str, Path], progress: Progress) -> str:
    """Return what was exported, any warnings about it, and the commands to inspect and to serve it."""
    run = trained.run
    lines = [
        f"Trained {progress.step:,} steps in {progress.train_seconds / 60:.1f} minutes, "
        f"and exported {trained.description}."
    ]
    if progress.step >= _MIN_STEPS_FOR_ACCURACY_WARNING and (warning := _detect_low_accuracy(trained)):
        lines.append(warning)
    if trained.config.has_generator:
        warning = trained.detect_collapse()
        if not warning and trained.step != progress.step:
            warning = TrainedRun(run, "latest", trained.definition).detect_collapse()
        if warning:
            lines.append(warning)
        lines.append(f"  Samples:     {run.samples_directory / f'{progress.step}.png'}")
    model_name, version_path = next(iter(export_paths.items()))
    lines.append(f"  TensorBoard: tensorboard --logdir {shlex.quote(str(run.tensorboard_directory))}")
    lines.append(
        f"  TF Serving:  tensorflow_model_server --rest_api_port=8501 --model_name={model_name} "
        f"--model_base_path={shlex.quote(str(version_path.parent.resolve()))}"
    )
    return "\n".join(lines)


def _detect_low_accuracy(trained: TrainedRun) -> str | None:
    task = trained.definition.components.pretext_task
    records = trained.run.train_log.read_records()
    if not task or not records:
        return None
    accuracy = records[-1].get(f"{task.name}_accuracy_held_out", records[-1].get(f"{task.name}_accuracy"))
    chance = 1 / task.select_class_logits(tf.zeros([1, task.logit_count])).shape[1]
    if accuracy is None or accuracy >= _LOW_ACCURACY_THRESHOLD * chance:
        return None
    return (
        f"The {task.name} accuracy stayed near chance ({accuracy:.2f}; chance is {chance:.2f}). "
        f"{task.low_accuracy_hint}: try --loss.self_supervision=none."
    )
