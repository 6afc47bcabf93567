"""Logistic regression on frozen features. All L2 coefficients are fitted in the same passes over the data."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ssgan_tf.runtime.seeding import create_rng

L2_COEFFICIENTS = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
# It has half the size of float32, and the same range.
STORAGE_DTYPE = tf.bfloat16.as_numpy_dtype
_VALIDATION_FRACTION = 0.1
_BATCH_SIZE = 256
_EPOCH_COUNT = 10
_MIN_UPDATE_COUNT = 600


class LabeledFeatures(NamedTuple):
    features: np.ndarray
    labels: np.ndarray

    def gather_rows(self, indices: np.ndarray) -> np.ndarray:
        """Index a byte view, because NumPy copies bfloat16 one value at a time."""
        return self.features.view(np.uint8)[indices].view(self.features.dtype)


class ProbeResult(NamedTuple):
    accuracy: float
    validation_accuracy: float
    l2_coefficient: float


def _iterate_batch_indices(indices: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    batch_size = min(_BATCH_SIZE, len(indices))
    rng = create_rng(seed, "probe order")
    while True:
        yield from rng.permutation(indices)[: len(indices) // batch_size * batch_size].reshape(-1, batch_size)


def fit_probe(train: LabeledFeatures, test: LabeledFeatures, seed: int = 0) -> ProbeResult:
    """Select the L2 coefficient on a tenth of `train`, and return its accuracy on `test`."""
    indices = create_rng(seed, "probe split").permutation(len(train.labels))
    validation_indices, fit_indices = np.split(indices, [math.ceil(_VALIDATION_FRACTION * len(indices))])
    class_count = int(train.labels.max()) + 1
    feature_count = train.features.shape[1]
    feature_sample = train.features[fit_indices[:2048]].astype(np.float32)
    mean = feature_sample.mean(0)
    deviation = feature_sample.std(0)
    scale = 1 / (deviation + 0.1 * deviation.mean() + 1e-12)  # The offset bounds the scale of nearly constant features.
    # The last row is the bias, which is not regularized.
    weights = keras.Variable(np.zeros((feature_count + 1, len(L2_COEFFICIENTS) * class_count), np.float32))
    decay = np.float32(np.outer(np.arange(feature_count + 1) < feature_count, np.repeat(L2_COEFFICIENTS, class_count)))
    update_count = max(_MIN_UPDATE_COUNT, _EPOCH_COUNT * len(fit_indices) // _BATCH_SIZE)
    optimizer = keras.optimizers.Adam(epsilon=1e-8)
    optimizer.build([weights])

    def compute_logits(centered: tf.Tensor) -> tf.Tensor:
        logits = centered @ (weights.value[:-1] * scale[:, None]) + weights.value[-1]
        return tf.reshape(logits, [-1, len(L2_COEFFICIENTS), class_count])

    @tf.function(autograph=False)
    def update_weights(features: tf.Tensor, labels: tf.Tensor, update_number: tf.Tensor) -> None:
        centered = tf.nn.bias_add(tf.cast(features, tf.float32), -mean)
        errors = tf.nn.softmax(compute_logits(centered)) - tf.one_hot(labels, class_count)[:, None]
        errors = tf.reshape(errors, [labels.shape[0], -1]) / labels.shape[0]
        kernel_gradient = tf.matmul(centered, errors, transpose_a=True) * scale[:, None]
        gradient = tf.concat([kernel_gradient, tf.reduce_sum(errors, 0, True)], 0) + decay * weights.value
        # Adam moves each weight by about the learning rate, so that falls with the feature count.
        schedule = tf.minimum(update_number / 30, 1 - (update_number - 1) / update_count)
        optimizer.learning_rate = 0.3 * feature_count**-0.65 * schedule
        optimizer.apply([gradient])

    for update_number, batch in zip(
        range(1, update_count + 1), _iterate_batch_indices(fit_indices, seed), strict=False
    ):
        update_weights(train.gather_rows(batch), train.labels[batch], np.float32(update_number))

    def compute_accuracies(data: LabeledFeatures, indices: np.ndarray) -> np.ndarray:
        predictions = [
            np.argmax(compute_logits(tf.cast(data.gather_rows(batch), tf.float32) - mean), 2)
            for batch in np.array_split(indices, math.ceil(len(indices) / 1024))
        ]
        return (np.concatenate(predictions) == data.labels[indices, None]).mean(0)

    validation_accuracies = compute_accuracies(train, validation_indices)
    best_index = int(validation_accuracies.argmax())
    test_accuracy = compute_accuracies(test, np.arange(len(test.labels)))[best_index]
    return ProbeResult(float(test_accuracy), float(validation_accuracies[best_index]), L2_COEFFICIENTS[best_index])
