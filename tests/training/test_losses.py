"""The step's losses against a NumPy implementation of the augmentation, the rotations and the equations."""

import hashlib

import numpy as np
import pytest
import tensorflow as tf
from helpers import EXAMPLES, make_definition, make_noise_images
from scipy import special, stats

from ssgan_tf.data.dataset import ImageSet
from ssgan_tf.training.input_pipeline import InputPipeline
from ssgan_tf.training.state import TrainingState
from ssgan_tf.training.step import ReplicaStep

IMAGES = make_noise_images(16)
LABELS = np.arange(16) % 3
# With these, a step changes no weight that a loss depends on.
CONSTANT_WEIGHTS = {"train.generator_rate": 0, "train.discriminator_rate": 0, "model.spectral_norm": False}


def create_stored_stream(text):
    """The streams are part of the run format: a stored run must resume with the same values."""
    return np.random.Generator(np.random.PCG64(int.from_bytes(hashlib.sha256(text.encode()).digest(), "little")))


def augment_image(image, noise):
    """DiffAugment of one 8 px image, in the [-1, 1] units of its paper."""
    image = 2 * image - 1 + noise[0] - 0.5
    image = image.mean(2, keepdims=True) + (image - image.mean(2, keepdims=True)) * 2 * noise[1]
    image = image.mean() + (image - image.mean()) * (noise[2] + 0.5)
    top, left = (noise[3:5] * 3).astype(int)
    image = np.pad(image, [(1, 1), (1, 1), (0, 0)])[top : top + 8, left : left + 8]
    row, column = (noise[5:7] * 9).astype(int)
    image[max(0, row - 2) : row + 2, max(0, column - 2) : column + 2] = 0
    return (image + 1) / 2


def augment_images(images, noise):
    return np.float32(list(map(augment_image, images, noise, strict=True)))


@pytest.mark.parametrize("blocks", ["paper", "sngan", "plain", "whitened"])
def test_step_losses_match_numpy_with_augmentation_labels_and_penalty(blocks):
    overrides = {f"augment.{name}": True for name in ("flip", "color", "translation", "cutout")} | CONSTANT_WEIGHTS
    overrides |= {"model.blocks": blocks, "model.conditional": True, "model.classes": 3}
    overrides |= {"loss.self_supervision": "label_augmented", "loss.adversarial": "wasserstein"}
    definition = make_definition(overrides | {"loss.alpha": 0.3, "loss.beta": 0.7, "loss.penalty": 5})
    state = TrainingState(definition)
    rng = np.random.default_rng(0)
    for weight in state.discriminator.model.trainable_weights:  # The paper's initial scores are too small to compare.
        weight.assign(rng.normal(0, 0.2, weight.shape))
    (batches,) = InputPipeline(definition, ImageSet(IMAGES, np.arange(16), LABELS)).create_dataset(0).take(1)

    measurements = ReplicaStep(definition, state).run(batches)

    order = create_stored_stream("0/order/0").permutation(16)
    labels = tf.constant(LABELS[order])
    stream = create_stored_stream("0/noise/0")
    latents = 2 * stream.random((16, 6), "f") - 1 if blocks == "paper" else stream.standard_normal((16, 6), "f")
    flip_noise, mix, real_noise, fake_noise, generator_noise = np.split(stream.random((16, 23), "f"), [1, 2, 9, 16], 1)
    real = np.where(flip_noise[:, :, None, None] < 0.5, IMAGES[order, :, ::-1], IMAGES[order]) / 255
    generated = state.generator.model([tf.constant(latents), labels], training=True).numpy()
    real = augment_images(real, real_noise)
    fake = augment_images(generated, fake_noise)
    generator_fake = augment_images(generated, generator_noise)

    def compute_score(images):
        return state.discriminator.model([tf.convert_to_tensor(images), labels]).score

    def compute_log_likelihood(images, is_fake):
        logits = [state.discriminator.model(np.rot90(images[-4:], turns, (1, 2))).pretext_logits for turns in range(4)]
        return np.mean([special.log_softmax(logits[turns], 1)[:, 2 * turns + is_fake] for turns in range(4)])

    interpolated = tf.constant(real + mix[:, :, None, None] * (fake - real))
    with tf.GradientTape() as tape:
        tape.watch(interpolated)
        scores = compute_score(interpolated)
    slopes = np.sqrt(1e-4 + np.square(tape.gradient(scores, interpolated)).sum((1, 2, 3)))
    expected_d = np.mean(compute_score(fake) - compute_score(real)) + 5 * np.mean((slopes - 1) ** 2)
    expected_d -= 0.7 * (compute_log_likelihood(real, 0) + compute_log_likelihood(fake, 1))
    expected_g = -np.mean(compute_score(generator_fake))
    expected_g += 0.3 * (compute_log_likelihood(generator_fake, 1) - compute_log_likelihood(generator_fake, 0))
    assert float(measurements["loss_d"]) == pytest.approx(expected_d, rel=2e-5, abs=2e-5)
    assert float(measurements["loss_g"]) == pytest.approx(expected_g, rel=2e-5, abs=2e-5)


@pytest.mark.parametrize(
    ("blocks", "distribution"),
    [("paper", stats.uniform(-1, 2)), ("sngan", stats.norm), ("plain", stats.norm), ("whitened", stats.norm)],
)
def test_training_and_sampling_latents_have_the_familys_distribution(blocks, distribution):
    definition = make_definition({"model.blocks": blocks, "model.latent_size": 128})
    ((batch,),) = InputPipeline(definition, ImageSet(IMAGES, np.arange(16))).create_dataset(0).take(1)
    for latents in (batch.latents, definition.derive_latents(tf.range(16, dtype=tf.int64))):
        assert stats.kstest(latents.numpy().ravel(), distribution.cdf).pvalue > 0.01


def test_step_losses_with_the_relativistic_example_match_their_formulas():
    overrides = {"loss.adversarial": "custom:relativistic", "loss.regularizers": "custom:r1=30"} | CONSTANT_WEIGHTS
    definition = make_definition(overrides | {"loss.self_supervision": "none"}, EXAMPLES / "relativistic.py")
    state = TrainingState(definition)
    ((batch,),) = InputPipeline(definition, ImageSet(IMAGES, np.arange(16))).create_dataset(0).take(1)

    measurements = ReplicaStep(definition, state).run([batch])

    real = tf.constant(batch.images.numpy() / 255, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(real)
        real_scores = state.discriminator.model(real).score
    penalty = np.square(tape.gradient(real_scores, real)).sum() / 16 / 2
    margins = real_scores - state.discriminator.model(state.generator.model(batch.latents, training=True)).score
    assert float(measurements["penalty_r1"]) == pytest.approx(penalty, rel=1e-4)
    assert float(measurements["loss_d"]) == pytest.approx(np.logaddexp(0, -margins).mean() + 30 * penalty, rel=1e-4)
    assert float(measurements["loss_g"]) == pytest.approx(np.logaddexp(0, margins).mean(), rel=1e-4)
