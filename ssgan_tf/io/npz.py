"""Write .npz files whose largest array is never entirely in memory."""

import itertools
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from ssgan_tf.io.filesystem import SOFTWARE_NAME, write_atomically


class StreamedArray(NamedTuple):
    """An array that is produced in batches of rows."""

    row_count: int
    batches: Iterable[np.ndarray]


def save_npz(target_path: Path, arrays: Mapping[str, np.ndarray | StreamedArray | None]) -> None:
    """Write `arrays` atomically and without pickle. A value of None is omitted."""
    with write_atomically(target_path) as path, zipfile.ZipFile(path, "w") as archive:
        archive.comment = SOFTWARE_NAME.encode()
        for name, array in arrays.items():
            if array is None:
                continue
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if isinstance(array, StreamedArray):
                    _write_streamed_array(member, array)
                else:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def _write_streamed_array(file: IO[bytes], array: StreamedArray) -> None:
    batches = iter(array.batches)
    first_batch = next(batches)
    header = {
        "descr": first_batch.dtype.str,
        "fortran_order": False,
        "shape": (array.row_count, *first_batch.shape[1:]),
    }
    np.lib.format.write_array_header_1_0(file, header)
    for batch in itertools.chain([first_batch], batches):
        file.write(batch.tobytes())
