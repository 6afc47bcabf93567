"""Show what a config resolves to, without training, downloading or writing a run."""

import tensorflow as tf

from ssgan_tf.components import ModelDefinition, resolve_components
from ssgan_tf.config.data_spec import apply_data_spec
from ssgan_tf.config.loader import format_toml
from ssgan_tf.config.schema import Config
from ssgan_tf.data.configured_source import infer_data_spec
from ssgan_tf.models.variables import count_parameters
from ssgan_tf.runtime.extensions import ExtensionArgument, load_extensions
from ssgan_tf.training.devices import configure_devices


def format_dry_run(config: Config, strategy: str, cpu_replicas: int, extension: ExtensionArgument) -> str:
    """Return the resolved config as TOML, followed by comments with the devices and the parameter counts."""
    components = resolve_components(config, load_extensions(extension))
    # Creating the multi-worker strategy would wait for the other workers.
    devices = configure_devices(config, "auto" if strategy == "multi_worker" else strategy, cpu_replicas)
    definition = ModelDefinition(config, infer_data_spec(config), components)
    comments = devices.format_summary().splitlines()
    with tf.Graph().as_default():  # Variables in a graph have shapes, but allocate no memory.
        if config.has_generator:
            comments.append(f"Generator: {count_parameters(definition.build_generator()):,} parameters")
        discriminator = definition.build_discriminator()
    head_count = count_parameters(discriminator.pretext_head) if discriminator.pretext_head else 0
    comments.append(
        f"Discriminator: {count_parameters(discriminator) - head_count:,} parameters, "
        f"and {head_count:,} in the pretext head"
    )
    return format_toml(apply_data_spec(config, definition.data_spec)) + "".join(
        f"\n# {comment}" for comment in comments
    )
