"""Read image files and label files from a directory, a zip or a tar. Archives are not extracted."""

import hashlib
import io
import lzma
import os
import posixpath
import tarfile
import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from ssgan_tf.data.decode import HAS_HEIC
from ssgan_tf.data.errors import UnusableImageError
from ssgan_tf.data.label_tables import is_label_file
from ssgan_tf.data.options import ReadOptions
from ssgan_tf.data.readers.base import Reader, SourceRecord, read_file_signature
from ssgan_tf.data.readers.walk import is_hidden, walk_files
from ssgan_tf.errors import UserError

MAX_FILE_BYTES = 1 << 30

_HEIC_SUFFIXES = {".heic", ".heif", ".hif"}
_RAW_SUFFIXES = {".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"}
_IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", *_HEIC_SUFFIXES, *_RAW_SUFFIXES),
}
_ZIP_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD}
_READ_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError)


class _File(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes]]
    buffered_bytes: int = 0


def _get_suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def _normalize_member_name(stored_name: str) -> str:
    return "/".join(part for part in stored_name.replace("\\", "/").split("/") if part not in ("", ".", ".."))


def _open_binary(path: str) -> IO[bytes]:
    return open(path, "rb")


def _open_file(file: _File) -> IO[bytes]:
    suffix = _get_suffix(file.name)
    if suffix in _HEIC_SUFFIXES and not HAS_HEIC:
        raise UnusableImageError("HEIC needs a decoder: pip install pillow-heif")
    if suffix in _RAW_SUFFIXES:
        raise UnusableImageError("camera raw: export it as JPEG first")
    if file.size > MAX_FILE_BYTES:
        raise UnusableImageError(f"over the limit of {MAX_FILE_BYTES >> 20} MiB for a file")
    if file.size == 0:
        raise UnusableImageError("empty file")
    try:
        return file.open()
    except (*_READ_ERRORS, RuntimeError) as error:  # RuntimeError: an encrypted zip member.
        raise UnusableImageError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


class _FileReader(Reader):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(options)
        self.path = path

    @abstractmethod
    def _list_files(self) -> Iterator[_File]:
        """Yield the files that `_select_file` accepts."""

    def compute_cache_key(self) -> str:
        return f"{read_file_signature(self.path)} {HAS_HEIC}"

    def read_records(self) -> Iterator[SourceRecord]:
        self.ignored_types.clear()
        for file in self._list_files():
            if _get_suffix(file.name) in _IMAGE_SUFFIXES:
                yield SourceRecord(file.name, partial(_open_file, file), buffered_bytes=file.buffered_bytes)
                continue
            try:
                with _open_file(file) as stream:
                    self.label_files[file.name] = stream.read()
            except UnusableImageError as error:
                self.skipped[file.name] = str(error)

    def _select_file(self, name: str) -> bool:
        """Return whether `name` is an image or a label file. Count any other file in `ignored_types`."""
        suffix = _get_suffix(name)
        if any(map(is_hidden, name.split("/"))):
            self.ignored_types["hidden"] += 1
        elif suffix in _IMAGE_SUFFIXES or is_label_file(name):
            return True
        else:
            self.ignored_types[suffix or "without a suffix"] += 1
        return False

    @contextmanager
    def _translate_archive_errors(self) -> Iterator[None]:
        try:
            yield
        except _READ_ERRORS as error:
            reason = str(error).partition("\n")[0].rstrip(":")
            raise UserError(f"{self.path} is truncated or corrupt ({reason}). Copy or download it again.") from None


class DirectoryReader(_FileReader):
    def _walk_selected_files(self) -> Iterator[tuple[str, str]]:
        for name, path in walk_files(self.path, self.skipped, repeat_linked_directories=self.options.is_legacy):
            if self._select_file(name):
                yield name, path

    def compute_cache_key(self) -> str:
        digest = hashlib.sha256()
        for name, path in self._walk_selected_files():
            digest.update(os.fsencode(f"{name}\0{read_file_signature(path)}\0"))
            self.image_count += _get_suffix(name) in _IMAGE_SUFFIXES
        return f"{digest.hexdigest()} {HAS_HEIC} {self.skipped}"

    def _list_files(self) -> Iterator[_File]:
        for name, path in self._walk_selected_files():
            try:
                yield _File(name, os.path.getsize(path), partial(_open_binary, path))
            except OSError as error:
                self.skipped[name] = f"cannot be read: {error.strerror}"


class ZipReader(_FileReader):
    def _list_files(self) -> Iterator[_File]:
        with self._translate_archive_errors():
            archive = zipfile.ZipFile(self.path)  # Remains open while a record refers to it.

        def open_member(member: zipfile.ZipInfo) -> IO[bytes]:
            return io.BytesIO(archive.read(member))

        for member in archive.infolist():
            name = _normalize_member_name(member.filename)
            if member.is_dir() or not self._select_file(name):
                continue
            if member.compress_type not in _ZIP_METHODS and not self.options.is_legacy:
                method = zipfile.compressor_names.get(member.compress_type, member.compress_type)  # type: ignore[attr-defined]
                raise UserError(
                    f"{self.path} stores {name} with the unsupported compression method {method}. "
                    "Extract the archive with unzip or 7-Zip, and pass the directory as the source."
                )
            yield _File(name, member.file_size, partial(open_member, member))


class TarReader(_FileReader):
    def _list_files(self) -> Iterator[_File]:
        """Buffer the members in stored order, because a compressed tar cannot seek."""
        with self._translate_archive_errors(), tarfile.open(self.path) as archive:
            for member in archive:
                name = _normalize_member_name(member.name)
                if member.issym():
                    self.skipped[name] = "symbolic link in a tar"
                elif (member.isfile() or member.islnk()) and self._select_file(name):
                    stream = archive.extractfile(member)
                    data = stream.read() if stream and member.size <= MAX_FILE_BYTES else b""
                    yield _File(name, max(member.size, len(data)), partial(io.BytesIO, data), len(data))
            # tarfile accepts an archive that is truncated between members. A complete one ends with zero blocks.
            archive.fileobj.seek(archive.offset)
            if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError("no end marker")
