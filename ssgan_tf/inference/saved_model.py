"""Write, verify and publish versions of a SavedModel for TF Serving."""

import errno
import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from ssgan_tf.components import ModelDefinition
from ssgan_tf.errors import SsganError
from ssgan_tf.inference.signatures import ServingModel, create_discriminator_model, create_generator_model
from ssgan_tf.inference.warmup import write_warmup
from ssgan_tf.io.filesystem import commit_atomically, create_temporary_path, remove_atomically
from ssgan_tf.runs.checkpoints import Arrays, list_numbered_entries
from ssgan_tf.runtime.startup import disable_tf32, translate_resource_errors

_ORIGIN_FILE = "assets.extra/ssgan.json"
_MODEL_FACTORIES = {"generator": create_generator_model, "discriminator": create_discriminator_model}


@disable_tf32()
def export_network(definition: ModelDefinition, weights: Arrays, model_directory: Path, step: int) -> Path:
    """Publish the next version in `model_directory`, whose name is the network's, once its outputs are verified."""
    model = _MODEL_FACTORIES[model_directory.name](definition, weights)
    max_row_count = min(1024, max(64, 2**20 // definition.data_spec.resolution**2))  # Bounds a request's memory.
    signatures = {}
    for name, function in model.functions.items():
        specs = {
            key: tf.TensorSpec([None, *value.shape[1:]], value.dtype, key)
            for key, value in model.requests[name].items()
        }
        signatures[name] = tf.function(
            _limit_row_count(function, max_row_count), autograph=False
        ).get_concrete_function(**specs)
    root = tf.Module()
    # The built-in layers embed their weights as constants. Those of stock Keras layers must be tracked.
    root.captured_variables = [
        variable
        for signature in signatures.values()
        for variable in signature.variables
        if any(variable.handle is tensor for tensor in signature.captured_inputs)
    ]
    model_directory.mkdir(parents=True, exist_ok=True)
    with translate_resource_errors(), create_temporary_path(model_directory.parent) as directory:
        tf.saved_model.save(root, str(directory), signatures)
        write_warmup(directory, model.requests)
        origin = {"step": step, "weights_sha256": _compute_digest(weights), "max_rows": max_row_count}
        (directory / _ORIGIN_FILE).write_text(json.dumps(origin))
        _verify_saved_model(directory, model, model_directory)
        version_path = _commit_next_version(directory, model_directory)
    for version in list_numbered_entries(model_directory)[: -definition.config.train.keep_exports]:
        remove_atomically(model_directory / str(version))
    return version_path


def find_current_export(weights: Arrays, model_directory: Path, step: int) -> Path | None:
    """Return the newest version in `model_directory` if it holds exactly `weights`, the snapshot of `step`."""
    for version in list_numbered_entries(model_directory)[-1:]:
        origin_path = model_directory / str(version) / _ORIGIN_FILE
        origin = json.loads(origin_path.read_text()) if origin_path.exists() else {}
        if (origin.get("step"), origin.get("weights_sha256")) == (step, _compute_digest(weights)):
            return model_directory / str(version)
    return None


def _compute_digest(weights: Arrays) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(name.encode() + weights[name].tobytes())
    return digest.hexdigest()


def _limit_row_count(function: Callable[..., Any], max_row_count: int) -> Callable[..., Any]:
    """Wrap a signature so that it checks its inputs' row counts before it computes anything."""

    def call_with_limit(**inputs: tf.Tensor) -> Any:
        row_counts = tf.stack([tf.shape(value)[0] for value in inputs.values()])
        message = f"A request has at most {max_row_count} rows, and equally many in each input. Got"
        is_valid = tf.reduce_all((row_counts <= max_row_count) & (row_counts == row_counts[0]))
        with tf.control_dependencies([tf.Assert(is_valid, [message, row_counts])]):
            checked_inputs = {name: tf.identity(value) for name, value in inputs.items()}
        return function(**checked_inputs)

    return call_with_limit


def _verify_saved_model(directory: Path, model: ServingModel, model_directory: Path) -> None:
    # TensorFlow's loader treats its path as a glob pattern, so it fails on a path with brackets.
    with tempfile.TemporaryDirectory() as copy_directory:
        reloaded = tf.saved_model.load(shutil.copytree(directory, copy_directory, dirs_exist_ok=True))
    for name, inputs in model.requests.items():
        outputs = reloaded.signatures[name](**{key: tf.constant(value) for key, value in inputs.items()})
        if not model.outputs_match(outputs):
            raise SsganError(
                f"The {name} signature of {model_directory} differs from the live model, so it was not published."
            )


def _commit_next_version(directory: Path, model_directory: Path) -> Path:
    while True:
        version_path = model_directory / str(max(list_numbered_entries(model_directory), default=0) + 1)
        try:
            commit_atomically(directory, version_path)
        except OSError as error:
            if error.errno not in (
                errno.ENOTEMPTY,
                errno.EEXIST,
            ):  # These mean that a concurrent export took the number.
                raise
        else:
            return version_path
