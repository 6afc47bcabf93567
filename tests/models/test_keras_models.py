"""`run.generator` and `run.discriminator` as ordinary Keras models."""

import subprocess
import sys

import keras
import numpy as np
import pytest
from helpers import EXAMPLES, ROOT, assert_same_arrays, assert_within_one_level, make_definition, make_noise_images

import ssgan_tf
from ssgan_tf.models.variables import get_named_variables, read_arrays

pytestmark = pytest.mark.filterwarnings("ignore:Gradients do not exist")


def test_predict_matches_sample_and_features(trained):
    images = trained.sample(range(5))

    assert_within_one_level(
        np.rint(255 * trained.generator.predict(trained.derive_latents(range(5)), verbose=0)), images
    )
    for inputs in (images, images / 255):
        features = trained.discriminator.predict(inputs, batch_size=2, verbose=0).features
        np.testing.assert_allclose(features, trained.features(images)["features"], atol=1e-4)


def test_summary_has_the_output_shape_of_every_layer(trained, capsys):
    trained.generator.summary()
    trained.discriminator.summary(expand_nested=True)

    text = capsys.readouterr().out
    assert all(shape in text for shape in ("(None, 8, 8, 3)", "(None, 4, 4, 8)", "(None, 4)"))
    assert "?" not in text


@pytest.mark.parametrize("is_trainable", [True, False])
def test_fit_of_a_functional_model_trains_the_trunk_unless_it_is_frozen(trained, is_trainable):
    discriminator = ssgan_tf.load(trained.run.path).discriminator
    discriminator.trainable = is_trainable
    before = read_arrays(get_named_variables(discriminator.trunk))
    images = keras.Input((8, 8, 3))
    model = keras.Model(images, keras.layers.Dense(10)(discriminator(images).features))
    model.compile("adam", "mse")

    model.fit(make_noise_images(10) / 255, np.ones((10, 10)), batch_size=4, verbose=0)

    after = read_arrays(get_named_variables(discriminator.trunk))
    assert [not np.array_equal(before[name], after[name]) for name in before] == [is_trainable] * 18


def test_fit_trains_a_generator_with_a_dynamic_batch_size(trained):
    generator = ssgan_tf.load(trained.run.path).generator
    latents = keras.Input((6,))
    model = keras.Model(latents, generator(latents))
    model.compile(keras.optimizers.Adam(0.01), "mse")

    history = model.fit(
        trained.derive_latents(range(10)), np.zeros((10, 8, 8, 3)), batch_size=4, epochs=5, verbose=0, shuffle=False
    )

    assert history.history["loss"][-1] < history.history["loss"][0] / 2


@pytest.mark.parametrize("blocks", ["paper", "sngan", "plain", "whitened", "custom:small"])
def test_keras_file_round_trips_weights_and_outputs(blocks, tmp_path):
    overrides = {"model.blocks": blocks, "model.conditional": True, "model.classes": 3, "model.self_modulation": True}
    definition = make_definition(overrides | {"data.resolution": 16}, EXAMPLES / "small_network.py")
    rng = np.random.default_rng(0)
    labels = np.array([0, 2])
    values = rng.normal(size=(2, 6)).astype(np.float32)
    for network in (definition.build_generator(), definition.build_discriminator()):
        network.set_weights([weight + 0.1 * rng.random(weight.shape) for weight in network.get_weights()])
        network.save(tmp_path / "network.keras")

        loaded = keras.saving.load_model(tmp_path / "network.keras")

        assert_same_arrays(dict(enumerate(loaded.get_weights())), dict(enumerate(network.get_weights())))
        expected = network([values, labels])
        keras.tree.map_structure(np.testing.assert_array_equal, loaded([values, labels]), expected)
        values = np.asarray(keras.tree.flatten(expected)[0])


def test_keras_file_loads_in_a_new_process_after_the_documented_import(trained, tmp_path):
    trained.discriminator.save(tmp_path / "network.keras")
    script = "import sys, ssgan_tf.models, keras; print(keras.saving.load_model(sys.argv[1]).count_params())"
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "network.keras"], cwd=ROOT, text=True)
    assert int(output) == trained.discriminator.count_params()
