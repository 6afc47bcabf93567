"""The Inception graph of 2015-12-05, the only network whose Fréchet distance is called FID."""

import hashlib
import http.client
import logging
import shutil
import tarfile
import urllib.request
from pathlib import Path

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from ssgan_tf.errors import UserError
from ssgan_tf.io.filesystem import create_temporary_path, get_cache_subdirectory, write_atomically

URL = "https://storage.googleapis.com/download.tensorflow.org/models/image/imagenet/inception-2015-12-05.tgz"
GRAPH_NAME = "classify_image_graph_def.pb"
GRAPH_SHA256 = "009d6814d1bc560d4e7b236e170e9b2d5ca6f4b57bd8037f6db05776204415c6"
_REMEDY = f"Pass the archive or its {GRAPH_NAME} as --eval.weights=FILE, or set --eval.extractor=resnet18."
logger = logging.getLogger(__name__)


def read_graph(path: Path, origin: str = "") -> bytes:
    """Return the serialized graph from the .pb file or its archive, after verifying its checksum."""
    try:
        if tarfile.is_tarfile(path):
            with tarfile.open(path) as archive:
                member = archive.extractfile(GRAPH_NAME)
                graph = member.read() if member else b""
        else:
            graph = path.read_bytes()
    except tarfile.TarError, EOFError, KeyError:
        graph = b""
    if hashlib.sha256(graph).hexdigest() != GRAPH_SHA256:
        raise UserError(
            f"{origin or path} has the wrong checksum: it is not the Inception graph of "
            f"2015-12-05, or is corrupt. {_REMEDY}"
        )
    return graph


def fetch_graph() -> Path:
    graph_path = get_cache_subdirectory("extractors") / GRAPH_NAME
    if graph_path.exists():
        return graph_path
    logger.info("Downloading %s into %s", URL, graph_path.parent)
    with create_temporary_path(graph_path.parent) as download_path:
        try:
            with (
                urllib.request.urlopen(URL, timeout=30) as response,
                download_path.open("wb") as file,
                tqdm.wrapattr(response, "read", response.length, disable=None, leave=False) as source,
            ):
                shutil.copyfileobj(source, file)
        except (OSError, http.client.HTTPException) as error:
            raise UserError(f"Could not download {URL} ({error}). {_REMEDY}") from None
        with write_atomically(graph_path) as path:
            path.write_bytes(read_graph(download_path, URL))
    return graph_path


class Inception:
    """Maps uint8 NHWC images of any size to 2,048 features and 1,008 logits without their bias.

    It runs in a session, because the graph's retired batch-norm op fails inside a tf.function.
    """

    def __init__(self, serialized: bytes) -> None:
        definition = tf.compat.v1.GraphDef.FromString(serialized)
        for node in definition.node:
            node.attr.pop("_output_shapes", None)
            # A placeholder replaces the single decoded JPEG, so that every later shape has a dynamic batch size.
            if node.name == "ExpandDims":
                node.op = "Placeholder"
                del node.input[:]
                node.attr.clear()
                node.attr["dtype"].type = tf.float32.as_datatype_enum
                node.attr["shape"].shape.CopyFrom(tf.TensorShape([None, None, None, 3]).as_proto())
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(
                tf.compat.v1.graph_util.extract_sub_graph(definition, ["pool_3", "softmax/weights"]), name=""
            )
        self.session = tf.compat.v1.Session(graph=graph)
        self.classifier = self.session.run("softmax/weights:0")

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        color_images = np.repeat(images, 3 // images.shape[3], axis=3).astype(np.float32)
        features = self.session.run("pool_3:0", {"ExpandDims:0": color_images}).reshape(len(images), -1)
        return features, features @ self.classifier
