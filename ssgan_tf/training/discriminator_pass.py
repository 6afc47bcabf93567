"""What the losses do with one replica's batch: augment it, run the discriminator once, and take global means."""

from typing import Literal, NamedTuple

import tensorflow as tf

from ssgan_tf.components import ModelDefinition
from ssgan_tf.errors import UserError
from ssgan_tf.models.discriminator import Discriminator
from ssgan_tf.models.prebuilt_model import pack_inputs
from ssgan_tf.objectives.pretext import PretextOutput
from ssgan_tf.ops.augment import apply_diff_augment
from ssgan_tf.training.input_pipeline import Batch

type Measurements = dict[str, tf.Tensor]
# Each has its own noise. `fake` is in the discriminator's update, and `generator` the same images in the generator's.
type Role = Literal["real", "fake", "generator"]


class ImageGroup(NamedTuple):
    """A batch of images. With `with_views`, the pretext task is applied to its last images."""

    images: tf.Tensor
    role: Role
    with_views: bool


class GroupOutput(NamedTuple):
    """The [N] scores of a group's own images, and the pretext output if it has views."""

    score: tf.Tensor
    pretext: PretextOutput | None


class DiscriminatorPass:
    def __init__(
        self, definition: ModelDefinition, discriminator: Discriminator, batch: Batch, replica_count: int
    ) -> None:
        self.config = definition.config
        self.task = definition.components.pretext_task
        self.discriminator = discriminator
        self.batch = batch
        self.replica_count = replica_count

    def get_noise(self, name: str) -> tf.Tensor | None:
        return self.batch.noise.get(name)

    def augment_images(self, images: tf.Tensor, role: Role) -> tf.Tensor:
        augment = self.config.augment
        noise = self.get_noise(f"augment_{role}")
        return apply_diff_augment(images, noise, augment.color, augment.translation, augment.cutout)

    def compute_score(self, images: tf.Tensor) -> tf.Tensor:
        return self.discriminator(pack_inputs(images, self.batch.labels)).score

    def run_packed_discriminator(self, *groups: ImageGroup) -> list[GroupOutput]:
        """Run the discriminator once, on the concatenation of every group and its views."""
        parts = []
        all_targets = []
        for group in groups:
            views, targets = self._create_views(group) if group.with_views else (None, None)
            parts.append([group.images] if views is None else [group.images, views])
            all_targets.append(targets)
        batch_size = self.batch.images.shape[0]
        row_counts = [sum(images.shape[0] for images in part) for part in parts]
        labels = self.batch.labels
        if labels is not None:  # The scores of views are not used, so their labels are arbitrary.
            labels = tf.concat([tf.pad(labels, [[0, row_count - batch_size]]) for row_count in row_counts], 0)
        packed_images = tf.concat([images for part in parts for images in part], 0)
        output = self.discriminator(pack_inputs(packed_images, labels), training=True)
        group_outputs = []
        start = 0
        for row_count, targets in zip(row_counts, all_targets, strict=True):
            end = start + row_count
            pretext = (
                None if targets is None else PretextOutput(output.pretext_logits[end - targets.shape[0] : end], targets)
            )
            group_outputs.append(GroupOutput(output.score[start : start + batch_size], pretext))
            start = end
        return group_outputs

    def compute_global_mean(self, values: tf.Tensor) -> tf.Tensor:
        """Return this replica's share of the mean of per-example `values`, so that the replicas' shares sum to it."""
        if values.shape.rank != 1 or not values.shape[0]:
            raise UserError(
                f"A loss or penalty returns one value for each example, of static shape [N]. Got {values.shape}."
            )
        return tf.reduce_sum(values) / (values.shape[0] * self.replica_count)

    def measure_accuracy(self, name: str, output: PretextOutput) -> Measurements:
        accuracy = self.task.compute_accuracy(output) if self.task else None
        return {} if accuracy is None else {name: self.compute_global_mean(accuracy)}

    def _create_views(self, group: ImageGroup) -> tuple[tf.Tensor, tf.Tensor]:
        assert self.task
        image_count = self.config.pretext_image_count // self.replica_count
        noise = self.get_noise(f"pretext_{group.role}")
        views, targets = self.task.create_views(
            group.images[-image_count:], None if noise is None else noise[-image_count:]
        )
        targets = tf.convert_to_tensor(targets)
        view_count = views.shape[0]
        if view_count is None or targets.shape[0] not in (view_count, image_count + view_count):
            raise UserError(
                f"{type(self.task).__name__}.create_views must return V views, with a static V, and V or N + V targets "
                f"for N={image_count} images. Got the shapes {views.shape} and {targets.shape}."
            )
        return views, targets
