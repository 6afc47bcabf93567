import dataclasses
import weakref

import numpy as np
import pytest
from helpers import make_definition, make_noise_images

from ssgan_tf.data.dataset import ImageSet
from ssgan_tf.models.variables import read_arrays
from ssgan_tf.training.devices import configure_devices, select_precision
from ssgan_tf.training.trainer import Trainer

IMAGES = ImageSet(make_noise_images(40), np.arange(40), np.arange(40) % 3)
ALL_AUGMENTATIONS = {f"augment.{name}": True for name in ("flip", "color", "translation", "cutout")}


def run_training_steps(overrides, step_count=1, use_xla=False):
    """Return the variables before training and after each step, and the last measurements."""
    definition = make_definition(overrides)
    trainer = Trainer(definition, dataclasses.replace(configure_devices(definition.config), use_xla=use_xla), IMAGES)
    history = [read_arrays(trainer.state.get_variables())]
    for _ in range(step_count):
        measurements = trainer.run_step()
        history.append(read_arrays(trainer.state.get_variables()))
    trainer.close()
    return history, {name: float(value) for name, value in measurements.items()}


def compute_gradient_vector(overrides, use_xla=False):
    """With beta1=0, Adam's first moment is the last gradient."""
    (_, arrays), _ = run_training_steps(overrides, use_xla=use_xla)
    return np.concatenate([value.ravel() for name, value in arrays.items() if "_adam/mean/" in name])


@pytest.mark.parametrize(
    "overrides",
    [
        {"loss.self_supervision": "none", "loss.adversarial": "non_saturating"},
        {"loss.self_supervision": "multiclass", "loss.adversarial": "least_squares", "model.blocks": "paper"}
        | ALL_AUGMENTATIONS,
        {"loss.adversarial": "wasserstein", "loss.penalty": 10, "model.spectral_norm": False},
        {"model.conditional": True, "model.classes": 3, "model.self_modulation": True, "loss.penalty": 1},
        {"model.blocks": "plain", "model.conditional": True, "model.classes": 3, "loss.penalty": 1},
        {"model.blocks": "whitened", "loss.self_supervision": "label_augmented", "loss.penalty": 1},
    ],
)
def test_step_updates_every_kernel_the_configured_number_of_times(overrides):
    (before, after), measurements = run_training_steps(overrides | {"train.discriminator_updates": 3})

    assert (after["step"], after["generator_adam/updates"], after["discriminator_adam/updates"]) == (1, 1, 3)
    assert np.isfinite(list(measurements.values())).all()
    for name in before:
        if name.endswith(("kernel", "vector")) and "score_head.spectral" not in name:
            assert not np.array_equal(before[name], after[name]), name


def test_step_with_rotation_only_has_no_generator():
    (_, after), measurements = run_training_steps({"loss.self_supervision": "rotation_only"})
    assert not any("generator" in name for name in after)
    assert measurements["loss_d"] == measurements["rotation_d"]


def test_averaged_weights_have_a_half_life_proportional_to_the_step():
    history, _ = run_training_steps({"train.average_half_life": 0.5}, 2)  # At step 2 the half-life is one step.
    name = "generator/project/kernel"
    expected = (history[1][f"averaged_{name}"] + history[2][name]) / 2
    np.testing.assert_allclose(history[2][f"averaged_{name}"], expected, atol=1e-7)


def test_learning_rates_and_alpha_decay_linearly():
    decayed, measurements = run_training_steps({"train.decay_steps": 4, "train.decay": "both", "loss.alpha": 0.8}, 2)
    expected_loss = measurements["adversarial_g"] + 0.6 * measurements["rotation_g"]
    assert measurements["loss_g"] == pytest.approx(expected_loss, abs=1e-6)

    constant, _ = run_training_steps({"loss.alpha": 0.8}, 2)
    name = "discriminator/block0.conv1/kernel"
    np.testing.assert_allclose(
        decayed[2][name] - decayed[1][name], 0.75 * (constant[2][name] - constant[1][name]), atol=1e-7
    )


GRADIENT_OVERRIDES = ALL_AUGMENTATIONS | {
    "model.self_modulation": True,
    "train.discriminator_rate": 0,
    "model.blocks": "paper",
}


@pytest.fixture(scope="module")
def float32_gradients():
    return compute_gradient_vector(GRADIENT_OVERRIDES)


@pytest.mark.parametrize(
    ("dtype", "use_xla", "tolerance"),
    [("float32", True, 1e-4), ("float16", True, 0.03), ("float16", False, 0.03), ("bfloat16", False, 0.15)],
)
def test_step_with_xla_or_16_bits_gives_the_float32_gradients(float32_gradients, dtype, use_xla, tolerance):
    gradients = compute_gradient_vector(GRADIENT_OVERRIDES | {"train.precision": dtype}, use_xla)
    assert 0 < np.linalg.norm(gradients - float32_gradients) < tolerance * np.linalg.norm(float32_gradients)


def test_trainer_traces_once_and_one_mirrored_device_has_the_graph_of_single():
    definition = make_definition()
    op_counts = {}
    for strategy in ("single", "mirrored"):
        trainer = Trainer(definition, configure_devices(definition.config, strategy), IMAGES)
        graph = trainer.trace_step()
        for _ in range(3):
            trainer.run_step()
        trainer.close()
        assert trainer.step_function.experimental_get_tracing_count() == 1
        executed_types = [op.type for op in graph.get_operations() if op.outputs and op.outputs[0].consumers()]
        op_counts[strategy] = list(
            map(executed_types.count, ("Conv2D", "Conv2DBackpropFilter", "FusedBatchNormV3", "AddN"))
        )
    assert op_counts["mirrored"] == op_counts["single"]
    # The generator has 4 convolutions and 3 batch norms, and runs once. The discriminator has 6 convolutions.
    assert op_counts["single"][1:3] == [4 + 6, 3]


def test_trainer_close_destroys_the_input_iterator():
    definition = make_definition({"model.blocks": "plain"})
    trainer = Trainer(definition, configure_devices(definition.config), IMAGES)
    trainer.run_step()
    resource = weakref.ref(trainer.iterator._iterators[0]._iterator._multi_device_iterator_resource)
    trainer.close()
    assert resource() is None


@pytest.mark.parametrize(
    ("capability", "cpu_flags", "expected"),
    [
        ((9, 0), "", "bfloat16"),
        ((7, 5), "avx512_bf16", "float16"),
        ((6, 1), "", "float32"),
        (None, "amx_bf16", "bfloat16"),
        (None, "avx2 avx512f", "float32"),
    ],
)
def test_select_precision_follows_the_hardware(capability, cpu_flags, expected):
    assert select_precision("auto", capability, cpu_flags) == expected
    assert select_precision("float32", capability, cpu_flags) == "float32"
