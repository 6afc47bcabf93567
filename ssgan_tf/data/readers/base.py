"""The interface between a kind of source and the code that prepares it."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from ssgan_tf.data.decode import DecodedImage, decode_image, read_shorter_side, resize_decoded_image
from ssgan_tf.data.errors import UnusableImageError
from ssgan_tf.data.options import ReadOptions
from ssgan_tf.data.splits import Label
from ssgan_tf.runtime.seeding import create_rng

SIZE_SAMPLE_COUNT = 256


class SourceRecord(NamedTuple):
    """One image. `content` is its pixels, or a thread-safe function that opens it or raises UnusableImageError.

    `split` is empty for files, whose splits and labels depend on all the names. `buffered_bytes` is the memory that
    the record holds.
    """

    name: str
    content: DecodedImage | Callable[[], IO[bytes]]
    split: str = ""
    label: Label = None
    buffered_bytes: int = 0


class Reader(ABC):
    """A subclass sets these attributes as it learns their values. Counts are 0 while unknown."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.image_count = 0
        self.channels = 0
        self.crop_size = 0
        self.class_names: list[str] = []
        self.label_files: dict[str, bytes] = {}
        self.skipped: dict[str, str] = {}
        self.ignored_types: Counter[str] = Counter()

    @abstractmethod
    def compute_cache_key(self) -> str:
        """Return a string that changes whenever the content may have changed, without decoding or downloading."""

    @abstractmethod
    def read_records(self) -> Iterator[SourceRecord]:
        """Yield every image, in the same order on each call."""

    def download(self, cache_directory: Path, bytes_per_image: int) -> None:  # noqa: B027
        """Fetch a remote source, unless it and its prepared images in `cache_directory` would not fit on disk."""

    def decode_record(self, record: SourceRecord, resolution: int) -> DecodedImage:
        if isinstance(record.content, DecodedImage):
            return resize_decoded_image(record.content, resolution)
        with record.content() as file:
            return decode_image(file, resolution, self.crop_size, self.options)

    def sample_image_sizes(self) -> list[int]:
        """Return the size of the central square for a seeded sample of the images, with 0 for an unreadable one."""
        return self._sample_sizes(self.read_records())

    def _sample_sizes(self, records: Iterable[SourceRecord]) -> list[int]:
        """Use reservoir sampling, because a compressed tar has no index."""
        generator = create_rng(0, "native resolution")
        sizes = {}
        for index, record in enumerate(records):
            slot = index if index < SIZE_SAMPLE_COUNT else int(generator.random() * (index + 1))
            if slot < SIZE_SAMPLE_COUNT:
                size = _read_shorter_side(record)
                sizes[slot] = min(size, self.crop_size or size)
        return list(sizes.values())


def _read_shorter_side(record: SourceRecord) -> int:
    if isinstance(record.content, DecodedImage):
        return min(record.content.pixels.shape[:2])
    try:
        with record.content() as file:
            return read_shorter_side(file)
    except UnusableImageError:
        return 0


def read_file_signature(path: str | Path) -> str:
    """Include the change time, which detects a replacement that preserved the size and the modification time."""
    try:
        status = os.stat(path)
    except OSError:  # The file was deleted after it was listed.
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
