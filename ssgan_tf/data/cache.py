"""Store, load and evict prepared images.

A slot is the directory of one source with one set of options. It holds `source.json`, whose modification time is the
last use, and the entries for the current content of the source.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from ssgan_tf.data.dataset import ImageSet, PreparedDataset
from ssgan_tf.errors import UserError
from ssgan_tf.io.filesystem import get_cache_subdirectory, remove_atomically

PIXEL_FILE_NAME = "pixels.u8"
DEFAULT_LIMIT_GB = 20

# Increment this when the files of an entry or the fields of `PreparedDataset` change.
_CACHE_VERSION = 2
_DIGEST_LENGTH = 20
_SOURCE_FILE_NAME = "source.json"


class _SlotUsage(NamedTuple):
    last_use_ns: int
    byte_count: int
    slot: Path


def get_cache_directory() -> Path:
    return get_cache_subdirectory("images")


@contextmanager
def lock_slot(source: str, options: str, cache_key: str) -> Iterator[Path]:
    """Evict other slots, lock this one and delete its stale entries. Yield the path prefix of its current entries."""
    slot = get_cache_directory() / _compute_digest(f"{source} {options}")
    _evict_slots(slot)
    prefix = _compute_digest(f"{_CACHE_VERSION} {cache_key}")
    with _create_lock(slot):
        slot.mkdir(exist_ok=True)
        (slot / _SOURCE_FILE_NAME).write_text(json.dumps(source))
        for entry in slot.iterdir():
            if entry.name != _SOURCE_FILE_NAME and not entry.name.startswith(prefix):
                with suppress(PermissionError):  # Windows cannot delete a mapped file.
                    remove_atomically(entry)
        yield slot / prefix


def write_entry_index(
    entry: Path,
    shape: tuple[int, ...],
    names: list[str],
    labels: np.ndarray,
    split_rows: dict[str, np.ndarray],
    metadata: dict[str, Any],
) -> None:
    """Complete an entry whose pixel file is written. `metadata` holds the remaining fields of `PreparedDataset`."""
    np.savez(entry / "index.npz", allow_pickle=False, labels=labels, **split_rows)
    with (entry / "names.json").open("w") as file:
        json.dump(names, file)
    (entry / "summary.json").write_text(json.dumps({"shape": shape, **metadata}))


def load_entry(source: str, entry: Path) -> PreparedDataset:
    """Map every file that is read later, so that the result remains valid if the entry is deleted."""
    metadata = json.loads((entry / "summary.json").read_text())
    pixels = np.memmap(entry / PIXEL_FILE_NAME, np.uint8, "r", shape=tuple(metadata.pop("shape")))
    encoded_names = np.memmap(entry / "names.json", np.uint8, "r")
    with np.load(entry / "index.npz") as index:
        split_rows = dict(index)
    labels = split_rows.pop("labels")

    def select_rows(rows: np.ndarray) -> ImageSet:
        return ImageSet(pixels, rows, labels, lambda: np.array(json.loads(encoded_names.tobytes())))

    splits = {split: select_rows(rows) for split, rows in split_rows.items()}
    return PreparedDataset(source, select_rows(np.concatenate(list(split_rows.values()))), splits, entry, **metadata)


def _compute_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:_DIGEST_LENGTH]


def _create_lock(slot: Path) -> FileLock:
    """Keep the lock outside the slot, which eviction deletes. The short name bounds the number of lock files."""
    return FileLock(slot.parent / "locks" / slot.name[:4])


def _read_limit_bytes() -> float:
    text = os.environ.get("SSGAN_CACHE_LIMIT_GB") or DEFAULT_LIMIT_GB
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise UserError(f"SSGAN_CACHE_LIMIT_GB must be a number of gigabytes, 0 or more, got {text!r}.")


def _evict_slots(current_slot: Path) -> None:
    """Delete the slots whose source is missing, then the least recently used ones over the limit.

    `current_slot` and the most recent slot over half the limit are exempt. Otherwise, opening a small source would
    evict a large one that takes hours to prepare.
    """
    remaining_bytes = limit_bytes = _read_limit_bytes()
    usages = []
    for slot in current_slot.parent.glob("[0-9a-f]" * _DIGEST_LENGTH):
        if slot == current_slot:
            continue
        if usage := _read_slot_usage(slot):
            usages.append(usage)
        else:
            _delete_slot(slot, None)
    usages.sort(reverse=True)
    exempt_usage = next((usage for usage in usages if usage.byte_count > limit_bytes / 2), None)
    for usage in usages:
        if usage is exempt_usage:
            continue
        if usage.byte_count <= remaining_bytes:
            remaining_bytes -= usage.byte_count
        else:
            _delete_slot(usage.slot, usage)


def _read_slot_usage(slot: Path) -> _SlotUsage | None:
    """Return None if the source is missing, or if the slot is from cache version 1, which did not record it."""
    try:
        source = json.loads((slot / _SOURCE_FILE_NAME).read_text())
        if os.path.isabs(source) and not os.path.exists(source):
            return None
        byte_count = sum(path.stat().st_size for path in slot.glob("*/*"))
        return _SlotUsage((slot / _SOURCE_FILE_NAME).stat().st_mtime_ns, byte_count, slot)
    except OSError, ValueError:
        return None


def _delete_slot(slot: Path, expected_usage: _SlotUsage | None) -> None:
    """Leave the slot if a process holds its lock (TimeoutError), or if the operating system refuses."""
    with suppress(OSError), _create_lock(slot).acquire(blocking=False):
        if (slot / "lock").exists():  # The lock of cache version 1.
            with FileLock(slot / "lock", blocking=False):
                pass
        if _read_slot_usage(slot) == expected_usage:  # Another process may have used it before the lock was acquired.
            remove_atomically(slot)
