"""The generator's batch normalization: plain, self-modulated or class-conditional, and synchronized over replicas."""

from typing import NamedTuple

import tensorflow as tf

from ssgan_tf.models.layers import Dense, LayerOptions, PrebuiltLayer, read_variable

_EPSILON = 1e-5
_HIDDEN_UNIT_COUNT = 32


class Condition(NamedTuple):
    """The inputs that may modulate the scale and shift: [N, Z] latents and, in a conditional model, [N] labels."""

    latents: tf.Tensor
    labels: tf.Tensor | None


class BatchNorm(PrebuiltLayer):
    """Latents modulate it if `latent_size` is not 0, and labels if `class_count` is not 0."""

    momentum = 0.9

    def __init__(
        self, name: str, channel_count: int, options: LayerOptions, latent_size: int = 0, class_count: int = 0
    ) -> None:
        super().__init__(name)
        self.compute = options.compute
        self.class_count = class_count
        self.moving_mean = self.add_weight((channel_count,), "zeros", trainable=False, name="mean")
        self.moving_variance = self.add_weight((channel_count,), "ones", trainable=False, name="variance")
        self.hidden = Dense(f"{name}.hidden", latent_size, _HIDDEN_UNIT_COUNT, options) if latent_size else None
        modulation_size = class_count + (_HIDDEN_UNIT_COUNT if latent_size else 0)
        self.is_modulated = modulation_size > 0
        if self.is_modulated:
            self.scale = Dense(f"{name}.scale", modulation_size, channel_count, options, bias="ones")
            self.shift = Dense(f"{name}.shift", modulation_size, channel_count, options)
        else:
            self.scale = self.add_weight((channel_count,), "ones", name="scale")
            self.shift = self.add_weight((channel_count,), "zeros", name="shift")

    def call(self, inputs: tf.Tensor, condition: Condition, training: bool = False) -> tf.Tensor:
        scale, shift = self._compute_scale_and_shift(condition)
        if training and self.trainable:
            outputs, mean, variance = _normalize_batch(inputs, scale, shift)
            for average, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
                average.value.assign_sub((1 - self.momentum) * (read_variable(average) - value), read_value=False)
            return outputs
        with self.compute.constant_folding_scope():
            mean = read_variable(self.moving_mean)
            inverse_deviation = tf.math.rsqrt(read_variable(self.moving_variance) + _EPSILON)
        scale *= inverse_deviation
        return _apply_affine(inputs, scale, shift - mean * scale)

    def _compute_scale_and_shift(self, condition: Condition) -> tuple[tf.Tensor, tf.Tensor]:
        """Return two tensors of shape [C], or [N, C] if the layer is modulated."""
        if not self.is_modulated:
            with self.compute.constant_folding_scope():
                return read_variable(self.scale), read_variable(self.shift)
        parts = [] if self.hidden is None else [tf.nn.relu(self.hidden(condition.latents))]
        if self.class_count:
            parts.append(tf.one_hot(tf.cast(condition.labels, tf.int64), self.class_count))
        modulation = tf.concat(parts, 1)
        return self.scale(modulation), self.shift(modulation)


def _apply_affine(inputs: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor) -> tf.Tensor:
    scale = tf.cast(tf.reshape(scale, [-1, 1, 1, inputs.shape[3]]), inputs.dtype)
    shift = tf.cast(tf.reshape(shift, [-1, 1, 1, inputs.shape[3]]), inputs.dtype)
    return inputs * scale + shift


def _normalize_batch(inputs: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Return the normalized inputs, and the mean and the biased variance of the global batch."""
    context = tf.distribute.get_replica_context()
    if context.num_replicas_in_sync > 1:
        values = tf.cast(inputs, tf.float32)
        mean = context.all_reduce("MEAN", tf.reduce_mean(values, [0, 1, 2]))
        variance = context.all_reduce("MEAN", tf.reduce_mean(tf.square(values - mean), [0, 1, 2]))
        standardized = tf.cast((values - mean) * tf.math.rsqrt(variance + _EPSILON), inputs.dtype)
        return _apply_affine(standardized, scale, shift), mean, variance

    is_modulated = scale.shape.rank == 2
    channel_affine = (tf.ones(inputs.shape[3]), tf.zeros(inputs.shape[3])) if is_modulated else (scale, shift)
    outputs, mean, unbiased_variance = tf.compat.v1.nn.fused_batch_norm(inputs, *channel_affine, epsilon=_EPSILON)
    if is_modulated:
        outputs = _apply_affine(outputs, scale, shift)
    value_count = inputs.shape[:3].num_elements() or tf.cast(tf.reduce_prod(tf.shape(inputs)[:3]), tf.float32)
    return outputs, mean, unbiased_variance * ((value_count - 1) / value_count)
