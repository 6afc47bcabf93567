"""The check that precedes every write to a path that the user chose.

No command modifies its inputs or a run's own files. It replaces a file that this package did not write only if the
user named exactly that file.
"""

import os
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image

from ssgan_tf.errors import UserError
from ssgan_tf.io.filesystem import SOFTWARE_NAME, PathLike, expand_path
from ssgan_tf.runs.directory import RunDirectory

type InputPaths = Iterable[PathLike | None]


def validate_output_file(output: PathLike, suffixes: Sequence[str], inputs: InputPaths = ()) -> Path:
    """Return the path of a file that the user named, after creating its parent directory.

    `inputs` are the sources and files that the command reads, including the source of any run that it reads.
    """
    path = expand_path(output)
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise UserError(f"Cannot write {path}: name a file that ends in {' or '.join(suffixes)}.")
    is_read_as_data = path.suffix.lower() not in (".npz", ".json") or path.name.lower() == "dataset.json"
    _validate_location(path, inputs, is_read_as_data)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def validate_output_directory(output: PathLike, file_names: Iterable[str], inputs: InputPaths = ()) -> Path:
    """Create and return a directory in which the command will write `file_names`, of which some may exist."""
    directory = expand_path(output)
    _validate_location(directory, inputs, is_read_as_data=True)
    if directory.exists() and not directory.is_dir():
        raise UserError(f"Cannot write into {directory}: it is a file. Name a directory.")
    directory.mkdir(parents=True, exist_ok=True)
    existing_names = {name.lower(): name for name in os.listdir(directory)}  # Some file systems ignore case.
    for name in file_names:
        if name.lower() in existing_names:
            validate_replaceable(directory / existing_names[name.lower()])
    return directory


def validate_replaceable(path: Path, remedy: str = "Choose another --out.", header: str = "") -> None:
    """Raise a UserError if `path` exists and was not written by this package. A text file starts with `header`."""
    if os.path.lexists(path) and not _is_generated_file(path, header):
        raise UserError(f"{path} exists and was not written by {SOFTWARE_NAME}, so it is not replaced. {remedy}")


def _is_generated_file(path: Path, header: str) -> bool:
    try:
        if header:
            with path.open("rb") as file:
                return file.read(len(header)) == header.encode()
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                return archive.comment == SOFTWARE_NAME.encode()
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get("Software") == SOFTWARE_NAME
    except OSError, zipfile.BadZipFile:
        return False


def _validate_location(path: Path, inputs: InputPaths, is_read_as_data: bool) -> None:
    """Check the path both as written and with its links resolved, because a source or a run may contain links."""
    input_paths = [input_path for name in inputs if name and (input_path := expand_path(name)).exists()]
    for location in (Path(os.path.abspath(path)), path.resolve()):
        lineage = [ancestor for ancestor in (location, *location.parents) if ancestor.exists()]
        for index, ancestor in enumerate(lineage):
            run = RunDirectory(ancestor)
            if ancestor.is_dir() and run.exists():
                if any(location.is_relative_to(managed_path) for managed_path in run.managed_paths):
                    raise UserError(f"Cannot write {path}: it is part of the run {ancestor}. Choose another path.")
                lineage = lineage[:index]  # A source that contains a run directory does not read it.
                break
        for input_path in input_paths:
            if location.exists() and location.samefile(input_path):
                raise UserError(f"Cannot write {path}: it is the source itself. Choose another path.")
            if is_read_as_data and any(ancestor.samefile(input_path) for ancestor in lineage):
                raise UserError(f"Cannot write {path}: it would change the source {input_path}. Choose another path.")
