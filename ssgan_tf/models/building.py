"""The Architecture interface, and the reproducible construction of its networks."""

import collections
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import keras
import tensorflow as tf
from keras.src.backend.common import global_state

from ssgan_tf.config.data_spec import DataSpec
from ssgan_tf.config.schema import Config, ModelConfig
from ssgan_tf.errors import UserError
from ssgan_tf.models.discriminator import Discriminator
from ssgan_tf.models.layers import ComputeOptions, InitializerName, LayerOptions, iterate_layers
from ssgan_tf.models.prebuilt_model import create_generator_inputs
from ssgan_tf.ops.latents import LatentDistribution

type NetworkBuilder = Callable[[ModelConfig, DataSpec, LayerOptions], keras.Model]


class Architecture(NamedTuple):
    """A network family. Each builder takes the `model` section of the config, the DataSpec and the LayerOptions.

    Attributes:
        build_generator: Returns a model from [N, Z] latents, or `[latents, labels]` if `class_count` is not 0, to NHWC
            images in [0, 1].
        build_trunk: Returns a model from such images to [N, D] features, or to a list of NHWC block outputs that ends
            with the features. The heads are added to it.
        latent_distribution: Standard `normal`, or `uniform` in [-1, 1].
        initializer: For the heads and the layers of `ssgan_tf.models.layers`.
    """

    build_generator: NetworkBuilder
    build_trunk: NetworkBuilder
    latent_distribution: LatentDistribution = "normal"
    initializer: InitializerName = "glorot"


def build_generator(
    architecture: Architecture, config: Config, data_spec: DataSpec, compute: ComputeOptions
) -> keras.Model:
    options = LayerOptions("generator", config.seed, architecture.initializer, False, compute)
    with _reset_keras_names_and_seeds(options):
        generator = architecture.build_generator(config.model, data_spec, options)
        image_shape = generator(create_generator_inputs(config.model.latent_size, data_spec)).shape[1:]
    expected_shape = (data_spec.resolution, data_spec.resolution, data_spec.channel_count)
    if image_shape != expected_shape:
        raise UserError(
            f"The generator of {config.model.blocks} gives images of shape {image_shape}, not {expected_shape}."
        )
    _adapt_stock_layers(generator)
    return generator


def build_discriminator(
    architecture: Architecture,
    config: Config,
    data_spec: DataSpec,
    compute: ComputeOptions,
    pretext_head: tuple[str, int] | None,
) -> Discriminator:
    options = LayerOptions("discriminator", config.seed, architecture.initializer, config.model.spectral_norm, compute)
    with _reset_keras_names_and_seeds(options):
        trunk = architecture.build_trunk(config.model, data_spec, options)
        discriminator = Discriminator(trunk=trunk, data_spec=data_spec, options=options, pretext_head=pretext_head)
    _adapt_stock_layers(discriminator)
    return discriminator


@contextmanager
def _reset_keras_names_and_seeds(options: LayerOptions) -> Iterator[None]:
    """Make automatic layer names (`dense`, `dense_1`) and default initializer seeds the same for every instance.

    The public `clear_session` and `set_random_seed` would also reset the state of the user's own program.
    """
    name_counters = global_state.get_global_attribute("object_name_uids")
    random_state = random.getstate()
    global_state.set_global_attribute("object_name_uids", collections.defaultdict(int))
    random.seed(options.derive_seed("default"))
    try:
        yield
    finally:
        global_state.set_global_attribute("object_name_uids", name_counters)
        random.setstate(random_state)


def _adapt_stock_layers(network: keras.Model) -> None:
    """Synchronize Keras's batch norms over replicas, and refuse the options that only `Model.fit` applies."""
    for layer in iterate_layers(network):
        if isinstance(layer, keras.layers.BatchNormalization) and tf.distribute.get_strategy().num_replicas_in_sync > 1:
            layer.synchronized = True
        if layer.activity_regularizer:
            raise UserError(f"The layer {layer.name} has an activity regularizer, which training would not apply.")
    for weight in network.weights:
        if weight.regularizer or weight.constraint:
            raise UserError(
                f"The weight {weight.path} has a regularizer or constraint, which training would not apply."
            )
