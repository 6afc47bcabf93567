"""The PretextTask interface, and the rotation task with its two later variants."""

import abc
import re
from typing import NamedTuple

import tensorflow as tf

from ssgan_tf.errors import UserError
from ssgan_tf.ops.rotation import create_rotation_labels, create_rotations

# Measurements and layers already use these prefixes.
_RESERVED_NAMES = ("loss", "adversarial", "score", "penalty", "weight_norm")


class PretextOutput(NamedTuple):
    """The head's float32 [M, logit_count] outputs, and the M targets that `create_views` gave for them."""

    logits: tf.Tensor
    targets: tf.Tensor


class PretextTask(abc.ABC):
    """A self-supervised task for the discriminator's second head. The default losses are those of a classifier.

    Attributes:
        name: The prefix of the head, the measurements and the served output: `rotation` gives `rotation_head`,
            `rotation_d`, `rotation_accuracy` and `rotation_logits`.
        logit_count: The number of outputs of the head.
        noise_size: The number of random values that `create_views` needs for each image.
        discriminator_uses_fakes: Whether the discriminator's loss also sees views of generated images.
        low_accuracy_hint: What to tell the user if the accuracy stays near chance.
    """

    name: str
    logit_count: int
    noise_size = 0
    discriminator_uses_fakes = False
    low_accuracy_hint = "The task does not help on these images"

    @abc.abstractmethod
    def create_views(self, images: tf.Tensor, noise: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """Return extra images for the discriminator, and their targets. It must be differentiable in `images`.

        `images` is float32 NHWC in [0, 1]. `noise` is uniform in [0, 1), of shape [N, noise_size], or None for size 0.
        To give `images` themselves a target too, put their N targets before those of the extra images.
        """

    def compute_discriminator_loss(self, real: PretextOutput, fake: PretextOutput | None) -> tf.Tensor:
        """Return one loss for each target. `fake` is None unless `discriminator_uses_fakes` is set."""
        return compute_cross_entropy(real.logits, real.targets)

    def compute_generator_loss(self, fake: PretextOutput) -> tf.Tensor:
        """Return one loss for each target."""
        return compute_cross_entropy(fake.logits, fake.targets)

    def select_class_logits(self, logits: tf.Tensor) -> tf.Tensor:
        """Return the columns that correspond to the targets, for the accuracy and for serving."""
        return logits

    def compute_accuracy(self, output: PretextOutput) -> tf.Tensor | None:
        """Return 1 for each correct prediction and 0 for the others, or None if the targets are not class indices."""
        if not output.targets.dtype.is_integer or output.targets.shape.rank != 1:
            return None
        predictions = tf.argmax(self.select_class_logits(output.logits), 1, tf.int32)
        return tf.cast(predictions == tf.cast(output.targets, tf.int32), tf.float32)

    def validate_attributes(self) -> None:
        name = getattr(self, "name", "")
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name in _RESERVED_NAMES:
            raise UserError(
                f"{type(self).__name__}.name must be a lowercase identifier not in {_RESERVED_NAMES}, got {name!r}."
            )
        if getattr(self, "logit_count", 0) < 1:
            raise UserError(f"{type(self).__name__}.logit_count must be at least 1.")


def gather_logits(logits: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """Return `logits[i, indices[i]]` for each row i."""
    return tf.reduce_sum(logits * tf.one_hot(indices, logits.shape[1]), 1)


def compute_cross_entropy(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """The fused sparse op rounds its gradient differently, so stored runs would not resume bit-identically with it."""
    return -gather_logits(tf.nn.log_softmax(logits), labels)


class RotationTask(PretextTask):
    """Chen et al., 2019: predict the number of counterclockwise quarter turns."""

    name = "rotation"
    logit_count = 4
    low_accuracy_hint = "These images seem to have no canonical orientation"

    def create_views(self, images: tf.Tensor, noise: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        return create_rotations(images), create_rotation_labels(images.shape[0])


class MulticlassRotationTask(RotationTask):
    """Tran et al., 2019: class 4 is a generated image at any angle."""

    logit_count = 5
    discriminator_uses_fakes = True

    def compute_discriminator_loss(self, real: PretextOutput, fake: PretextOutput | None) -> tf.Tensor:
        assert fake is not None
        fake_loss = compute_cross_entropy(fake.logits, tf.fill(fake.targets.shape, 4))
        return compute_cross_entropy(real.logits, real.targets) + fake_loss

    def compute_generator_loss(self, fake: PretextOutput) -> tf.Tensor:
        return fake.logits[:, 4] - gather_logits(fake.logits, fake.targets)

    def select_class_logits(self, logits: tf.Tensor) -> tf.Tensor:
        return logits[:, :4]


class LabelAugmentedRotationTask(RotationTask):
    """Hou et al., 2021: class 2r is a real image at angle r, and class 2r + 1 a generated one."""

    logit_count = 8
    discriminator_uses_fakes = True

    def compute_discriminator_loss(self, real: PretextOutput, fake: PretextOutput | None) -> tf.Tensor:
        assert fake is not None
        fake_loss = compute_cross_entropy(fake.logits, 2 * fake.targets + 1)
        return compute_cross_entropy(real.logits, 2 * real.targets) + fake_loss

    def compute_generator_loss(self, fake: PretextOutput) -> tf.Tensor:
        return gather_logits(fake.logits, 2 * fake.targets + 1) - gather_logits(fake.logits, 2 * fake.targets)

    def select_class_logits(self, logits: tf.Tensor) -> tf.Tensor:
        return logits[:, ::2]


PRETEXT_TASKS: dict[str, PretextTask | None] = {
    "none": None,
    "rotation": RotationTask(),
    "rotation_only": RotationTask(),
    "multiclass": MulticlassRotationTask(),
    "label_augmented": LabelAugmentedRotationTask(),
}
