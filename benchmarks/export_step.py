"""Write a preset's compiled training step as StableHLO, for `replay_step.py` on a machine without TensorFlow."""

import argparse
import json
import re
import sys
from pathlib import Path

import numpy as np
from measure import ROOT

sys.path.insert(0, str(ROOT))

import ssgan_tf  # isort: skip

import tensorflow as tf

from ssgan_tf.components import ModelDefinition, resolve_components
from ssgan_tf.config.data_spec import resolve_data_spec
from ssgan_tf.data.dataset import ImageSet
from ssgan_tf.models.layers import ComputeOptions
from ssgan_tf.models.variables import read_arrays
from ssgan_tf.training.input_pipeline import InputPipeline
from ssgan_tf.training.state import TrainingState
from ssgan_tf.training.step import ReplicaStep


def write_program(path, function, inputs, variables):
    """Write the program, and a manifest with the name of each parameter and of each output that updates one."""
    names_by_handle = {id(variable.handle): name for name, variable in variables.items()}
    captures = function.get_concrete_function(*inputs.values()).captured_inputs
    parameter_names = [*inputs, *(names_by_handle[id(handle)] for handle in captures)]
    get_ir = function.experimental_get_compiler_ir(*inputs.values())
    aliases = re.findall(r"\{(\d+)\}: \((\d+),", get_ir(stage="hlo").partition("\n")[0])
    # JAX's parser does not accept mhlo.copy. A reshape to the same type is the same identity.
    program = re.sub(
        r"mhlo\.copy (%[\w#]+)[^\n]*? : (tensor<[^>]*>)",
        r"stablehlo.reshape \1 : (\2) -> \2",
        get_ir(stage="stablehlo"),
    )
    path.with_suffix(".mlir").write_text(program)
    updates = {output: parameter_names[int(parameter)] for output, parameter in aliases}
    path.with_suffix(".json").write_text(json.dumps({"parameters": parameter_names, "updates": updates}))


def create_step(definition, pipeline, precision):
    """Return the step as a function of stacked images and latents, and its state."""
    state = TrainingState(definition, ComputeOptions(precision))
    step = ReplicaStep(definition, state)
    _, labels, _, noise = pipeline.read_arrays(0)

    def run_step(images, latents):
        pairs = zip(tf.unstack(images), tf.unstack(latents), strict=True)
        measurements = step.run([pipeline.create_batch(image, labels, latent, noise) for image, latent in pairs])
        return tf.stack([measurements[name] for name in ("loss_d", "loss_g", "weight_norm_d", "weight_norm_g")])

    return run_step, state


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--config", default="cifar10_sngan")
    options = parser.parse_args()
    options.output_directory.mkdir(parents=True, exist_ok=True)
    config = ssgan_tf.load_config(options.config, {"data.channels": 3})
    definition = ModelDefinition(config, resolve_data_spec(config), resolve_components(config))
    resolution = config.data.resolution
    pixels = np.random.default_rng(0).integers(0, 256, (256, resolution, resolution, 3), np.uint8)
    pipeline = InputPipeline(definition, ImageSet(pixels, np.arange(len(pixels))))
    images, _, latents, _ = map(
        np.stack, zip(*map(pipeline.read_arrays, range(config.train.discriminator_updates)), strict=True)
    )
    inputs = {"images": tf.constant(images), "latents": tf.constant(latents)}
    for precision in ("bfloat16", "float32"):
        run_step, state = create_step(definition, pipeline, precision)
        function = tf.function(run_step, jit_compile=True, autograph=False)
        write_program(options.output_directory / precision, function, inputs, state.get_variables())
    arrays = read_arrays(state.get_variables() | inputs)
    arrays["expected"] = tf.function(run_step, autograph=False)(*inputs.values())  # float32, without XLA.
    np.savez_compressed(options.output_directory / "arrays.npz", **arrays)


if __name__ == "__main__":
    main()
