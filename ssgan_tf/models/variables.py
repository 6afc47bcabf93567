"""A network's variables under stable, unique names, such as `block0.conv1/kernel`."""

import math
from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

from ssgan_tf.errors import UserError


def get_named_variables(network: keras.Layer, trainable_only: bool = False) -> dict[str, tf.Variable]:
    """Return the variables by path. All of them include the states of random layers, which an exact resume needs."""
    named_variables = {}
    for variable in network.trainable_weights if trainable_only else network.variables:
        if variable.path in named_variables:
            raise UserError(
                f"Two weights of {network.name} have the path {variable.path}. Give their layers distinct names."
            )
        named_variables[variable.path] = variable.value
    return named_variables


def read_arrays(variables: Mapping[str, tf.Variable]) -> dict[str, np.ndarray]:
    return {name: np.asarray(variable.numpy()) for name, variable in variables.items()}


def assign_variables(variables: Mapping[str, tf.Variable], arrays: Mapping[str, np.ndarray]) -> None:
    """Assign every variable, or none if the names or the shapes differ."""
    if extra_names := sorted(arrays.keys() - variables.keys()):
        raise UserError(f"The stored weights do not fit these networks, which have no {extra_names[0]}.")
    for name, variable in variables.items():
        stored_shape = arrays[name].shape if name in arrays else "missing"
        if stored_shape != tuple(variable.shape):
            raise UserError(
                f"The stored weights do not fit these networks: {name} is {stored_shape}, not {tuple(variable.shape)}."
            )
    for name, variable in variables.items():
        variable.assign(arrays[name])


def load_weights[Network: keras.Layer](network: Network, weights: Mapping[str, np.ndarray]) -> Network:
    assign_variables(get_named_variables(network), weights)
    return network


def count_parameters(network: keras.Layer) -> int:
    return sum(math.prod(weight.shape) for weight in network.trainable_weights)
