"""A generator and a discriminator trunk of stock Keras layers. The resolution must be a multiple of 4.

ssgan train --extension=examples/small_network.py --model.blocks=custom:small --run_dir=runs/small
"""

import keras
from keras import layers

import ssgan_tf
from ssgan_tf.config.schema import ModelConfig
from ssgan_tf.models.layers import LayerOptions


def build_generator(model: ModelConfig, data_spec: ssgan_tf.DataSpec, options: LayerOptions) -> keras.Model:
    inputs = keras.Input((model.latent_size,))
    values = inputs
    if data_spec.class_count:
        labels = keras.Input((), dtype="int64")
        values = layers.Concatenate()([values, keras.ops.one_hot(labels, data_spec.class_count)])
        inputs = [inputs, labels]
    size = data_spec.resolution // 4
    values = layers.Dense(size * size * 2 * model.generator_width)(values)
    values = layers.Reshape((size, size, -1))(values)
    for channel_count in (model.generator_width, data_spec.channel_count):
        values = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(values))
        values = layers.Conv2DTranspose(channel_count, 4, strides=2, padding="same")(values)
    return keras.Model(inputs, layers.Activation("sigmoid")(values))


def build_trunk(model: ModelConfig, data_spec: ssgan_tf.DataSpec, options: LayerOptions) -> keras.Model:
    images = keras.Input((data_spec.resolution, data_spec.resolution, data_spec.channel_count))
    values = layers.Rescaling(2, -1)(images)
    block_outputs = []
    for factor in (1, 2, 4):
        values = layers.Conv2D(factor * model.discriminator_width, 4, strides=2, padding="same")(values)
        values = layers.LeakyReLU(0.2)(values)
        block_outputs.append(values)
    features = layers.Dropout(0.1)(layers.Flatten()(values))
    return keras.Model(images, [*block_outputs, features])


ARCHITECTURES = {"small": ssgan_tf.Architecture(build_generator, build_trunk)}
