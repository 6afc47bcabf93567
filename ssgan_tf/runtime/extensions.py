"""Load the user's modules that define `custom:NAME` components. Only an explicit argument names them, never a run."""

import hashlib
import logging
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ssgan_tf.errors import UserError

logger = logging.getLogger(__name__)


class Extension(NamedTuple):
    """A user's module, with its source file and that file's digest if it has one."""

    module: ModuleType
    path: Path | None
    sha256: str

    def get_record(self) -> dict[str, str]:
        """Return what run.json records. It is used in messages only."""
        return {"name": self.path.name if self.path else self.module.__name__, "sha256": self.sha256}


type ExtensionSource = ModuleType | Extension | str | Path
type ExtensionArgument = ExtensionSource | Sequence[ExtensionSource] | None


def load_extensions(extension: ExtensionArgument) -> list[Extension]:
    """Accept None, a module, the path of a Python file, or a list of these."""
    if isinstance(extension, Extension | ModuleType | str | Path):
        extension = [extension]
    return [_load_extension(source) for source in extension or []]


def warn_if_changed(extensions: Sequence[Extension], records: Sequence[Mapping[str, str]], run_path: Path) -> None:
    """Warn of each extension whose file differs from the one that `records`, from run.json, describes."""
    digests = {record["name"]: record["sha256"] for record in records}
    for record in map(Extension.get_record, extensions):
        if digests.get(record["name"], record["sha256"]) != record["sha256"]:
            logger.warning("%s has changed since %s was trained with it.", record["name"], run_path)


def _load_extension(source: ExtensionSource) -> Extension:
    if isinstance(source, Extension):
        return source
    if isinstance(source, ModuleType):
        path = Path(getattr(source, "__file__", None) or "")
        if not path.is_file():
            return Extension(source, None, "")
        return Extension(source, path.resolve(), hashlib.sha256(path.read_bytes()).hexdigest())
    path = Path(os.path.expanduser(source)).resolve()
    if path.suffix != ".py" or not path.is_file():
        raise UserError(f"--extension takes the path of a .py file, and there is no such file {source}.")
    code = path.read_bytes()
    module = ModuleType(f"ssgan_extension_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # The file may import its neighbors.
    # Compiled from source, because cached bytecode misses an edit within the second of the previous import.
    exec(compile(code, path, "exec"), vars(module))
    return Extension(module, path, hashlib.sha256(code).hexdigest())
