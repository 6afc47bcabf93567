"""The feature extractors by which image sets are compared."""

import functools
import hashlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tqdm import tqdm

from ssgan_tf.config.schema import EvalConfig
from ssgan_tf.errors import UserError
from ssgan_tf.evaluation import inception, resnet18
from ssgan_tf.io.filesystem import expand_path
from ssgan_tf.ops.convolution import pad_to_minimum_batch_size
from ssgan_tf.ops.pixels import normalize_pixels
from ssgan_tf.runtime.startup import disable_tf32

_PIXELS_RESOLUTION = 16


class Features(NamedTuple):
    values: np.ndarray
    logits: np.ndarray | None


class Extractor(NamedTuple):
    """`digest` identifies the weights. `network` maps a uint8 batch to features, and logits if it has any."""

    name: str
    digest: str
    network: Callable[[np.ndarray], tuple[Any, Any]]

    @disable_tf32()
    def extract_features(self, batches: Iterable[np.ndarray], image_count: int) -> Features:
        values = []
        logits = []
        with (
            tqdm(desc=self.name, total=image_count, unit=" images", disable=None, leave=False, delay=1) as bar,
            ThreadPoolExecutor(2) as pool,
        ):
            # A second concurrent batch uses the cores that are idle between convolutions.
            for batch_values, batch_logits in pool.map(pad_to_minimum_batch_size(self.network), batches, buffersize=4):
                values.append(np.asarray(batch_values))
                logits.append(batch_logits)
                bar.update(len(batch_values))
        return Features(np.concatenate(values), None if logits[0] is None else np.concatenate(logits))


def _load_pixels_extractor(_weights: Path | None) -> Extractor:
    def flatten_pixels(images: np.ndarray) -> tuple[tf.Tensor, None]:
        resized_images = tf.image.resize(normalize_pixels(images), [_PIXELS_RESOLUTION, _PIXELS_RESOLUTION], "area")
        return tf.reshape(resized_images, [len(images), -1]), None

    return Extractor("pixels", "", flatten_pixels)


def _load_resnet18_extractor(weights_path: Path | None) -> Extractor:
    path = weights_path or resnet18.fetch_weights()
    try:
        model = resnet18.ResNet18(load_file(path), on_cpu=not tf.config.list_logical_devices("GPU"))
    except SafetensorError, KeyError, TypeError:
        raise UserError(f"{path} is not the model.safetensors of {resnet18.REPOSITORY}, or is corrupt.") from None

    @functools.cache
    def trace_network(*image_shape: int) -> Callable[[np.ndarray], tuple[Any, Any]]:
        return tf.function(model.call, [tf.TensorSpec([None, *image_shape], tf.uint8)], autograph=False)

    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return Extractor("resnet18", digest, lambda images: trace_network(*images.shape[1:])(images))


def _load_inception_extractor(weights_path: Path | None) -> Extractor:
    graph = inception.read_graph(weights_path or inception.fetch_graph())
    return Extractor("inception", inception.GRAPH_SHA256[:16], inception.Inception(graph))


EXTRACTORS = {
    "pixels": _load_pixels_extractor,
    "resnet18": _load_resnet18_extractor,
    "inception": _load_inception_extractor,
}


def load_extractor(settings: EvalConfig) -> Extractor:
    if settings.extractor == "none":
        raise UserError(f"eval.extractor is none. Choose one with --eval.extractor: {', '.join(EXTRACTORS)}.")
    weights_path = expand_path(settings.weights) if settings.weights else None
    if weights_path and not weights_path.is_file():
        raise UserError(
            f"There is no file {weights_path}. Correct eval.weights, or leave it empty to download the extractor."
        )
    return EXTRACTORS[settings.extractor](weights_path)
