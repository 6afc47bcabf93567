"""The serving signatures of the generator and of the discriminator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ssgan_tf.components import ModelDefinition
from ssgan_tf.inference.features import DiscriminatorRunner
from ssgan_tf.inference.sampler import Sampler, get_default_labels
from ssgan_tf.models.layers import ComputeOptions
from ssgan_tf.runs.checkpoints import Arrays
from ssgan_tf.runtime.seeding import create_rng

# Direct convolution, because the server may have a GPU. Fused kernels and σ are computed once, at export.
_SERVING_OPTIONS = ComputeOptions(constant_weights=True)

type Outputs = dict[str, tf.Tensor]


class ServingModel(NamedTuple):
    """A function and an example request for each signature, and a check of a response against the live network."""

    functions: dict[str, Callable[..., Outputs]]
    requests: dict[str, Arrays]
    outputs_match: Callable[[Outputs], bool]


def create_generator_model(definition: ModelDefinition, weights: Arrays) -> ServingModel:
    sampler = Sampler(definition, weights, _SERVING_OPTIONS)
    class_count = definition.data_spec.class_count

    def is_valid(label: tf.Tensor) -> tf.Tensor:
        return (label >= 0) & (label < class_count)

    def render_latents(latent: tf.Tensor, label: tf.Tensor | None = None) -> Outputs:
        if label is None:
            return {"images": sampler.render(latent, tf.zeros(tf.shape(latent)[:1], tf.int64))}
        # A server batches the rows of several clients, so an invalid label blanks its row and raises no error.
        images = sampler.render(latent, tf.where(is_valid(label), label, tf.zeros_like(label)))
        return {"images": tf.where(is_valid(label)[:, None, None, None], images, tf.zeros_like(images))}

    def render_seeds(seed: tf.Tensor, label: tf.Tensor | None = None) -> Outputs:
        return render_latents(definition.derive_latents(seed), label)

    def render_png(seed: tf.Tensor, label: tf.Tensor | None = None) -> Outputs:
        # Serving's REST API sends base64 only for a name that ends in _bytes. EncodePng fails on an empty batch.
        png_bytes = tf.map_fn(_encode_png, render_seeds(seed, label)["images"], fn_output_signature=tf.string)
        return {"png_bytes": png_bytes if label is None else tf.where(is_valid(label), png_bytes, "")}

    seeds = np.arange(2, dtype=np.int64)
    label_input = {"label": get_default_labels(seeds, class_count)} if class_count else {}
    seed_request = {"seed": seeds} | label_input
    latent_request = {"latent": definition.derive_latents(tf.constant(seeds)).numpy()} | label_input
    (expected_images,) = Sampler(definition, weights, ComputeOptions()).iterate_batches(seeds)

    def outputs_match(outputs: Outputs) -> bool:
        images = outputs["images"] if "images" in outputs else [tf.io.decode_png(data) for data in outputs["png_bytes"]]
        return bool(np.abs(np.array(images, int) - expected_images).max() <= 1)

    return ServingModel(
        {"serving_default": render_png, "pixels": render_seeds, "from_latent": render_latents},
        {"serving_default": seed_request, "pixels": seed_request, "from_latent": latent_request},
        outputs_match,
    )


def create_discriminator_model(definition: ModelDefinition, weights: Arrays) -> ServingModel:
    runner = DiscriminatorRunner(definition, weights, _SERVING_OPTIONS)
    images = create_rng(0, "export").integers(0, 256, (2, *runner.image_shape), np.uint8)
    expected_outputs = DiscriminatorRunner(definition, weights, ComputeOptions()).compute_outputs(tf.constant(images))

    def outputs_match(outputs: Outputs) -> bool:
        return all(
            np.abs(outputs[name] - expected).max() <= 1e-2 * (1 + np.abs(expected).max())
            for name, expected in expected_outputs.items()
        )

    return ServingModel(
        {"serving_default": runner.compute_outputs}, {"serving_default": {"images": images}}, outputs_match
    )


@tf.autograph.experimental.do_not_convert
def _encode_png(image: tf.Tensor) -> tf.Tensor:
    return tf.io.encode_png(image)
