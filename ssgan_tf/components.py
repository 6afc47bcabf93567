"""Resolve the names in a config to an architecture, an adversarial loss, a pretext task and regularizers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from ssgan_tf.config.data_spec import DataSpec
from ssgan_tf.config.schema import CUSTOM_PREFIX, Config, parse_regularizers
from ssgan_tf.errors import UserError
from ssgan_tf.models.architectures import ARCHITECTURES
from ssgan_tf.models.building import Architecture, build_discriminator, build_generator
from ssgan_tf.models.discriminator import Discriminator
from ssgan_tf.models.layers import ComputeOptions
from ssgan_tf.objectives.adversarial import ADVERSARIAL_LOSSES, AdversarialLoss
from ssgan_tf.objectives.pretext import PRETEXT_TASKS, PretextTask
from ssgan_tf.objectives.regularizers import GRADIENT_PENALTY, Regularizer
from ssgan_tf.ops.latents import derive_latents
from ssgan_tf.runtime.extensions import Extension


class Components(NamedTuple):
    """The variants that a config selects. `regularizers` is keyed by measurement name."""

    architecture: Architecture
    adversarial_loss: AdversarialLoss
    pretext_task: PretextTask | None
    regularizers: dict[str, Regularizer]


class ModelDefinition(NamedTuple):
    """Everything that determines a run's networks and losses."""

    config: Config
    data_spec: DataSpec
    components: Components

    def build_generator(self, compute: ComputeOptions = ComputeOptions()) -> keras.Model:
        """Return a generator with the initial weights of `config.seed`."""
        return build_generator(self.components.architecture, self.config, self.data_spec, compute)

    def build_discriminator(self, compute: ComputeOptions = ComputeOptions()) -> Discriminator:
        """Return a discriminator with the initial weights of `config.seed`."""
        task = self.components.pretext_task
        head = (f"{task.name}_head", task.logit_count) if task else None
        return build_discriminator(self.components.architecture, self.config, self.data_spec, compute, head)

    def derive_latents(self, seeds: tf.Tensor) -> tf.Tensor:
        """Return the float32 [N, Z] latents of int64 [N] sampling seeds."""
        return derive_latents(seeds, self.config.model.latent_size, self.components.architecture.latent_distribution)


def resolve_components(
    config: Config, extensions: Sequence[Extension] = (), recorded_extensions: Sequence[Mapping[str, str]] = ()
) -> Components:
    """Look up each name of `config` in its built-in table, or for `custom:NAME` in `extensions`.

    `recorded_extensions` are those of a stored run's run.json, which only inform messages.
    """

    def look_up(key: str, name: str, table_name: str, built_in_table: Mapping[str, Any], expected_type: type) -> Any:
        if not name.startswith(CUSTOM_PREFIX):
            return built_in_table[name]
        entry_name = name.removeprefix(CUSTOM_PREFIX)
        tables = [getattr(extension.module, table_name, {}) for extension in extensions]
        entries = [table[entry_name] for table in tables if entry_name in table]
        entry_text = f'{table_name}["{entry_name}"]'
        if not entries:
            available_names = ", ".join(name for table in tables for name in table)
            recorded_names = ", ".join(record["name"] for record in recorded_extensions)
            raise UserError(
                f"{key}={name} needs a module that defines {entry_text}: pass --extension=FILE.py, or extension= "
                "in Python."
                + (f" The extensions passed define {available_names}." if available_names else "")
                + (f" The run was trained with {recorded_names}." if recorded_names else "")
            )
        if len(entries) > 1:
            raise UserError(f"{len(entries)} extensions define {entry_text}. Pass only one of them.")
        if not isinstance(entries[0], expected_type):
            raise UserError(f"{entry_text} must be an instance of ssgan_tf.{expected_type.__name__}, got {entries[0]}.")
        return entries[0]

    loss = config.loss
    regularizers = {"penalty": GRADIENT_PENALTY._replace(weight=loss.penalty)} if loss.penalty else {}
    for name, weight in parse_regularizers(loss.regularizers).items():
        regularizer = look_up("loss.regularizers", name, "REGULARIZERS", {}, Regularizer)
        measurement_name = f"penalty_{name.removeprefix(CUSTOM_PREFIX)}"
        regularizers[measurement_name] = regularizer if weight is None else regularizer._replace(weight=weight)
    task = look_up("loss.self_supervision", loss.self_supervision, "PRETEXT_TASKS", PRETEXT_TASKS, PretextTask)
    if task:
        task.validate_attributes()
    return Components(
        look_up("model.blocks", config.model.blocks, "ARCHITECTURES", ARCHITECTURES, Architecture),
        look_up("loss.adversarial", loss.adversarial, "ADVERSARIAL_LOSSES", ADVERSARIAL_LOSSES, AdversarialLoss),
        task,
        regularizers,
    )
