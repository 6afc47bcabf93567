"""Checkpoint and snapshot stores: named arrays in .npz files, whose CRCs detect corruption."""

import json
import logging
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ssgan_tf.errors import UserError
from ssgan_tf.io.filesystem import remove_atomically, write_atomically
from ssgan_tf.io.npz import save_npz

type Arrays = dict[str, np.ndarray]

_CORRUPTION_ERRORS = (zipfile.BadZipFile, EOFError, ValueError, KeyError, NotImplementedError)
logger = logging.getLogger(__name__)


def list_numbered_entries(directory: Path, suffix: str = "") -> list[int]:
    """Return each N for which `directory` has an entry `<N><suffix>`, in ascending order."""
    stems = (path.name.removesuffix(suffix) for path in directory.glob(f"*{suffix}"))
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def _load_arrays(path: Path) -> Arrays:
    with path.open("rb") as file, np.load(file) as arrays:
        return dict(arrays)


class Checkpoint(NamedTuple):
    """Every training variable, and the fields of the loop's `Progress`."""

    arrays: Arrays
    progress: dict[str, Any]


class CheckpointStore:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def list_steps(self) -> list[int]:
        return list_numbered_entries(self.directory, ".npz")

    def save(self, step: int, checkpoint: Checkpoint, keep_count: int) -> None:
        """Write the checkpoint, then delete all but the last `keep_count` up to `step`."""
        progress = np.array(json.dumps(checkpoint.progress))
        save_npz(self.directory / f"{step}.npz", checkpoint.arrays | {"progress": progress})
        for old_step in [stored_step for stored_step in self.list_steps() if stored_step <= step][:-keep_count]:
            (self.directory / f"{old_step}.npz").unlink()

    def load_latest(self) -> Checkpoint | None:
        """Return the newest checkpoint that is not corrupt, or None if there is no checkpoint file."""
        steps = self.list_steps()
        for step in reversed(steps):
            path = self.directory / f"{step}.npz"
            try:
                arrays = _load_arrays(path)
                return Checkpoint(arrays, json.loads(arrays.pop("progress").item()))
            except _CORRUPTION_ERRORS:
                logger.warning("The checkpoint %s is corrupt. Falling back to the previous one.", path)
        if steps:
            raise UserError(
                f"Every checkpoint in {self.directory} is corrupt. Start a new run from this "
                "run's last snapshot with --init_from."
            )
        return None


class SnapshotStore:
    """A snapshot is a directory with one file for each of `generator`, `averaged_generator` and `discriminator`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def list_steps(self) -> list[int]:
        return list_numbered_entries(self.directory)

    def save(self, step: int, networks: Mapping[str, Arrays]) -> None:
        with write_atomically(self.directory / str(step)) as directory:
            for network_name, arrays in networks.items():
                save_npz(directory / f"{network_name}.npz", arrays)

    def replace_network(self, step: int, network_name: str, arrays: Arrays) -> None:
        save_npz(self.directory / str(step) / f"{network_name}.npz", arrays)

    def load(self, step: int, network_name: str) -> Arrays:
        path = self.directory / str(step) / f"{network_name}.npz"
        try:
            return _load_arrays(path)
        except (*_CORRUPTION_ERRORS, FileNotFoundError):
            raise UserError(
                f"{path} is corrupt or missing. Choose another step with --snapshot: {self.list_steps()}."
            ) from None

    def remove(self, step: int) -> None:
        remove_atomically(self.directory / str(step))


def select_steps_to_prune(steps: list[int], keep_count: int, protected_steps: Collection[int] = ()) -> list[int]:
    """Return the steps to delete so that `keep_count` remain.

    Repeatedly remove the step whose neighbors are closest. Never remove the last step or one in `protected_steps`.
    """
    kept_steps = [0, *steps]
    pruned_steps = []
    while len(kept_steps) - 1 > keep_count:
        candidates = [index for index in range(1, len(kept_steps) - 1) if kept_steps[index] not in protected_steps]
        index = min(candidates, key=lambda index: kept_steps[index + 1] - kept_steps[index - 1])
        pruned_steps.append(kept_steps.pop(index))
    return pruned_steps
