"""Built-in variants, and users' own in every command."""

import itertools
import json
import shutil
import types
import typing

import keras
import numpy as np
import pytest
import tensorflow as tf
import tomli_w
from helpers import (
    EXAMPLES,
    TINY_OVERRIDES,
    assert_same_arrays,
    assert_within_one_level,
    make_definition,
    make_noise_images,
    make_tiny_config,
    make_tiny_flags,
    read_checkpoint,
    read_event_steps,
    read_log,
    start_command,
    wait_for_exit,
)

import ssgan_tf
from ssgan_tf import UserError
from ssgan_tf.cli.main import run
from ssgan_tf.config import schema
from ssgan_tf.data.dataset import ImageSet
from ssgan_tf.evaluation.extractors import EXTRACTORS
from ssgan_tf.models.architectures import ARCHITECTURES
from ssgan_tf.objectives.adversarial import ADVERSARIAL_LOSSES
from ssgan_tf.objectives.pretext import PRETEXT_TASKS
from ssgan_tf.training.devices import configure_devices
from ssgan_tf.training.trainer import Trainer

EXTENSIONS = [EXAMPLES / name for name in ("jigsaw.py", "small_network.py", "relativistic.py")]
EXTENSION_FLAGS = [f"--extension={path}" for path in EXTENSIONS]
ALL_CUSTOM = {
    "model.blocks": "custom:small",
    "model.conditional": True,
    "loss.self_supervision": "custom:jigsaw",
    "loss.adversarial": "custom:relativistic",
    "loss.regularizers": "custom:r1",
    "train.steps": 4,
    "train.snapshot_every": 4,
}


@pytest.fixture(scope="module")
def custom_run(source, tmp_path_factory):
    return ssgan_tf.train(make_tiny_config(source, ALL_CUSTOM), tmp_path_factory.mktemp("custom"), extension=EXTENSIONS)


def make_extension(**tables):
    module = types.ModuleType("in_memory")
    vars(module).update(tables)
    return module


def test_every_choice_in_the_schema_has_an_implementation():
    assert set(ARCHITECTURES) == set(typing.get_args(schema.Blocks))
    assert set(ADVERSARIAL_LOSSES) == set(typing.get_args(schema.Adversarial))
    assert set(PRETEXT_TASKS) == set(typing.get_args(schema.SelfSupervision))
    assert {"none", *EXTRACTORS} == set(typing.get_args(schema.Extractor))


