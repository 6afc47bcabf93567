import hashlib
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import make_noise_images, make_tiny_config, serve_directory

import ssgan_tf
from ssgan_tf import UserError
from ssgan_tf.config.schema import EvalConfig
from ssgan_tf.evaluation import inception
from ssgan_tf.evaluation.extractors import load_extractor


@pytest.fixture
def stub_inception_graph(tmp_path, monkeypatch):
    """A small graph with Inception's tensor names, batch of one and retired op, served from loopback."""
    with tf.Graph().as_default() as graph:
        image = tf.expand_dims(tf.cast(tf.io.decode_jpeg(tf.constant(b""), 3), tf.float32), 0, name="ExpandDims")
        feature_maps = tf.compat.v1.image.resize_bilinear(image, [8, 8])
        statistics = [tf.constant([value] * 3) for value in (128.0, 3.0, 1.0, 7.0)]  # Mean, variance, beta, gamma.
        pooled = tf.nn.avg_pool2d(tf.identity(feature_maps, "normalized"), 8, 1, "VALID", name="pool_3")
        tf.matmul(tf.reshape(pooled, [1, 3]), tf.constant(np.eye(3, 1008), tf.float32, name="softmax/weights"))
    definition = graph.as_graph_def(add_shapes=True)
    definition.ClearField("versions")
    (node,) = (node for node in definition.node if node.name == "normalized")
    node.op = "BatchNormWithGlobalNormalization"
    node.input.extend(tensor.op.name for tensor in statistics)
    node.attr["variance_epsilon"].f = 1.0
    node.attr["scale_after_normalization"].b = False
    (tmp_path / "graph.pb").write_bytes(definition.SerializeToString())
    with tarfile.open(tmp_path / "inception.tgz", "w:gz") as archive:
        archive.add(tmp_path / "graph.pb", inception.GRAPH_NAME)
    monkeypatch.setenv("SSGAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(inception, "GRAPH_SHA256", hashlib.sha256((tmp_path / "graph.pb").read_bytes()).hexdigest())
    with serve_directory(tmp_path) as url:
        monkeypatch.setattr(inception, "URL", f"{url}inception.tgz")
        yield tmp_path


def test_inception_is_downloaded_once_and_runs_in_batches(stub_inception_graph, source):
    images = make_noise_images(5)
    features, logits = load_extractor(EvalConfig(extractor="inception")).network(images)
    np.testing.assert_allclose(features, (images.mean((1, 2)) - 128) / 2 + 1, atol=1e-4)
    np.testing.assert_allclose(logits, np.pad(features, [(0, 0), (0, 1005)]))

    (stub_inception_graph / "inception.tgz").rename(stub_inception_graph / "local.tgz")
    for weights in ("", stub_inception_graph / "graph.pb", stub_inception_graph / "local.tgz"):
        record = ssgan_tf.compare(source, source, {"eval.weights": weights})
        assert record["fid"] == pytest.approx(0, abs=1e-6)
        assert record["inception_score"] > 1


def test_inception_checksum_or_download_failure_stops_before_the_first_step(stub_inception_graph, source, monkeypatch):
    config = make_tiny_config(source, {"eval.extractor": "inception"})
    monkeypatch.setattr(inception, "GRAPH_SHA256", "0" * 64)
    with pytest.raises(UserError, match="wrong checksum"):
        ssgan_tf.train(config, stub_inception_graph / "run")
    (stub_inception_graph / "inception.tgz").unlink()
    with pytest.raises(UserError, match=r"Could not download.*--eval.weights"):
        ssgan_tf.train(config, stub_inception_graph / "run")
    assert not (stub_inception_graph / "run").exists()
    assert not list((stub_inception_graph / "cache/extractors").iterdir())


def test_resnet18_gives_the_features_that_timm_gives(resnet18_weights):
    extractor = load_extractor(EvalConfig(extractor="resnet18"))
    recorded = np.load(Path(__file__).parents[1] / "reference" / "resnet18_timm.npz")
    for resolution in (32, 200):
        features, _ = extractor.network(make_noise_images(32, resolution))
        np.testing.assert_allclose(features[:2], recorded[f"side{resolution}"], atol=1e-3)
