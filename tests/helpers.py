import functools
import http.server
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

import ssgan_tf
from ssgan_tf.config.data_spec import resolve_data_spec
from ssgan_tf.runtime.extensions import load_extensions

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "examples"
TINY_OVERRIDES = {
    "data.resolution": 8,
    "model.blocks": "sngan",
    "model.shape": "pyramid",
    "model.generator_width": 4,
    "model.discriminator_width": 4,
    "model.latent_size": 6,
    "model.self_modulation": False,
    "train.batch_size": 16,
    "train.steps": 6,
    "train.precision": "float32",
    "train.log_every": 1,
    "train.checkpoint_every": 2,
    "train.snapshot_every": 3,
    "eval.extractor": "none",
    "eval.samples": 20,
}


def make_tiny_config(source="builtin:fashion", overrides=None):
    return ssgan_tf.load_config("quickstart", TINY_OVERRIDES | {"data.source": source} | (overrides or {}))


def make_tiny_flags(source, run_dir, overrides=None):
    values = TINY_OVERRIDES | {"data.source": source, "run_dir": run_dir} | (overrides or {})
    return [f"--{key}={value}" for key, value in values.items()]


def make_definition(overrides=None, extension=None, config=None):
    """Return the ModelDefinition of `config`, by default the tiny one on three channels."""
    from ssgan_tf.components import ModelDefinition, resolve_components

    config = config or make_tiny_config(overrides={"data.channels": 3} | (overrides or {}))
    return ModelDefinition(config, resolve_data_spec(config), resolve_components(config, load_extensions(extension)))


def make_noise_images(count, resolution=8, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, resolution, resolution, channels), np.uint8)


def write_source(path, seed=0):
    """Write three classes, each bright in its own channel. A white top row gives the images an orientation."""
    labels = np.arange(90) % 3
    images = make_noise_images(90, seed=seed) // 2
    images[np.arange(90), :, :, labels] += 100
    images[:, 0] = 255
    np.savez(path, images=images[:60], labels=labels[:60], test_images=images[60:], test_labels=labels[60:])
    return path


def start_command(command, *arguments, **options):
    """Start a script of tools/ in its own process."""
    command_line = [sys.executable, ROOT / "tools" / f"{command}.py", *arguments]
    # A background job of a shell ignores SIGINT, and its children would inherit that.
    options.setdefault("preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    return subprocess.Popen(command_line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_for_exit(process, status=0):
    try:
        stdout, stderr = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, stderr
    return stdout, stderr


def wait_until(condition, *processes):
    deadline = time.monotonic() + 200
    while not condition():
        for process in processes:
            assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def read_log(run_dir, name="train.jsonl"):
    return [json.loads(line) for line in Path(run_dir, name).read_text().split("\n")[:-1]]


def count_log_records(run_dir):
    """Return 0 before the run has written its log."""
    return len(read_log(run_dir)) if Path(run_dir, "train.jsonl").exists() else 0


def drop_timing_fields(records):
    return [{key: value for key, value in record.items() if "second" not in key} for record in records]


def read_checkpoint(run_dir, step):
    with np.load(Path(run_dir, "checkpoints", f"{step}.npz")) as arrays:
        return {name: arrays[name] for name in arrays if name != "progress"}


def assert_same_arrays(first, second):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


def read_directory_files(directory):
    files = {
        str(path.relative_to(directory)): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()
    }
    assert files, f"{directory} is absent or empty"
    return files


def assert_within_one_level(actual, expected):
    np.testing.assert_allclose(np.array(actual, int), np.array(expected, int), atol=1)


def read_event_steps(run_dir):
    """Return the steps of each tag in the event files themselves, before TensorBoard hides any."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    steps = {}
    for path in Path(run_dir, "tensorboard").glob("*tfevents*"):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                steps.setdefault(value.tag, []).append(event.step)
    return {tag: sorted(tag_steps) for tag, tag_steps in steps.items()}


@contextmanager
def serve_directory(directory):
    """Yield the URL of a loopback server for the files of `directory`."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def reserve_loopback_addresses(count):
    """Return `host:port` for `count` distinct ports that were just free."""
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def measure_final_norm_mean(generator, labels):
    """Return the mean input of a conditional generator's last batch norm, in one training batch with `labels`."""
    latents = np.random.default_rng(0).standard_normal((len(labels), generator.latent_size), np.float32)
    generator.norm.moving_mean.assign(np.zeros(generator.norm.moving_mean.shape))
    generator([latents, labels.astype(np.int64)], training=True)
    return 10 * generator.norm.moving_mean.numpy()  # One update moves an average of zero to a tenth of the mean.