def test_jigsaw_views_are_the_permutations_that_their_targets_name():
    task = make_definition({"loss.self_supervision": "custom:jigsaw"}, EXTENSIONS).components.pretext_task
    images = make_noise_images(2, 4).astype(np.float32)

    views, targets = task.create_views(tf.constant(images), tf.constant([[0.0, 0.3, 0.999], [0.1, 0.5, 0.7]]))

    def split_quadrants(image):
        return np.array([image[:2, :2], image[:2, 2:], image[2:, :2], image[2:, 2:]])

    assert targets.numpy().tolist() == [0, 7, 23, 2, 12, 16]
    permutations = list(map(list, itertools.permutations(range(4))))
    for index, (view, target) in enumerate(zip(views.numpy(), targets.numpy(), strict=True)):
        np.testing.assert_array_equal(split_quadrants(view), split_quadrants(images[index // 3])[permutations[target]])


def test_custom_components_are_trained_logged_and_exported(custom_run):
    first, last = (read_checkpoint(custom_run.run.path, step) for step in (2, 4))
    kernel_names = [
        name for name in first if name.endswith("/kernel") and name.startswith(("generator/", "discriminator/"))
    ]
    assert [np.array_equal(first[name], last[name]) for name in kernel_names] == [False] * 9
    tags = {"jigsaw/jigsaw_accuracy", "jigsaw/jigsaw_accuracy_held_out", "loss_terms/jigsaw_d", "loss_terms/penalty_r1"}
    assert tags <= read_event_steps(custom_run.run.path).keys()

    generator, discriminator = (
        tf.saved_model.load(str(custom_run.run.export_directory / name / "1"))
        for name in ("generator", "discriminator")
    )
    images = generator.signatures["pixels"](seed=tf.constant([4], tf.int64), label=tf.constant([2], tf.int64))["images"]
    assert_within_one_level(images, custom_run.sample([4], 2))
    assert discriminator.signatures["serving_default"](images=images)["jigsaw_logits"].shape == (1, 24)


@pytest.mark.parametrize(
    "arguments",
    [
        ["sample"],
        ["evaluate", "--eval.extractor=pixels"],
        ["export"],
        ["features", "--blocks=all"],
        ["probe"],
        ["train"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_command_needs_the_extension_flag_and_works_with_it(custom_run, arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = [*arguments, f"--run_dir={shutil.copytree(custom_run.run.path, tmp_path / 'run')}"]

    assert run(command) == 2
    error = capsys.readouterr().err
    assert "--extension=" in error
    assert "jigsaw.py" in error
    assert run([*command, *EXTENSION_FLAGS]) == 0


def test_resume_with_custom_components_and_dropout_is_exact_on_one_and_two_replicas(custom_run, source, tmp_path):
    two_replica_flags = ["--cpu_replicas=2", *EXTENSION_FLAGS]
    wait_for_exit(start_command("train", *two_replica_flags, *make_tiny_flags(source, tmp_path / "two", ALL_CUSTOM)))
    for name, original in (("one resumed", custom_run.run.path), ("two resumed", tmp_path / "two")):
        shutil.copytree(original, tmp_path / name)
        (tmp_path / name / "checkpoints/4.npz").unlink()

    assert run(["train", f"--run_dir={tmp_path / 'one resumed'}", *EXTENSION_FLAGS]) == 0
    wait_for_exit(start_command("train", f"--run_dir={tmp_path / 'two resumed'}", *two_replica_flags))

    assert_same_arrays(read_checkpoint(tmp_path / "one resumed", 4), read_checkpoint(custom_run.run.path, 4))
    assert_same_arrays(read_checkpoint(tmp_path / "two resumed", 4), read_checkpoint(tmp_path / "two", 4))


def test_load_imports_nothing_that_a_run_names_and_warns_of_a_changed_file(custom_run, tmp_path, capsys):
    run_directory = shutil.copytree(custom_run.run.path, tmp_path / "run")
    edited_path = run_directory / "jigsaw.py"
    edited_path.write_text(EXTENSIONS[0].read_text() + "\nprint('imported')")

    with pytest.raises(UserError, match=r"extension="):
        ssgan_tf.load(run_directory)
    assert capsys.readouterr().out == ""
    ssgan_tf.load(run_directory, extension=[edited_path, *EXTENSIONS[1:]])
    output = capsys.readouterr()
    assert output.out == "imported\n"
    assert "jigsaw.py has changed" in output.err


def test_sweep_forwards_the_extension_and_its_trial_has_another_loss(trained, source, tmp_path):
    settings = TINY_OVERRIDES | {"data.source": str(source), "train.steps": 1, "model.self_modulation": True}
    (tmp_path / "sweep.toml").write_text(
        tomli_w.dumps(settings | {"grid": {"loss.self_supervision": ["custom:jigsaw"]}})
    )
    command = ["sweep", f"--sweep={tmp_path / 'sweep.toml'}", f"--run_dir={tmp_path / 'runs'}"]
    assert run(command) == 2
    assert not (tmp_path / "runs").exists()

    assert run([*command, EXTENSION_FLAGS[0]]) == 0

    (run_directory,) = (tmp_path / "runs").iterdir()
    record = read_log(run_directory)[0]
    baseline = read_log(trained.run.path)[0]
    assert record["adversarial_d"] == pytest.approx(baseline["adversarial_d"], rel=1e-5)
    assert record["loss_d"] == pytest.approx(record["adversarial_d"] + record["jigsaw_d"])
    assert abs(record["loss_d"] - baseline["loss_d"]) > 0.5
    assert json.loads((run_directory / "run.json").read_text())["extensions"][0]["name"] == "jigsaw.py"


def test_sweep_refuses_an_extension_that_a_new_process_cannot_load(tmp_path):
    (tmp_path / "sweep.toml").write_text("")
    with pytest.raises(UserError, match=r"to a \.py file"):
        ssgan_tf.sweep(tmp_path / "sweep.toml", tmp_path / "runs", extension=make_extension())


class DuplicateNames(keras.Model):
    def __init__(self):
        super().__init__()
        self.first = keras.layers.Dense(3, name="dense")
        self.second = keras.layers.Dense(3, name="dense")

    def call(self, images):
        return self.second(self.first(images))[:, 0, 0]


def build_regularized_trunk(*_):
    return keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(3, kernel_regularizer="l2")])


SNGAN = ARCHITECTURES["sngan"]
SCALAR_LOSS = ssgan_tf.AdversarialLoss(lambda real, fake: tf.reduce_mean(fake - real), lambda real, fake: -fake)


@pytest.mark.parametrize(
    ("key", "table_name", "entry", "message"),
    [
        ("model.blocks", "ARCHITECTURES", SNGAN._replace(build_trunk=lambda *_: DuplicateNames()), "Two weights"),
        ("model.blocks", "ARCHITECTURES", SNGAN._replace(build_trunk=build_regularized_trunk), "would not apply"),
        ("model.blocks", "ARCHITECTURES", SNGAN._replace(build_trunk=lambda *_: keras.layers.ReLU()), r"\[N, D\]"),
        (
            "model.blocks",
            "ARCHITECTURES",
            SNGAN._replace(build_generator=lambda *_: keras.layers.ReLU()),
            r"not \(8, 8, 3\)",
        ),
        ("loss.adversarial", "ADVERSARIAL_LOSSES", SCALAR_LOSS, "one value for each example"),
        ("loss.self_supervision", "PRETEXT_TASKS", type(PRETEXT_TASKS["rotation"]), "must be an instance"),
        ("loss.self_supervision", "REGULARIZERS", None, r'PRETEXT_TASKS\["mine"\]'),
    ],
)
def test_invalid_component_is_refused_with_the_cause(key, table_name, entry, message):
    with pytest.raises(UserError, match=message):
        definition = make_definition({key: "custom:mine"}, make_extension(**{table_name: {"mine": entry}}))
        Trainer(
            definition, configure_devices(definition.config), ImageSet(make_noise_images(4), np.arange(4))
        ).trace_step()


def test_train_calls_callbacks_in_order_logs_their_values_and_stops_on_request(source, tmp_path):
    events = []

    class RecordingCallback(ssgan_tf.Callback):
        def on_train_begin(self, generator, discriminator):
            events.append((generator.name, discriminator.name))

        def on_step_end(self, step):
            events.append(step)
            self.stop_training = step == 2

        def on_log(self, record):
            record["doubled"] = np.float32(2 * record["step"])

        def on_snapshot(self, run):
            events.append((run.step, run.sample([0]).shape))

        def on_evaluate(self, record):
            events.append("fd_pixels" in record)

    config = make_tiny_config(source, {"eval.extractor": "pixels", "model.blocks": "plain"})
    assert ssgan_tf.train(config, tmp_path, callbacks=[RecordingCallback()]).step == 2

    assert events == [("generator", "discriminator"), 1, 2, (2, (1, 8, 8, 3)), True]
    assert [record["doubled"] for record in read_log(tmp_path)] == [2, 4]
    assert read_event_steps(tmp_path)["other/doubled"] == [1, 2]
