import keras
import numpy as np
import pytest
from helpers import EXAMPLES, make_definition

from ssgan_tf import Architecture
from ssgan_tf.inference.calibration import recalibrate_batch_norm
from ssgan_tf.models.variables import get_named_variables, read_arrays


@pytest.mark.parametrize(
    ("blocks", "dense_name", "statistic_names"),
    [
        ("sngan", "project", ["block0.norm1/mean", "block0.norm1/variance"]),
        ("custom:small", "dense", ["batch_normalization/moving_mean", "batch_normalization/moving_variance"]),
    ],
)
def test_recalibrate_batch_norm_measures_the_statistics_of_the_given_weights(blocks, dense_name, statistic_names):
    definition = make_definition({"train.batch_size": 64, "model.blocks": blocks}, EXAMPLES / "small_network.py")
    weights = read_arrays(get_named_variables(definition.build_generator()))
    weights[f"{dense_name}/bias"] += 5

    mean, variance = map(recalibrate_batch_norm(definition, weights, None).get, statistic_names)

    # The first batch norm sees a linear map of standard normal latents, plus that bias.
    expected_variance = np.square(weights[f"{dense_name}/kernel"]).sum(0).reshape(-1, len(mean)).mean(0)
    np.testing.assert_allclose(mean, 5, atol=0.03)
    np.testing.assert_allclose(variance, expected_variance, rtol=0.1)


def test_recalibrate_batch_norm_keeps_other_non_trainable_weights():
    def build_generator(model, data_spec, options):
        constant = keras.layers.Dense(192, kernel_initializer="ones", trainable=False, name="constant")
        return keras.Sequential([keras.Input((6,)), constant, keras.layers.Reshape((8, 8, 3))])

    definition = make_definition()
    definition = definition._replace(
        components=definition.components._replace(architecture=Architecture(build_generator, None))
    )
    weights = recalibrate_batch_norm(definition, read_arrays(get_named_variables(definition.build_generator())), None)
    assert sum(value.sum() for value in weights.values()) == 6 * 192
