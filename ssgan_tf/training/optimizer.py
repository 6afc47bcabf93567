"""Adam as one fused op for each variable, with float16 loss scaling, and the all-reduce of its gradients."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

_EPSILON = 1e-8
_INITIAL_LOSS_SCALE = 2.0**12
_LOSS_SCALE_GROWTH_INTERVAL = 1000


def all_reduce_sum(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Sum float32 `tensors` over the replicas, in one packed all-reduce."""
    context = tf.distribute.get_replica_context()
    if context.num_replicas_in_sync == 1:
        return list(tensors)
    packed = context.all_reduce("SUM", tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], 0))
    parts = tf.split(packed, [tensor.shape.num_elements() for tensor in tensors])
    return [tf.reshape(part, tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


class Adam:
    """Each replica applies the same summed gradients to its own copy of `weights`."""

    def __init__(
        self, weights: Mapping[str, tf.Variable], beta1: float, beta2: float, use_loss_scale: bool = False
    ) -> None:
        self.weights = dict(weights)
        self.betas = (beta1, beta2)
        self.use_loss_scale = use_loss_scale
        self.first_moments = _create_slots(weights)
        self.second_moments = _create_slots(weights)
        self.update_count = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.loss_scale = tf.Variable(_INITIAL_LOSS_SCALE, trainable=False)

    def get_variables(self) -> dict[str, tf.Variable]:
        """Return the state under its checkpoint keys."""
        slots = {"mean": self.first_moments, "square": self.second_moments}
        variables = {f"{prefix}/{name}": slots[prefix][name] for prefix in slots for name in self.weights}
        return variables | {"updates": self.update_count, "loss_scale": self.loss_scale}

    def compute_weight_norm(self) -> tf.Tensor:
        return tf.linalg.global_norm([weight.value() for weight in self.weights.values()])

    def scale_loss(self, loss: tf.Tensor) -> tf.Tensor:
        """Return the loss whose gradients `apply_gradients` takes."""
        return loss * self.loss_scale if self.use_loss_scale else loss

    def compute_gradients(
        self, tape: tf.GradientTape, target: tf.Tensor, output_gradients: tf.Tensor | None = None
    ) -> list[tf.Tensor]:
        """Return a dense gradient for each weight: zeros if `target` does not depend on it."""
        weights = list(self.weights.values())
        gradients = []
        for gradient, weight in zip(tape.gradient(target, weights, output_gradients), weights, strict=True):
            gradients.append(tf.zeros(weight.shape) if gradient is None else tf.convert_to_tensor(gradient))
            gradients[-1].set_shape(weight.shape)  # The densified gradient of an embedding has no static shape.
        return gradients

    def apply_gradients(self, gradients: Sequence[tf.Tensor], learning_rate: tf.Tensor) -> None:
        """`gradients` are already summed over the replicas, so all of them detect the same overflow."""
        betas = tf.constant(self.betas)
        beta1_power, beta2_power = tf.unstack(betas ** tf.cast(self.update_count + 1, tf.float32))
        is_finite = tf.constant(True)
        if self.use_loss_scale:
            is_finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(gradient)) for gradient in gradients])
            gradients = [tf.where(is_finite, gradient / self.loss_scale, 0.0) for gradient in gradients]
            # On overflow, set learning_rate=0 and beta1=beta2=1. The update is then a no-op and needs no tf.cond.
            learning_rate = tf.where(is_finite, learning_rate, 0.0)
            betas = tf.where(is_finite, betas, 1.0)
            should_grow = (self.update_count + 1) % _LOSS_SCALE_GROWTH_INTERVAL == 0
            factor = tf.where(is_finite, tf.where(should_grow, 2.0, 1.0), 0.5)
            self.loss_scale.assign(tf.clip_by_value(self.loss_scale * factor, 2.0**-10, 2.0**24))
        self.update_count.assign_add(tf.cast(is_finite, tf.int64))
        beta1, beta2 = tf.unstack(betas)
        for (name, weight), gradient in zip(self.weights.items(), gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=self.first_moments[name].handle,
                v=self.second_moments[name].handle,
                beta1_power=beta1_power,
                beta2_power=beta2_power,
                lr=learning_rate,
                beta1=beta1,
                beta2=beta2,
                epsilon=_EPSILON,
                grad=gradient,
            )


def _create_slots(weights: Mapping[str, tf.Variable]) -> dict[str, tf.Variable]:
    return {name: tf.Variable(tf.zeros(weight.shape), trainable=False) for name, weight in weights.items()}
