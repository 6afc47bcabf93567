"""The base class of the built-in networks: serialization to `.keras` files, and shapes in `summary()`."""

import dataclasses
from types import SimpleNamespace
from typing import Any, Self

import keras

from ssgan_tf.config.data_spec import DataSpec
from ssgan_tf.models.layers import LayerOptions, iterate_layers

register_model = keras.saving.register_keras_serializable(package="ssgan_tf")


class PrebuiltModel(keras.Model):
    """A model that creates its weights in its constructor, whose keyword arguments are its Keras config.

    Those include `data_spec` and `options`. `call` must use only layers and `keras.ops`, so that it accepts
    symbolic tensors.
    """

    def __new__(cls, **arguments: Any) -> Self:
        instance = super().__new__(cls)
        object.__setattr__(instance, "_arguments", SimpleNamespace(**arguments))  # Keras would track a dict's layers.
        return instance

    def __init__(self, name: str, data_spec: DataSpec) -> None:
        super().__init__(name=name, autocast=False, dtype="float32")
        self.data_spec = data_spec
        self.built = True

    def create_symbolic_inputs(self) -> Any:
        return create_image_input(self.data_spec)

    def summary(self, *arguments: Any, **options: Any) -> None:
        for model in iterate_layers(self):
            if isinstance(model, PrebuiltModel):
                model.call(model.create_symbolic_inputs())  # Keras reads output shapes from a symbolic call.
        super().summary(*arguments, **options)

    def get_config(self) -> dict[str, Any]:
        config = dict(vars(self._arguments))
        config["data_spec"] = dataclasses.asdict(config["data_spec"])
        config["options"] = dataclasses.asdict(config["options"])
        del config["options"]["compute"]
        return keras.saving.serialize_keras_object(config) | {"trainable": self.trainable}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        arguments = {name: keras.saving.deserialize_keras_object(value) for name, value in config.items()}
        is_trainable = arguments.pop("trainable")
        arguments["data_spec"] = DataSpec(**arguments["data_spec"])
        arguments["options"] = LayerOptions(**arguments["options"])
        model = cls(**arguments)
        if not is_trainable:
            model.trainable = False
        return model


def create_image_input(data_spec: DataSpec) -> keras.KerasTensor:
    return keras.Input((data_spec.resolution, data_spec.resolution, data_spec.channel_count))


def create_generator_inputs(latent_size: int, data_spec: DataSpec) -> Any:
    labels = keras.Input((), dtype="int64") if data_spec.class_count else None
    return pack_inputs(keras.Input((latent_size,)), labels)


def pack_inputs(values: Any, labels: Any | None) -> Any:
    """Return the one argument that a network takes: `values`, or `[values, labels]` for a conditional call."""
    return values if labels is None else [values, labels]


def unpack_inputs(inputs: Any) -> tuple[Any, Any | None]:
    return (inputs[0], inputs[1]) if isinstance(inputs, list | tuple) else (inputs, None)
