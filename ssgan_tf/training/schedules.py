"""Values that depend on the step: the linear decay, and the update rate of the averaged generator."""

from typing import Literal

import tensorflow as tf

from ssgan_tf.config.schema import TrainConfig


def compute_decay_factor(train: TrainConfig, target: Literal["rates", "alpha"], step: tf.Variable) -> tf.Tensor:
    """Return a factor that falls from 1 to 0 over `train.decay_steps`, or 1 if `train.decay` excludes `target`."""
    if not train.decay_steps or train.decay not in (target, "both"):
        return tf.constant(1.0)
    return tf.maximum(0.0, 1 - tf.cast(step, tf.float32) / train.decay_steps)


def compute_average_update_rate(train: TrainConfig, step: tf.Variable) -> tf.Tensor:
    """Return 1 - decay of a moving average whose half-life is `train.average_half_life` times `step`."""
    half_life = train.average_half_life * tf.cast(step, tf.float32)
    return -tf.math.expm1(tf.math.log(0.5) / half_life)
