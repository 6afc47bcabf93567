"""The paper's Figure 3: one classifier learns one-vs-all tasks in sequence, with and without the rotation loss."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from ssgan_tf.components import ModelDefinition, resolve_components
from ssgan_tf.config.data_spec import apply_data_spec
from ssgan_tf.config.schema import Config
from ssgan_tf.data.configured_source import open_configured_source, read_data_spec
from ssgan_tf.data.holdout import LabeledSplits, select_labeled_splits
from ssgan_tf.errors import UserError
from ssgan_tf.io.filesystem import TEMPORARY_PREFIX, PathLike, write_text
from ssgan_tf.io.plots import Curve, plot_lines
from ssgan_tf.models.variables import get_named_variables
from ssgan_tf.objectives.adversarial import ADVERSARIAL_LOSSES
from ssgan_tf.objectives.pretext import PretextOutput
from ssgan_tf.ops.pixels import normalize_pixels
from ssgan_tf.runs.outputs import validate_output_directory
from ssgan_tf.runtime.extensions import ExtensionArgument, load_extensions
from ssgan_tf.runtime.seeding import create_rng
from ssgan_tf.training.devices import configure_devices
from ssgan_tf.training.optimizer import Adam

# The label of each value of loss.self_supervision that is compared.
VARIANTS = {"none": "without the rotation loss", "rotation": "with the rotation loss"}
_MAX_TASK_COUNT = 10
_MEASUREMENTS_PER_TASK = 5
_HELD_OUT_IMAGE_COUNT = 512
logger = logging.getLogger(__name__)


def forgetting(
    config: Config,
    run_dir: PathLike = "runs/forgetting",
    *,
    seeds: Sequence[int] = (0,),
    steps_per_task: int = 1000,
    cycles: int = 2,
    extension: ExtensionArgument = None,
) -> dict[str, list[float]]:
    """Write forgetting.png, and return each variant's mean accuracy in each cycle. Stored curves are reused.

    Args:
        config: Its discriminator and optimizer are the classifier's. The tasks are the first ten classes of its source.
        run_dir: The directory for the curves and the plot.
        seeds: The training seeds.
        steps_per_task: The number of updates on each task.
        cycles: The number of passes through the tasks.
        extension: The modules, or Python files, that define a `custom:` network.
    """
    for name, value in (("steps_per_task", steps_per_task), ("cycles", cycles)):
        if value < 1:
            raise UserError(f"{name} must be at least 1, got {value}.")
    if config.train.batch_size % 2:
        raise UserError(f"train.batch_size must be even for balanced batches, got {config.train.batch_size}.")
    extensions = load_extensions(extension)
    data = open_configured_source(config)
    logger.info(data.format_summary(skipped_limit=20))
    splits = select_labeled_splits(data)
    classes = np.intersect1d(splits.train.known_labels, splits.test.known_labels)[:_MAX_TASK_COUNT].tolist()
    if len(classes) < 2:
        raise UserError(f"{data.source} needs two classes that have both training and held-out images.")
    config = config.apply_overrides({"model.conditional": False})
    data_spec = read_data_spec(config, data)
    settings = apply_data_spec(config, data_spec).get_immutable_settings()
    del settings["seed"]
    settings |= {"data": data.compute_content_digest(), "steps_per_task": steps_per_task, "cycles": cycles}
    directory = validate_output_directory(run_dir, [], [data.source])
    _initialize_output_directory(directory, settings)

    curves: dict[str, list[Curve]] = {label: [] for label in VARIANTS.values()}
    for seed in seeds:
        for variant, label in VARIANTS.items():
            path = directory / f"{variant}_seed{seed}.json"
            if not path.exists():
                variant_config = config.apply_overrides({"seed": seed, "loss.self_supervision": variant})
                definition = ModelDefinition(variant_config, data_spec, resolve_components(variant_config, extensions))
                write_text(
                    path, json.dumps(_train_sequential_tasks(definition, splits, classes * cycles, steps_per_task))
                )
            curve = json.loads(path.read_text())
            curves[label].append((curve["step"], curve["accuracy"]))
    plot_path = directory / "forgetting.png"
    task_boundaries = range(0, (len(classes) * cycles + 1) * steps_per_task, steps_per_task)
    x_label = "step (the task changes at each gray line)"
    plot_lines(plot_path, curves, x_label, "held-out accuracy on the current task", x_marks=task_boundaries)
    means = {label: _summarize_cycles(label, curves[label], cycles, len(classes)) for label in curves}
    logger.info("Plot: %s", plot_path)
    return means


def sample_balanced_batch(
    labels: np.ndarray, class_index: int, batch_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return indices that alternate between the class and the others, so that any suffix is balanced too."""
    positives = rng.choice(np.flatnonzero(labels == class_index), batch_size // 2)
    negatives = rng.choice(np.flatnonzero(labels != class_index), batch_size // 2)
    return np.stack([positives, negatives], axis=1).ravel()


def _train_sequential_tasks(
    definition: ModelDefinition, splits: LabeledSplits, class_indices: Sequence[int], steps_per_task: int
) -> dict[str, list[float]]:
    """Return the held-out accuracy on the current task, from the start of each task to its end."""
    config = definition.config
    task = definition.components.pretext_task
    devices = configure_devices(config, "single")
    network = definition.build_discriminator(devices.compute)
    weights = get_named_variables(network, trainable_only=True)
    optimizer = Adam(weights, config.train.beta1, config.train.beta2, devices.compute.dtype == "float16")
    compute_logistic_loss = ADVERSARIAL_LOSSES["non_saturating"].compute_discriminator_loss

    @tf.function(autograph=False, jit_compile=devices.use_xla)
    def update_weights(batch: tf.Tensor) -> None:
        images = normalize_pixels(batch)
        if task:
            views, targets = task.create_views(images[-config.pretext_image_count :], None)
            images = tf.concat([images, views], 0)
        with tf.GradientTape() as tape:
            output = network(images, training=True)
            scores = output.score[: batch.shape[0]]
            loss = tf.reduce_mean(compute_logistic_loss(scores[::2], scores[1::2])) / 2
            if task:
                pretext = PretextOutput(output.pretext_logits[-targets.shape[0] :], targets)
                loss += config.loss.beta * tf.reduce_mean(task.compute_discriminator_loss(pretext, None))
            loss = optimizer.scale_loss(loss)
        optimizer.apply_gradients(optimizer.compute_gradients(tape, loss), tf.constant(config.train.discriminator_rate))

    @tf.function(autograph=False)
    def check_predictions(batch: tf.Tensor) -> tf.Tensor:
        scores = network(batch).score
        return tf.concat([scores[::2] > 0, scores[1::2] <= 0], 0)

    rng = create_rng(config.seed, "forgetting")
    train_labels = splits.train.known_labels
    measured_steps = set(np.linspace(0, steps_per_task, _MEASUREMENTS_PER_TASK + 1).round())
    curve: dict[str, list[float]] = {"step": [], "task": [], "accuracy": []}
    description = f"seed {config.seed}, {VARIANTS[config.loss.self_supervision]}"
    for task_index, class_index in enumerate(tqdm(class_indices, description, disable=None, leave=False)):
        test_rng = create_rng(0, "held out", class_index)
        held_out = splits.test.subset(
            sample_balanced_batch(splits.test.known_labels, class_index, _HELD_OUT_IMAGE_COUNT, test_rng)
        )
        for step in range(steps_per_task + 1):
            if step:
                update_weights(
                    splits.train.take(sample_balanced_batch(train_labels, class_index, config.train.batch_size, rng))
                )
            if step in measured_steps:
                curve["step"].append(task_index * steps_per_task + step)
                curve["task"].append(class_index)
                curve["accuracy"].append(
                    float(np.mean([check_predictions(batch) for batch in held_out.iterate_batches(64)]))
                )
    return curve


def _initialize_output_directory(directory: Path, settings: dict[str, Any]) -> None:
    """Record `settings` in `directory`, which must be empty or hold curves with the same settings."""
    settings_path = directory / "forgetting.json"
    if settings_path.exists():
        stored = Config().to_flat_dict() | json.loads(settings_path.read_text())  # A newer key has its default.
        if differences := [
            f"{key}: {stored.get(key)} -> {value}" for key, value in settings.items() if stored.get(key) != value
        ]:
            raise UserError(
                f"{directory} holds curves with other settings ({'; '.join(differences)}). Choose a new --run_dir."
            )
    elif any(not path.name.startswith(TEMPORARY_PREFIX) for path in directory.iterdir()):
        raise UserError(f"{directory} is not empty. Choose another --run_dir.")
    write_text(settings_path, json.dumps(settings, indent=2))


def _summarize_cycles(label: str, curves: list[Curve], cycle_count: int, task_count: int) -> list[float]:
    """Log and return the mean accuracy in each cycle. A task's first point precedes its training, and is excluded."""
    points = np.reshape([accuracies for _, accuracies in curves], (len(curves), cycle_count, task_count, -1))
    accuracies = points[..., 1:].mean((2, 3))
    cells = [
        f"cycle {cycle} {values.mean():.3f} ({values.min():.3f} to {values.max():.3f})"
        for cycle, values in enumerate(accuracies.T, 1)
    ]
    logger.info("%s: %s", label, ", ".join(cells))
    return accuracies.mean(0).tolist()
