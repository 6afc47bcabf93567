"""List the files under a directory without recursion and without repeating a linked directory."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

_SYSTEM_DIRECTORIES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def is_hidden(path_component: str) -> bool:
    return path_component.startswith(".") or path_component in _SYSTEM_DIRECTORIES


def walk_files(root: Path, skipped: dict[str, str], repeat_linked_directories: bool) -> Iterator[tuple[str, str]]:
    """Yield (relative name, path) for each regular file. Add the links and directories left out to `skipped`."""
    real_root = root.resolve()
    source_ancestors = {*real_root.parents, *(parent.resolve() for parent in root.parents)} - {real_root}
    visited: set[Path] = set()
    pending: deque[tuple[str, Path, tuple[Path, ...]]] = deque([("", real_root, ())])
    while pending:
        prefix, directory, parents = pending.pop()
        if directory in (parents if repeat_linked_directories else visited):
            skipped[prefix] = "directory already read under another name"
            continue
        visited.add(directory)
        parents = (*parents, directory)
        try:
            with os.scandir(directory) as listing:
                entries = sorted((entry.name, entry.is_symlink(), _get_kind(entry)) for entry in listing)
        except OSError as error:
            skipped[prefix or "."] = f"cannot be read: {error.strerror}"
            continue
        if {"run.json", "config.toml"} <= {name for name, _, kind in entries if kind == "file"}:
            continue  # The samples of a training run are not data.
        for name, is_link, kind in entries:
            path = os.path.join(directory, name)
            if kind == "file":
                yield prefix + name, path
            elif is_hidden(name) or name == "lost+found":
                continue
            elif kind != "directory":
                skipped[prefix + name] = "broken or circular symbolic link" if is_link else "not a regular file"
            elif not is_link:
                pending.append((f"{prefix}{name}/", Path(path), parents))
            elif (target := Path(path).resolve()) in source_ancestors or (
                target in directory.parents and not repeat_linked_directories
            ):
                skipped[prefix + name] = "symbolic link to a parent directory"
            else:  # Links are visited last, so that a directory keeps its own name.
                pending.appendleft((f"{prefix}{name}/", target, parents))


def _get_kind(entry: os.DirEntry[str]) -> str:
    try:
        if entry.is_file():
            return "file"
        return "directory" if entry.is_dir() else "other"
    except OSError:  # ELOOP
        return "other"
