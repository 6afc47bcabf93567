"""Batch-norm statistics of the averaged generator."""

import keras
import numpy as np
import tensorflow as tf

from ssgan_tf.components import ModelDefinition
from ssgan_tf.data.class_distribution import ClassDistribution
from ssgan_tf.inference.options import select_inference_options
from ssgan_tf.models.batch_norm import BatchNorm
from ssgan_tf.models.layers import iterate_layers
from ssgan_tf.models.prebuilt_model import pack_inputs
from ssgan_tf.models.variables import load_weights
from ssgan_tf.runs.checkpoints import Arrays
from ssgan_tf.runs.directory import RunDirectory
from ssgan_tf.runtime.startup import disable_tf32

_BATCH_COUNT = 16
_MAX_BATCH_SIZE = 64


@disable_tf32()
def recalibrate_batch_norm(definition: ModelDefinition, weights: Arrays, classes: ClassDistribution | None) -> Arrays:
    """Return `weights` with batch-norm statistics that are measured on them, with labels that follow `classes`."""
    generator = load_weights(definition.build_generator(select_inference_options(constant_weights=False)), weights)
    statistics = [
        (variable, layer.momentum)
        for layer in iterate_layers(generator)
        if isinstance(layer, BatchNorm | keras.layers.BatchNormalization) and layer.trainable
        for variable in (layer.moving_mean, layer.moving_variance)
    ]
    for variable, _ in statistics:
        variable.assign(tf.zeros(variable.shape))
    seeds = np.arange(_BATCH_COUNT * min(definition.config.train.batch_size, _MAX_BATCH_SIZE))
    labels = classes.allocate_labels(len(seeds)) if classes else None
    for batch_seeds in np.split(seeds, _BATCH_COUNT):
        batch_labels = None if labels is None else tf.constant(labels[batch_seeds])
        generator(pack_inputs(definition.derive_latents(tf.constant(batch_seeds)), batch_labels), training=True)
    # The divisor corrects the bias of a moving average that started from zero.
    return weights | {
        variable.path: variable.numpy() / np.float32(1 - momentum**_BATCH_COUNT) for variable, momentum in statistics
    }


def has_uniform_label_statistics(run: RunDirectory) -> bool:
    """Return whether the run's snapshots were calibrated with uniform labels. Such a run has no `class_counts`."""
    config = run.read_config()
    is_calibrated = config.model.conditional and config.train.average_half_life > 0
    return is_calibrated and "class_counts" not in run.read_metadata()["data"]


def migrate_statistics(definition: ModelDefinition, weights: Arrays, classes: ClassDistribution) -> Arrays:
    """Recalibrate weights that were calibrated with uniform labels, unless the classes are balanced."""
    return weights if len(set(classes.counts)) == 1 else recalibrate_batch_norm(definition, weights, classes)
