"""Every variable that training changes, under the names that a checkpoint stores."""

from typing import NamedTuple

import keras
import tensorflow as tf

from ssgan_tf.components import ModelDefinition
from ssgan_tf.models.layers import ComputeOptions
from ssgan_tf.models.variables import get_named_variables
from ssgan_tf.training.optimizer import Adam


class TrainedNetwork(NamedTuple):
    model: keras.Model
    optimizer: Adam


class TrainingState:
    """Construct it inside the strategy's scope. `snapshot_groups` are the variables that enter a snapshot."""

    def __init__(self, definition: ModelDefinition, compute: ComputeOptions = ComputeOptions()) -> None:
        config = definition.config
        self.snapshot_groups: dict[str, dict[str, tf.Variable]] = {}
        self._optimizer_groups: dict[str, dict[str, tf.Variable]] = {}

        def add_network(name: str, model: keras.Model) -> TrainedNetwork:
            weights = get_named_variables(model, trainable_only=True)
            optimizer = Adam(weights, config.train.beta1, config.train.beta2, use_loss_scale=compute.dtype == "float16")
            self.snapshot_groups[name] = get_named_variables(model)
            self._optimizer_groups[f"{name}_adam"] = optimizer.get_variables()
            return TrainedNetwork(model, optimizer)

        self.step = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.discriminator = add_network("discriminator", definition.build_discriminator(compute))
        self.generator = add_network("generator", definition.build_generator(compute)) if config.has_generator else None
        self.averaged_weights: dict[str, tf.Variable] = {}
        if self.generator and config.train.average_half_life:
            for name, weight in self.generator.optimizer.weights.items():
                self.averaged_weights[name] = tf.Variable(weight.read_value(), trainable=False)
            self.snapshot_groups["averaged_generator"] = self.averaged_weights

    def get_variables(self) -> dict[str, tf.Variable]:
        groups = self.snapshot_groups | self._optimizer_groups
        variables = {f"{group}/{name}": variable for group in groups for name, variable in groups[group].items()}
        return variables | {"step": self.step}
