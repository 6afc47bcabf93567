import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# These must precede TensorFlow's import. Test processes run in parallel, so each uses one thread.
_CACHE = tempfile.TemporaryDirectory(prefix="ssgan-tests-")
os.environ.update(
    SSGAN_CACHE=_CACHE.name, TFDS_DATA_DIR=f"{_CACHE.name}/tfds", NO_GCE_CHECK="true", CUDA_VISIBLE_DEVICES="-1"
)
os.environ.update(TF_NUM_INTRAOP_THREADS="1", OPENBLAS_NUM_THREADS="1")

from helpers import make_tiny_config, write_source  # noqa: E402

import ssgan_tf  # noqa: E402

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

EXPECTED_SKIP_REASONS = ("tensorflow_model_server is not on the PATH", "the external test images are absent")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, fail a test that is skipped for any other reason than the expected ones."""
    report = yield
    if (
        os.environ.get("CI")
        and report.skipped
        and not any(reason in str(report.longrepr) for reason in EXPECTED_SKIP_REASONS)
    ):
        report.outcome = "failed"
        report.longrepr = f"Unexpected skip: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    directory = Path(__file__).resolve().parents[2] / "shared" / "images"
    if not directory.is_dir():
        pytest.skip("the external test images are absent")
    return directory


@pytest.fixture(scope="session")
def resnet18_weights():
    from ssgan_tf.evaluation.resnet18 import fetch_weights

    try:
        return fetch_weights()
    except ssgan_tf.UserError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A small labeled .npz with a test split."""
    return write_source(tmp_path_factory.mktemp("data") / "shapes.npz")


@pytest.fixture(scope="session")
def trained(source, tmp_path_factory):
    """A finished run with snapshots at steps 3 and 6. A test that modifies it uses `run_copy`."""
    config = make_tiny_config(source, {"eval.extractor": "pixels", "model.self_modulation": True})
    return ssgan_tf.train(config, tmp_path_factory.mktemp("runs") / "tiny")


@pytest.fixture
def run_copy(trained, tmp_path):
    return Path(shutil.copytree(trained.run.path, tmp_path / "moved run"))
