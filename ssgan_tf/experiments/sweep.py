"""Train a grid of settings by seeds, with one process for each trial."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomli_w
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams import summary_v2
from tensorboard.summary.writer.record_writer import RecordWriter

from ssgan_tf.config.data_spec import apply_data_spec, resolve_data_spec
from ssgan_tf.config.sweeps import Trial, find_sweep, read_sweep
from ssgan_tf.data.sources import resolve_source
from ssgan_tf.errors import DivergedError, SsganError, StoppedError, UserError
from ssgan_tf.io.filesystem import PathLike, expand_path
from ssgan_tf.runs.directory import RunDirectory
from ssgan_tf.runs.resume import Request, resolve_request, validate_resume_config
from ssgan_tf.runtime.extensions import ExtensionArgument, load_extensions, warn_if_changed
from ssgan_tf.runtime.signals import install_signal_handlers
from ssgan_tf.runtime.startup import start_tensorflow

# Windows has no SIGHUP.
_FORWARDED_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
logger = logging.getLogger(__name__)


def sweep(
    sweep_file: PathLike,
    run_dir: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    strategy: str = "auto",
    cpu_replicas: int = 0,
    extension: ExtensionArgument = None,
) -> dict[Path, str]:
    """Train every trial that is not complete, and return `finished` or `diverged` for each run directory.

    Args:
        sweep_file: A TOML file, or the name of a shipped sweep.
        run_dir: The parent directory of the runs, by default `runs/<sweep name>`.
        overrides: Config keys for every trial.
        strategy: The strategy of each run.
        cpu_replicas: Split the CPU into this many logical devices in each run.
        extension: The modules, or Python files, that define `custom:` components. Each trial's process loads their
            files, so it sees no change that was made to this process, such as a patched function.
    """
    path = find_sweep(os.fspath(sweep_file))
    sweep_directory = expand_path(run_dir or Path("runs", path.stem))
    trials = read_sweep(path, overrides)
    requests = [_resolve_trial(trial, sweep_directory / trial.directory_name) for trial in trials]
    flags = [f"--strategy={strategy}", f"--cpu_replicas={cpu_replicas}", *_create_extension_flags(extension, requests)]
    statuses = {}
    for number, (trial, request) in enumerate(zip(trials, requests, strict=True), 1):
        run = request.run
        logger.info("Run %d of %d: %s", number, len(trials), run.path)
        if (
            request.config.get_immutable_settings()
            != apply_data_spec(trial.config, resolve_data_spec(request.config)).get_immutable_settings()
        ):
            logger.info("Its preset has changed since it started. It keeps its stored config.")
        if not _is_complete(request):
            if run.has_progress():
                run.update_metadata(origin=request.origin)
            _run_trial(trial, run, flags)
        _write_hparams(trial, run)
        statuses[run.path] = run.read_metadata()["status"]
    diverged_count = list(statuses.values()).count("diverged")
    logger.info(
        "%d runs finished and %d diverged. For the table: ssgan report %s",
        len(statuses) - diverged_count,
        diverged_count,
        sweep_directory,
    )
    return statuses


def _create_extension_flags(extension: ExtensionArgument, requests: list[Request]) -> list[str]:
    """Check that every trial's components resolve, and return the flags that load the extensions in its process."""
    if not extension and not any(request.config.has_custom_components for request in requests):
        return []
    start_tensorflow()
    from ssgan_tf.components import resolve_components

    extensions = load_extensions(extension)
    for item in extensions:
        if item.path is None or item.module.__name__ == "__main__":
            raise UserError(
                f"Each trial loads its extensions from files. Move {item.module.__name__} to a .py file of its own."
            )
    for request in requests:
        resolve_components(request.config, extensions)
        if _is_complete(request):
            warn_if_changed(extensions, request.run.read_metadata().get("extensions", []), request.run.path)
    return [f"--extension={item.path}" for item in extensions]


@contextmanager
def _write_trial_config(trial: Trial) -> Iterator[Path]:
    """Yield a temporary config file with the trial's base and settings, which `train` resolves like a user's file."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "trial.toml")
        path.write_text(tomli_w.dumps({"base": str(trial.base_path.absolute())} | trial.settings), encoding="utf-8")
        yield path


def _resolve_trial(trial: Trial, run_path: Path) -> Request:
    """Return the request that the trial's process will resolve, or raise if its run cannot resume."""
    with _write_trial_config(trial) as config_path:
        request = resolve_request(config_path, {}, run_path, assume_same_preset=True)
    request.run.validate_usable()
    if request.run.has_progress():
        validate_resume_config(request.run, request.config)
    return request


def _is_complete(request: Request) -> bool:
    if not request.run.exists() or request.run.read_metadata()["status"] == "training":
        return False
    stored_config = request.run.read_config()
    config = apply_data_spec(request.config, resolve_data_spec(stored_config))
    return (
        config == stored_config
        or config.apply_overrides({"data.source": resolve_source(config.data.source)}) == stored_config
    )


def _run_trial(trial: Trial, run: RunDirectory, flags: list[str]) -> None:
    package_parent = str(Path(__file__).resolve().parents[2])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), package_parent]))}
    with _write_trial_config(trial) as config_path:
        command = [
            sys.executable,
            "-m",
            "ssgan_tf",
            "train",
            f"--config={config_path}",
            f"--run_dir={run.path}",
            *flags,
        ]
        # In its own session, the trial receives each signal once, from this process, and saves before the sweep ends.
        with (
            subprocess.Popen(command, env=environment, start_new_session=True) as process,
            install_signal_handlers(lambda _: process.terminate(), *_FORWARDED_SIGNALS),
        ):
            exit_status = process.wait()
    if exit_status in (128 + signal.SIGTERM, -signal.SIGTERM):
        raise StoppedError("The sweep was stopped. The same command resumes it.", signal.SIGTERM)
    if exit_status not in (0, DivergedError.exit_status):
        error = SsganError(
            f"The sweep stopped at {run.path}, which exited with status {exit_status}. The same command resumes it."
        )
        error.exit_status = max(exit_status, 1)
        raise error


def _write_hparams(trial: Trial, run: RunDirectory) -> None:
    """Write the trial's grid position beside the run's events, so that TensorBoard's HParams table shows both."""
    hparams = trial.axis_labels | {"status": run.read_metadata()["status"]}
    event = Event()
    event.summary.ParseFromString(summary_v2.hparams_pb(hparams, trial_id=trial.directory_name).SerializeToString())
    run.tensorboard_directory.mkdir(exist_ok=True)
    with (run.tensorboard_directory / "events.out.tfevents.0.hparams").open("wb") as file:
        RecordWriter(file).write(event.SerializeToString())
