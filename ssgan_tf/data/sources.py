"""Open any source as prepared images, through the cache."""

import errno
import os
import statistics
from dataclasses import replace
from pathlib import Path

from ssgan_tf.config.schema import MIN_RESOLUTION
from ssgan_tf.data import cache
from ssgan_tf.data.dataset import PreparedDataset
from ssgan_tf.data.options import READER_VERSION, ReadOptions
from ssgan_tf.data.pixel_range import parse_pixel_range
from ssgan_tf.data.preparation import prepare_entry
from ssgan_tf.data.readers.arrays import ArrayReader
from ssgan_tf.data.readers.base import Reader
from ssgan_tf.data.readers.files import DirectoryReader, TarReader, ZipReader
from ssgan_tf.data.readers.tfds import TfdsReader
from ssgan_tf.data.readers.unsupported import format_advice
from ssgan_tf.errors import UserError, format_suggestion
from ssgan_tf.io.filesystem import PathLike, remove_atomically, write_atomically, write_text

MAX_NATIVE_RESOLUTION = 256

_BUILTIN_SOURCES = {"builtin:fashion": Path(__file__).parent / "builtin" / "fashion.npz"}
_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_SOURCE_KINDS = "A source is a directory of images, a .zip, .tar(.gz), .npz or .npy file, tfds:NAME or builtin:fashion."


def resolve_source(source: PathLike) -> str:
    """Return a name for `source` that does not depend on the working directory. Raise a UserError if it is missing."""
    source = os.fspath(source)
    if source in _BUILTIN_SOURCES or source.startswith("tfds:"):
        return source
    if source.startswith("builtin:"):
        raise UserError(f"Unknown source {source}. The built-in source is {', '.join(_BUILTIN_SOURCES)}.")
    if not source:
        raise UserError("data.source is empty. Pass your images with --data.source=DIRECTORY.")
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if not path.exists():
        similar_name = format_suggestion(path.stem, [entry.name for entry in path.parent.glob("*")])
        raise UserError(f"There is no file or directory '{source}'.{similar_name} {_SOURCE_KINDS}")
    return str(path)


def open_source(
    source: PathLike,
    resolution: int = 0,
    channels: int = 0,
    max_native_resolution: int = MAX_NATIVE_RESOLUTION,
    *,
    pixel_range: str = "",
    reader_version: int = READER_VERSION,
) -> PreparedDataset:
    """Return the prepared images of `source`, and prepare them first unless the cache is current.

    Args:
        source: A directory, an archive, a NumPy file, tfds:NAME or builtin:fashion.
        resolution: The image size in pixels, or 0 for the native resolution up to `max_native_resolution`.
        channels: 1 or 3, or 0 for 1 if every image is grayscale and otherwise 3.
        max_native_resolution: The upper bound of an inferred resolution.
        pixel_range: "BLACK,WHITE", the stored values of black and white in images that are not 8-bit.
        reader_version: The version that a stored run was trained with.
    """
    source = resolve_source(source)
    reader = _create_reader(source, pixel_range, reader_version)
    cache_key = reader.compute_cache_key()
    resolution = resolution or min(_get_native_resolution(source, reader, cache_key), max_native_resolution)
    try:
        with cache.lock_slot(source, f"{resolution} {reader.options}", cache_key) as entry_prefix:
            prepared = _load_or_prepare(source, reader, entry_prefix, resolution, channels)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise UserError(
            f"Not enough disk space in {cache.get_cache_directory()} for the prepared images. Free some, or set "
            "SSGAN_CACHE to a larger disk."
        ) from None
    # Files that are not images are not in a directory's cache key, so the stored counts may be stale.
    return replace(prepared, ignored_types=reader.ignored_types) if isinstance(reader, DirectoryReader) else prepared


def read_native_resolution(source: PathLike, *, pixel_range: str = "") -> int:
    """Return the median size of the central square in a seeded sample of `source`, clamped to [8, 256]."""
    source = resolve_source(source)
    reader = _create_reader(source, pixel_range, READER_VERSION)
    return _get_native_resolution(source, reader, reader.compute_cache_key())


def _get_native_resolution(source: str, reader: Reader, cache_key: str) -> int:
    """Cache the result, because sampling a tar reads all of it."""
    with cache.lock_slot(source, f"native resolution {reader.options}", cache_key) as path:
        if not path.exists():
            sizes = [size for size in reader.sample_image_sizes() if size]
            write_text(path, str(statistics.median_high(sizes or [0])))
        return max(MIN_RESOLUTION, min(int(path.read_text()), MAX_NATIVE_RESOLUTION))


def _load_or_prepare(
    source: str, reader: Reader, entry_prefix: Path, resolution: int, channels: int
) -> PreparedDataset:
    entry = Path(f"{entry_prefix}-{channels}")
    # A run stores the channel count that 0 resolved to, and must find the same entry with that count.
    for candidate in (entry, Path(f"{entry_prefix}-0")):
        if (candidate / cache.PIXEL_FILE_NAME).exists():
            prepared = cache.load_entry(source, candidate)
            if channels in (0, prepared.channels):
                return prepared
    if entry.exists():  # A preview was written into an entry after its eviction.
        remove_atomically(entry)
    with write_atomically(entry) as directory:
        directory.mkdir()
        prepare_entry(directory, source, reader, resolution, channels)
    return cache.load_entry(source, entry)


def _create_reader(source: str, pixel_range: str, reader_version: int) -> Reader:
    if not 1 <= reader_version <= READER_VERSION:
        raise UserError(f"reader_version must be in [1, {READER_VERSION}], got {reader_version}. Upgrade ssgan-tf.")
    options = ReadOptions(parse_pixel_range(pixel_range), reader_version)
    if source.startswith("tfds:"):
        return TfdsReader(source.removeprefix("tfds:"), options)
    path = _BUILTIN_SOURCES.get(source, Path(source))
    name = path.name.lower()
    if path.is_dir():
        return DirectoryReader(path, options)
    if name.endswith((".npz", ".npy")):
        return ArrayReader(path, options)
    if name.endswith(".zip"):
        return ZipReader(path, options)
    if name.endswith(_TAR_SUFFIXES):
        return TarReader(path, options)
    raise UserError(f"{path} is not a supported source. {_SOURCE_KINDS}{format_advice([path.suffix.lower()])}")
