"""Atomic writes: a reader, or a restart after a crash, sees either the previous version or the complete new one."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

type PathLike = str | os.PathLike[str]

TEMPORARY_PREFIX = ".ssgan-tmp-"
# Stored in run.json, and in the metadata of PNG and .npz outputs, to identify files that this package wrote.
SOFTWARE_NAME = "ssgan-tf"


def expand_path(path: PathLike) -> Path:
    """Expand `~` as a shell does: an unknown `~user` stays literal, where `Path.expanduser` raises."""
    return Path(os.path.expanduser(path))


def get_cache_subdirectory(name: str) -> Path:
    """Create and return `$SSGAN_CACHE/name`, by default in the user's cache directory."""
    default_root = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "ssgan_tf"
    directory = expand_path(os.environ.get("SSGAN_CACHE") or default_root) / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory


@contextmanager
def create_temporary_path(directory: Path, suffix: str = "") -> Iterator[Path]:
    """Yield an unused path on the file system of `directory`, and delete anything at it afterwards."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=directory) as temporary_directory:
        yield Path(temporary_directory, f"content{suffix}")


@contextmanager
def write_atomically(target_path: Path) -> Iterator[Path]:
    """Yield the path at which to write a file or a new directory. It becomes `target_path` if the block succeeds."""
    with create_temporary_path(target_path.parent, target_path.suffix) as path:
        yield path
        commit_atomically(path, target_path)


def commit_atomically(path: Path, target_path: Path) -> None:
    """Flush a file or a directory to disk, then rename it."""
    for file_path in path.rglob("*") if path.is_dir() else [path]:
        if file_path.is_file():
            with file_path.open("rb+") as file:
                os.fsync(file.fileno())
    path.replace(target_path)


def write_text(target_path: Path, text: str) -> None:
    with write_atomically(target_path) as path:
        path.write_text(text, encoding="utf-8")


def remove_atomically(path: Path) -> None:
    """Rename `path` before deleting it, so that a reader never sees a partial directory."""
    with create_temporary_path(path.parent) as renamed_path:
        path.rename(renamed_path)


def remove_temporary_files(directory: Path) -> None:
    """Delete what killed processes left anywhere in `directory`."""
    for path in list(directory.rglob(f"{TEMPORARY_PREFIX}*")):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
