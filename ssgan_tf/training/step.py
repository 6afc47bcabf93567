"""One replica's training step: the gradients, their all-reduce, and the order of the updates."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ssgan_tf.components import ModelDefinition
from ssgan_tf.models.prebuilt_model import pack_inputs
from ssgan_tf.ops.augment import flip_horizontally
from ssgan_tf.ops.pixels import normalize_pixels
from ssgan_tf.training.discriminator_pass import DiscriminatorPass, Measurements
from ssgan_tf.training.input_pipeline import Batch
from ssgan_tf.training.losses import compute_discriminator_loss, compute_generator_loss, compute_pretext_only_loss
from ssgan_tf.training.optimizer import all_reduce_sum
from ssgan_tf.training.schedules import compute_average_update_rate, compute_decay_factor
from ssgan_tf.training.state import TrainedNetwork, TrainingState


class ReplicaStep:
    """`compile_pass` wraps the two discriminator passes, which contain no collective."""

    def __init__(
        self,
        definition: ModelDefinition,
        state: TrainingState,
        replica_count: int = 1,
        compile_pass: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda function: function,
    ) -> None:
        self.definition = definition
        self.config = definition.config
        self.state = state
        self.replica_count = replica_count
        self.compute_discriminator_gradients = compile_pass(self._compute_discriminator_gradients)
        self.compute_image_gradients = compile_pass(self._compute_image_gradients)

    def run(self, batches: Sequence[Batch]) -> Measurements:
        """Update the discriminator once for each batch, then the generator. Return this replica's measurements."""
        generator = self.state.generator
        for batch in batches[:-1]:
            self._update_discriminator(batch, _generate_images(generator, batch) if generator else None)
        if generator:
            measurements = self._update_both_networks(generator, batches[-1])
        else:
            measurements = self._update_discriminator(batches[-1], None)
        self.state.step.assign_add(1)
        if generator and self.state.averaged_weights:
            self._update_average(generator)
        # A ReLU may map NaN to 0, so the losses alone would not reveal a weight that is not finite.
        for suffix, network in (("d", self.state.discriminator), ("g", generator)):
            if network:
                measurements[f"weight_norm_{suffix}"] = network.optimizer.compute_weight_norm() / self.replica_count
        return measurements

    def _update_both_networks(self, generator: TrainedNetwork, batch: Batch) -> Measurements:
        """One generator pass serves the discriminator's last update and the generator's own."""
        with tf.GradientTape() as tape:
            fake = _generate_images(generator, batch)
        measurements = self._update_discriminator(batch, fake)
        image_gradients, generator_measurements = self.compute_image_gradients(batch, fake)
        gradients = generator.optimizer.compute_gradients(tape, fake, image_gradients)
        generator.optimizer.apply_gradients(
            all_reduce_sum(gradients), self._decay_rate(self.config.train.generator_rate)
        )
        return measurements | generator_measurements

    def _update_discriminator(self, batch: Batch, fake: tf.Tensor | None) -> Measurements:
        gradients, measurements = self.compute_discriminator_gradients(batch, fake)
        learning_rate = self._decay_rate(self.config.train.discriminator_rate)
        self.state.discriminator.optimizer.apply_gradients(all_reduce_sum(gradients), learning_rate)
        return measurements

    def _compute_discriminator_gradients(
        self, batch: Batch, fake: tf.Tensor | None
    ) -> tuple[list[tf.Tensor], Measurements]:
        optimizer = self.state.discriminator.optimizer
        forward, real = self._prepare_pass(batch)
        components = self.definition.components
        with tf.GradientTape() as tape:
            if fake is None:
                measurements = compute_pretext_only_loss(components, forward, real, self.config.loss.beta)
            else:
                measurements = compute_discriminator_loss(components, forward, real, fake, self.config.loss.beta)
            loss = optimizer.scale_loss(measurements["loss_d"])
        return optimizer.compute_gradients(tape, loss), measurements

    def _compute_image_gradients(self, batch: Batch, fake: tf.Tensor) -> tuple[tf.Tensor, Measurements]:
        """Return the gradient of the generator's loss with respect to `fake` only."""
        assert self.state.generator
        forward, real = self._prepare_pass(batch)
        alpha = self.config.loss.alpha * compute_decay_factor(self.config.train, "alpha", self.state.step)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(fake)
            measurements = compute_generator_loss(self.definition.components, forward, real, fake, alpha)
            loss = self.state.generator.optimizer.scale_loss(measurements["loss_g"])
        return tape.gradient(loss, fake), measurements

    def _prepare_pass(self, batch: Batch) -> tuple[DiscriminatorPass, tf.Tensor]:
        real = normalize_pixels(batch.images)
        if self.config.augment.flip:
            real = flip_horizontally(real, batch.noise["flip"])
        return DiscriminatorPass(self.definition, self.state.discriminator.model, batch, self.replica_count), real

    def _decay_rate(self, learning_rate: float) -> tf.Tensor:
        return learning_rate * compute_decay_factor(self.config.train, "rates", self.state.step)

    def _update_average(self, generator: TrainedNetwork) -> None:
        update_rate = compute_average_update_rate(self.config.train, self.state.step)
        for name, average in self.state.averaged_weights.items():
            difference = average - generator.optimizer.weights[name]
            tf.raw_ops.ResourceApplyGradientDescent(var=average.handle, alpha=update_rate, delta=difference)


def _generate_images(generator: TrainedNetwork, batch: Batch) -> tf.Tensor:
    return tf.cast(generator.model(pack_inputs(batch.latents, batch.labels), training=True), tf.float32)
