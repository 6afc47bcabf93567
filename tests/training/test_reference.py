"""The step against what google/compare_gan (commit 19922d3) computes on fixed weights and synthetic images."""

import re
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import make_definition

from ssgan_tf import load_config
from ssgan_tf.models.layers import ComputeOptions
from ssgan_tf.training.input_pipeline import Batch
from ssgan_tf.training.state import TrainingState
from ssgan_tf.training.step import ReplicaStep

RENAMES = [
    (r"B(\d)/", lambda match: f"block{int(match[1]) - 1}."),
    (r"(up|down|same)_conv_shortcut", "shortcut"),
    (r"(up|down|same)_conv", "conv"),
    (r"\.bn", ".norm"),
    ("fc_noise", "project"),
    ("final_norm", "norm"),
    ("final_conv", "to_pixels"),
    ("disc_final_fc", "score_head"),
    ("_rotation/score_classify", "/rotation_head"),
    ("/sbn/", "."),
    ("gamma", "scale"),
    ("beta", "shift"),
]


def convert_name(name):
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def set_reference_weights(state, reference):
    variables = state.get_variables()
    for name, shape in zip(reference["weight_names"], reference["weight_shapes"], strict=True):
        value = np.random.RandomState(zlib.crc32(name.encode())).normal(
            0, 0.02, [int(size) for size in shape.split("x")]
        )
        value += name.endswith(("gamma", "gamma/bias"))
        if not name.endswith("up_conv1/bias"):  # A batch norm cancels it, so it is omitted.
            variables[convert_name(name)].assign(value.astype(np.float32))
        if name.startswith("discriminator") and name.endswith("kernel"):
            right = np.linalg.svd(value.reshape(-1, value.shape[-1]), full_matrices=False)[2]
            variables[convert_name(name).replace("/kernel", ".spectral/vector")].assign(right[:1].T.astype(np.float32))


@pytest.mark.parametrize("winograd", [False, True])
@pytest.mark.parametrize("norm", ["bn", "sbn"])
def test_step_gives_the_authors_images_losses_and_gradients(norm, winograd):
    reference = np.load(Path(__file__).parents[1] / "reference" / f"ssgan_cifar10_{norm}.npz")
    settings = {"data.channels": 3, "model.self_modulation": norm == "sbn", "train.batch_size": 8}
    # With learning rates of 0 both losses see the same weights. With beta1=0, Adam's first moment is the gradient.
    config = load_config("cifar10_paper", settings | {"train.generator_rate": 0, "train.discriminator_rate": 0})
    definition = make_definition(config=config)
    state = TrainingState(definition, ComputeOptions(use_winograd=winograd))
    set_reference_weights(state, reference)
    batch = Batch(tf.constant(reference["images"]), None, tf.constant(reference["latents"]), {})

    measurements = ReplicaStep(definition, state).run((batch,))

    fakes = state.generator.model(batch.latents, training=True)
    real_output = state.discriminator.model(tf.constant(reference["images"] / 255, tf.float32))
    fake_output = state.discriminator.model(fakes)
    actual_values = {
        "fakes": fakes,
        "real_score": real_output.score[:, None],
        "fake_score": fake_output.score[:, None],
        "real_rotation_logits": real_output.pretext_logits,
        "fake_rotation_logits": fake_output.pretext_logits,
        "rotation_loss_real": measurements["rotation_d"],
        "rotation_loss_fake": measurements["rotation_g"],
        "loss_d": measurements["loss_d"],
        "loss_g": measurements["loss_g"],
    }
    for name, value in actual_values.items():
        np.testing.assert_allclose(value, reference[name], atol=1e-4, rtol=0, err_msg=name)
    variables = state.get_variables()
    for name, expected in zip(reference["weight_names"], reference["gradient_norms"], strict=True):
        gradient = 0 if name.endswith("up_conv1/bias") else variables[convert_name(name).replace("/", "_adam/mean/", 1)]
        assert np.linalg.norm(np.ravel(gradient)) == pytest.approx(expected, rel=0.005, abs=1e-6), name
