import base64
import io
import json
import shutil
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_within_one_level, make_noise_images, wait_until
from PIL import Image
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2, prediction_service_pb2_grpc

import ssgan_tf
from ssgan_tf.cli.main import run
from ssgan_tf.inference.sampler import Sampler

SEEDS = np.array([3, -1, 2**63 - 1, 2**40 + 3])


def read_meta_graph(directory):
    return saved_model_pb2.SavedModel.FromString((directory / "saved_model.pb").read_bytes()).meta_graphs[0]


def run_cpp_loader(directory, requests, tmp_path):
    """Return each output by (signature, output name), from one session."""
    signatures = read_meta_graph(directory).signature_def
    feeds = {
        signatures[name].inputs[key].name: value for name, inputs in requests.items() for key, value in inputs.items()
    }
    fetches = {
        (name, key): tensor_info.name for name in requests for key, tensor_info in signatures[name].outputs.items()
    }
    np.savez(tmp_path / "feeds.npz", **feeds)
    command = [
        sys.executable,
        Path(__file__).with_name("cpp_loader.py"),
        directory,
        tmp_path / "feeds.npz",
        *fetches.values(),
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return dict(zip(fetches, json.loads(result.stdout), strict=True))


def decode_pngs(pngs):
    return np.array([Image.open(io.BytesIO(data)) for data in pngs])


@pytest.mark.skipif(sys.platform != "linux", reason="loads the wheel's .so files")
def test_exports_run_in_the_cpp_loader_and_match_the_api(trained, tmp_path):
    latents = trained.derive_latents(SEEDS)
    requests = {"serving_default": {"seed": SEEDS}, "pixels": {"seed": SEEDS[:1]}, "from_latent": {"latent": latents}}
    outputs = run_cpp_loader(trained.run.export_directory / "generator/1", requests, tmp_path)
    expected = trained.sample(SEEDS)
    assert_within_one_level(decode_pngs(map(bytes.fromhex, outputs["serving_default", "png_bytes"])), expected)
    assert_within_one_level(outputs["pixels", "images"], expected[:1])
    assert_within_one_level(outputs["from_latent", "images"], expected)

    images = make_noise_images(5)
    outputs = run_cpp_loader(
        trained.run.export_directory / "discriminator/1", {"serving_default": {"images": images}}, tmp_path
    )
    np.testing.assert_allclose(outputs["serving_default", "features"], trained.features(images)["features"], atol=1e-4)
    assert (np.shape(outputs["serving_default", "score"]), np.shape(outputs["serving_default", "rotation_logits"])) == (
        (5,),
        (5, 4),
    )


@pytest.mark.parametrize("name", ["generator", "discriminator"])
def test_export_has_no_variable_random_python_or_weight_only_ops(trained, name):
    graph = read_meta_graph(trained.run.export_directory / name / "1").graph_def
    ops = {node.op for node in graph.node} | {
        node.op for function in graph.library.function for node in function.node_def
    }
    assert "Conv2D" in ops
    assert not [op for op in ops if any(part in op for part in ("Random", "PyFunc", "Var", "_Mkl", "Xla", "Rsqrt"))]


@pytest.mark.parametrize("name", ["generator", "discriminator"])
def test_warmup_file_has_a_valid_request_for_each_signature(trained, name):
    directory = trained.run.export_directory / name / "1"
    model = tf.saved_model.load(str(directory))
    signature_names = []
    for record in tf.data.TFRecordDataset(str(directory / "assets.extra/tf_serving_warmup_requests")):
        request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
        signature_names.append(request.model_spec.signature_name)
        model.signatures[signature_names[-1]](
            **{key: tf.constant(tf.make_ndarray(value)) for key, value in request.inputs.items()}
        )
    assert sorted(signature_names) == sorted(model.signatures)


def test_signature_returns_no_rows_for_an_empty_batch(trained):
    model = tf.saved_model.load(str(trained.run.export_directory / "generator/1"))
    assert model.signatures["serving_default"](seed=tf.zeros([0], tf.int64))["png_bytes"].shape == (0,)


def test_export_increments_the_version_for_an_earlier_snapshot_and_prunes_old_ones(run_copy):
    model_directory = run_copy / "export/generator"
    for version in range(2, 6):
        shutil.copytree(model_directory / "1", model_directory / str(version))
    assert run(["export", f"--run_dir={run_copy}", "--snapshot=3"]) == 0

    assert sorted(path.name for path in model_directory.iterdir()) == ["2", "3", "4", "5", "6"]
    model = tf.saved_model.load(str(model_directory / "6"))
    assert_within_one_level(
        model.signatures["pixels"](seed=tf.constant(SEEDS))["images"], ssgan_tf.load(run_copy, 3).sample(SEEDS)
    )


def test_export_that_differs_from_the_live_model_is_not_published(run_copy, monkeypatch):
    def create_corrupt_sampler(definition, weights, compute):
        bias = weights["to_pixels/bias"] + compute.constant_weights  # Only the exported copy has constant weights.
        return Sampler(definition, weights | {"to_pixels/bias": bias}, compute)

    monkeypatch.setattr("ssgan_tf.inference.signatures.Sampler", create_corrupt_sampler)
    with pytest.raises(ssgan_tf.SsganError, match="differs from the live model"):
        ssgan_tf.load(run_copy).export()
    assert sorted(str(path.relative_to(run_copy / "export")) for path in run_copy.glob("export/*/*")) == [
        "discriminator/1",
        "generator/1",
    ]


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        ("generator", "serving_default"),
        ("generator", "pixels"),
        ("generator", "from_latent"),
        ("discriminator", "serving_default"),
    ],
)
def test_signature_accepts_its_row_limit_and_refuses_more(trained, name, signature):
    model = tf.saved_model.load(str(trained.run.export_directory / name / "1"))
    function = model.signatures[signature]
    ((key, spec),) = function.structured_input_signature[1].items()

    assert all(
        len(value) == 1024 for value in function(**{key: tf.zeros([1024, *spec.shape[1:]], spec.dtype)}).values()
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="at most 1024 rows"):
        function(**{key: tf.zeros([1025, *spec.shape[1:]], spec.dtype)})


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="tensorflow_model_server is not on the PATH")
def test_model_server_responds_over_rest_and_grpc(trained):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        rest_port = first.getsockname()[1]
        grpc_port = second.getsockname()[1]
    flags = [
        f"--port={grpc_port}",
        f"--rest_api_port={rest_port}",
        "--model_name=generator",
        f"--model_base_path={trained.run.export_directory / 'generator'}",
    ]

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", rest_port)) == 0

    with subprocess.Popen(["tensorflow_model_server", *flags]) as server:
        try:
            wait_until(is_listening, server)
            body = json.dumps({"instances": SEEDS.tolist()}).encode()
            with urllib.request.urlopen(f"http://127.0.0.1:{rest_port}/v1/models/generator:predict", body, 30) as reply:
                pngs = [base64.b64decode(record["b64"]) for record in json.load(reply)["predictions"]]
            request = predict_pb2.PredictRequest(
                model_spec={"name": "generator", "signature_name": "pixels"},
                inputs={"seed": tf.make_tensor_proto(SEEDS)},
            )
            with grpc.insecure_channel(f"127.0.0.1:{grpc_port}") as channel:
                response = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, 30)
        finally:
            server.terminate()
    assert_within_one_level(decode_pngs(pngs), trained.sample(SEEDS))
    assert_within_one_level(tf.make_ndarray(response.outputs["images"]), trained.sample(SEEDS))
