"""A run directory: paths, metadata, lock and snapshot selection. It stores no path to itself, so it may be moved."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from filelock import FileLock, Timeout

from ssgan_tf.config.loader import FORMAT_VERSION, format_toml, load_config
from ssgan_tf.config.schema import Config
from ssgan_tf.errors import UserError
from ssgan_tf.io.filesystem import (
    SOFTWARE_NAME,
    TEMPORARY_PREFIX,
    PathLike,
    expand_path,
    remove_temporary_files,
    write_text,
)
from ssgan_tf.runs.checkpoints import CheckpointStore, SnapshotStore, list_numbered_entries, select_steps_to_prune
from ssgan_tf.runs.jsonl import JsonlLog, LogRecord

# The key of each extractor's Fréchet distance in eval.jsonl.
DISTANCE_NAMES = {"inception": "fid", "resnet18": "fd_resnet18", "pixels": "fd_pixels"}
# A distance between raw pixels is too inaccurate to select a snapshot by.
_RANKING_EXTRACTORS = ("inception", "resnet18")
_LOCK_NAME = ".lock"


class RunDirectory:
    def __init__(self, path: PathLike) -> None:
        self.path = expand_path(path)
        self.config_file = self.path / "config.toml"
        self.metadata_file = self.path / "run.json"
        self.train_log = JsonlLog(self.path / "train.jsonl")
        self.eval_log = JsonlLog(self.path / "eval.jsonl")
        self.probe_log = JsonlLog(self.path / "probe.jsonl")
        self.checkpoints = CheckpointStore(self.path / "checkpoints")
        self.snapshots = SnapshotStore(self.path / "snapshots")
        self.samples_directory = self.path / "samples"
        self.tensorboard_directory = self.path / "tensorboard"
        self.export_directory = self.path / "export"
        self.logs = (self.train_log, self.eval_log, self.probe_log)
        self.managed_paths = (
            self.config_file,
            self.metadata_file,
            *(log.path for log in self.logs),
            self.checkpoints.directory,
            self.snapshots.directory,
            self.samples_directory,
            self.tensorboard_directory,
            self.export_directory,
        )

    def read_metadata(self) -> dict[str, Any]:
        """Return the contents of run.json, or an empty dict if this is not a run directory."""
        try:
            metadata = json.loads(self.metadata_file.read_text(encoding="utf-8"))
        except FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError:
            return {}
        if not isinstance(metadata, dict) or metadata.get("tool") != SOFTWARE_NAME:
            return {}
        if metadata["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{self.path} has run format {metadata['format_version']}, newer than this release's "
                f"{FORMAT_VERSION}. Upgrade ssgan-tf."
            )
        return metadata

    def write_metadata(self, config: Config, metadata: dict[str, Any]) -> None:
        """Write run.json, with the status `training`, and config.toml."""
        self._write_metadata_file(
            metadata | {"tool": SOFTWARE_NAME, "format_version": FORMAT_VERSION, "status": "training"}
        )
        write_text(self.config_file, format_toml(config))

    def update_metadata(self, **values: Any) -> None:
        self._write_metadata_file(self.read_metadata() | values)

    def _write_metadata_file(self, metadata: dict[str, Any]) -> None:
        write_text(self.metadata_file, json.dumps(metadata, indent=2) + "\n")

    def read_config(self) -> Config:
        if not self.exists():
            raise UserError(
                f"{self.path} is not a run directory. Pass the directory that `train` wrote, such as runs/quickstart."
            )
        return load_config(self.config_file)

    def get_reader_version(self) -> int:
        """Return the version of the rules by which this run's source is split and labeled."""
        return self.read_metadata()["data"].get("reader_version", 1)

    def exists(self) -> bool:
        return bool(self.read_metadata()) and self.config_file.exists()

    def has_progress(self) -> bool:
        return self.exists() and bool(self.checkpoints.list_steps() or self.snapshots.list_steps())

    def validate_usable(self) -> None:
        """Raise a UserError unless the path is a run directory, an empty directory or absent."""
        if self.read_metadata() or not self.path.exists():
            return
        ignored_prefixes = (TEMPORARY_PREFIX, _LOCK_NAME, ".DS_Store", "lost+found")
        if not self.path.is_dir() or any(not entry.name.startswith(ignored_prefixes) for entry in self.path.iterdir()):
            raise UserError(f"{self.path} is not a run directory, and is not empty. Choose another --run_dir.")

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the run's lock. The operating system releases it when the process exits, so it is never stale."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / _LOCK_NAME, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise UserError(
                f"Another process is training in {self.path}. Stop it, or choose another --run_dir."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def discard_outputs_after(self, step: int) -> None:
        """Delete what was written after the checkpoint of `step`. For step 0, also delete the probe's controls."""
        remove_temporary_files(self.path)
        for log in self.logs:
            log.discard_records_after(step or -1)
        for stored_step in {*self.snapshots.list_steps(), *list_numbered_entries(self.samples_directory, ".png")}:
            if stored_step > step:
                self._remove_snapshot(stored_step)

    def prune_snapshots(self, keep_count: int) -> None:
        """Keep the latest snapshot and the best. A run that is no longer ranked keeps its last best one."""
        ranked_records = [record for record in self.eval_log.read_records() if _is_ranked(record)]
        best_step = self.find_best_step()
        if best_step is None and ranked_records:
            best_step = self._find_best_step_under(ranked_records[-1]["protocol"])
        protected_steps = [] if best_step is None else [best_step]
        for step in select_steps_to_prune(self.snapshots.list_steps(), keep_count, protected_steps):
            self._remove_snapshot(step)

    def _remove_snapshot(self, step: int) -> None:
        (self.samples_directory / f"{step}.png").unlink(missing_ok=True)
        if step in self.snapshots.list_steps():
            self.snapshots.remove(step)

    def get_training_protocol(self) -> dict[str, Any] | None:
        """Return the protocol by which training scores its snapshots, or None if it scores none."""
        return None if self.read_config().eval.extractor == "none" else self.read_metadata().get("protocol")

    def list_unscored_steps(self) -> list[int]:
        """Return the steps of the snapshots that have no score under the training protocol."""
        protocol = self.get_training_protocol()
        scored_steps = {record["step"] for record in self.eval_log.read_records() if record["protocol"] == protocol}
        return [step for step in self.snapshots.list_steps() if step not in scored_steps]

    def find_best_step(self) -> int | None:
        """Return the step of the snapshot with the lowest distance, or None if the training protocol ranks none."""
        return self._find_best_step_under(self.get_training_protocol())

    def _find_best_step_under(self, protocol: dict[str, Any] | None) -> int | None:
        steps = self.snapshots.list_steps()
        distances = {
            record["step"]: record[DISTANCE_NAMES[record["protocol"]["extractor"]]]
            for record in self.eval_log.read_records()
            if record["protocol"] == protocol and record["step"] in steps and _is_ranked(record)
        }
        return min(distances, key=distances.__getitem__, default=None)

    def select_snapshot(self, selector: str | int = "best") -> tuple[int, str]:
        """Return the step that `best`, `latest` or a step number selects, and a description of it."""
        steps = self.snapshots.list_steps()
        if not steps:
            raise UserError(
                f"{self.path} has no snapshot yet. Training saves one every "
                "train.snapshot_every steps, and when it stops."
            )
        if selector == "best" and (best_step := self.find_best_step()) is not None:
            distance_name = DISTANCE_NAMES[self.read_metadata()["protocol"]["extractor"]]
            details = f"step {best_step}"
            if unscored_steps := self.list_unscored_steps():
                details += f"; `ssgan evaluate --snapshot=all` adds the unscored steps {unscored_steps}"
            return best_step, f"the best snapshot by {distance_name} ({details})"
        if selector in ("best", "latest"):
            return steps[-1], f"the latest snapshot (step {steps[-1]})"
        if not str(selector).isdecimal() or int(selector) not in steps:
            raise UserError(
                f"{self.path} has no snapshot {selector}. Choose best, latest or one of {', '.join(map(str, steps))}."
            )
        return int(selector), f"the snapshot of step {selector}"


def _is_ranked(record: LogRecord) -> bool:
    return record["protocol"]["extractor"] in _RANKING_EXTRACTORS
