"""Decode a whole source, on all cores, into the files of one cache entry."""

import hashlib
import os
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ssgan_tf.data import cache, legacy
from ssgan_tf.data.dataset import UNLABELED, ImageSet
from ssgan_tf.data.decode import DecodedImage
from ssgan_tf.data.disk_space import require_disk_space
from ssgan_tf.data.errors import UnusableImageError
from ssgan_tf.data.label_files import apply_label_files
from ssgan_tf.data.pixel_range import SCALED_CONVERSION, PixelRange, infer_pixel_range
from ssgan_tf.data.readers.base import Reader, SourceRecord
from ssgan_tf.data.readers.unsupported import format_advice
from ssgan_tf.data.splits import SPLIT_NAMES, Layout, infer_layout
from ssgan_tf.data.summary import format_counts, format_skipped
from ssgan_tf.errors import UserError
from ssgan_tf.io.images import convert_to_pil

type DecodeResult = tuple[SourceRecord, DecodedImage | UnusableImageError]

_TASK_RECORD_COUNT = 32
_TASK_BYTES = 8 << 20
_DARK_LEVEL = 16  # The maximum of 12-bit data that is scaled as 16-bit.
_CHANNEL_CONVERSIONS = {1: "color to grayscale", 3: "grayscale to color"}


class _DecodedSource:
    """What decoding recorded about each row of the pixel file, in the order of the rows."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.layout = Layout([], [])
        self.hashes = array("q")
        self.blank_flags = array("b")
        self.converted: Counter[str] = Counter()
        self.has_color = False
        self.extra_frame_count = 0
        self.extrema: dict[PixelRange, tuple[float, float, str]] = {}

    def add_image(self, record: SourceRecord, image: DecodedImage, channels: int) -> bytes:
        """Record `image`, and return its pixels with `channels` channels."""
        pixels = image.pixels
        self.has_color |= pixels.shape[2] == 3
        if pixels.shape[2] != channels:
            pixels = pixels.repeat(3, axis=2) if channels == 3 else np.asarray(convert_to_pil(pixels).convert("L"))
            self.converted[_CHANNEL_CONVERSIONS[channels]] += 1
        for conversion in image.conversions:
            self.converted[conversion] += 1
            if conversion.startswith(SCALED_CONVERSION) and pixels.max() <= _DARK_LEVEL:
                self.converted["nearly black after scaling (check --data.pixel_range)"] += 1
        if image.clipped_count:
            self.converted["values clipped to data.pixel_range"] += image.clipped_count
        if image.assumed_range:
            pixel_range, minimum, maximum = image.assumed_range
            previous = self.extrema.get(pixel_range, (minimum, maximum, record.name))
            self.extrema[pixel_range] = (min(minimum, previous[0]), max(maximum, previous[1]), previous[2])
        self.extra_frame_count += image.extra_frame_count
        self.names.append(record.name)
        self.layout.splits.append(record.split)
        self.layout.labels.append(record.label)
        data = pixels.tobytes()
        self.hashes.append(hash(data))
        self.blank_flags.append(data.startswith(data[channels:]))  # Each pixel equals the next one.
        return data


def prepare_entry(directory: Path, source: str, reader: Reader, resolution: int, requested_channels: int) -> None:
    """Write a cache entry in `directory`. If `requested_channels` is 0, use 1 only if every image is grayscale."""
    channels = requested_channels or reader.channels or 3
    bytes_per_image = resolution * resolution * channels
    reader.download(cache.get_cache_directory(), bytes_per_image)
    require_disk_space({cache.get_cache_directory(): reader.image_count * bytes_per_image})

    pixel_path = directory / cache.PIXEL_FILE_NAME
    decoded = _decode_source(reader, pixel_path, resolution, channels)
    _validate_decoded_source(source, reader, decoded)
    if channels == 3 and not requested_channels and not decoded.has_color:
        _keep_first_channel(pixel_path)
        channels = 1
        del decoded.converted[_CHANNEL_CONVERSIONS[3]]

    order, layout, label_notes = _resolve_layout(reader, decoded)
    split_array = np.array(layout.splits, object)
    rows = {split: order[split_array == split] for split in SPLIT_NAMES if split in layout.splits}
    if "train" not in rows:
        raise UserError(f"{source} holds no readable training image.")
    for row in order[np.equal(split_array, np.array(None))]:
        reader.skipped[decoded.names[row]] = "outside the train, validation and test directories"
    labels = np.empty(len(order), np.int64)
    labels[order], class_names = _number_classes(reader, layout, label_notes)

    pixels = np.memmap(pixel_path, np.uint8, "r", shape=(len(order), resolution, resolution, channels))
    metadata = {
        "class_names": class_names,
        "fingerprints": {split: _compute_fingerprint(ImageSet(pixels, members)) for split, members in rows.items()},
        "converted": decoded.converted,
        "skipped": dict(sorted(reader.skipped.items())),
        "ignored_types": reader.ignored_types,
        "label_notes": label_notes,
        "extra_frame_count": decoded.extra_frame_count,
        **_count_redundant_images(decoded, rows),
    }
    cache.write_entry_index(directory, pixels.shape, decoded.names, labels, rows, metadata)


def _decode_source(reader: Reader, pixel_path: Path, resolution: int, channels: int) -> _DecodedSource:
    """Decode on threads, which suffice because Pillow releases the GIL."""

    def decode_record(record: SourceRecord) -> DecodeResult:
        try:
            return record, reader.decode_record(record, resolution)
        except UnusableImageError as error:
            return record, error

    decoded = _DecodedSource()
    thread_count = os.process_cpu_count() or 1
    with (
        pixel_path.open("wb") as pixel_file,
        ThreadPoolExecutor(thread_count) as pool,
        tqdm(desc="Preparing", total=reader.image_count or None, unit=" images", disable=None, leave=False) as progress,
    ):
        tasks = _group_into_tasks(reader.read_records())
        for results in pool.map(lambda task: list(map(decode_record, task)), tasks, buffersize=2 * thread_count):
            for record, result in results:
                if isinstance(result, UnusableImageError):
                    reader.skipped[record.name] = str(result)
                else:
                    pixel_file.write(decoded.add_image(record, result, channels))
            progress.update(len(results))
    return decoded


def _group_into_tasks(records: Iterable[SourceRecord]) -> Iterator[list[SourceRecord]]:
    task: list[SourceRecord] = []
    buffered_bytes = 0
    for record in records:
        task.append(record)
        buffered_bytes += record.buffered_bytes
        if len(task) == _TASK_RECORD_COUNT or buffered_bytes > _TASK_BYTES:
            yield task
            task = []
            buffered_bytes = 0
    yield task


def _validate_decoded_source(source: str, reader: Reader, decoded: _DecodedSource) -> None:
    if not decoded.names:
        file_types = reader.ignored_types + Counter(Path(name).suffix.lower() for name in reader.label_files)
        other_files = f" (other files: {format_counts(file_types, limit=10)})" if file_types else ""
        details = "".join(f"\n{line}" for line in format_skipped(reader.skipped, limit=10))
        raise UserError(
            f"{source} holds no readable image files{other_files}. Expected JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP or "
            f"GIF.{format_advice(file_types)}{details}"
        )
    if not reader.options.is_legacy:
        for pixel_range, (minimum, maximum, name) in decoded.extrema.items():
            infer_pixel_range(minimum, maximum, [pixel_range], f"the files in {source} that are not 8-bit, like {name}")


def _resolve_layout(reader: Reader, decoded: _DecodedSource) -> tuple[np.ndarray, Layout, list[str]]:
    """Return the rows in their final order, their splits and labels in that order, and notes on label files."""
    if decoded.layout.splits[0]:
        return np.arange(len(decoded.names)), decoded.layout, []
    order = np.argsort(np.array(decoded.names, object), kind="stable")  # A directory and its archives are then equal.
    names = sorted(decoded.names)
    if reader.options.is_legacy:
        return order, legacy.infer_layout(names), []
    return order, *apply_label_files(names, infer_layout(names), reader.label_files)


def _number_classes(reader: Reader, layout: Layout, notes: list[str]) -> tuple[np.ndarray, list[str]]:
    """Return the class index of each image, and the class names. Append the classes that train lacks to `notes`.

    Names are numbered in sorted order. An integer is its own index, and a negative one means no label.
    """
    counts = Counter(zip(layout.splits, layout.labels, strict=True))
    labeled = [
        (split, label) for split, label in counts if split and label is not None and not _is_negative_index(label)
    ]
    classes = {label for split, label in labeled if split == "train" or reader.options.is_legacy}
    class_names = reader.class_names
    indices: dict[Any, Any] = {label: label for label in classes}
    if any(isinstance(label, str) for label in classes):
        class_names = sorted(set(map(str, classes)))
        if layout.has_numeric_order and all(map(str.isdecimal, class_names)):
            class_names.sort(key=int)
        name_indices = {name: index for index, name in enumerate(class_names)}
        indices = {label: name_indices[str(label)] for label in classes}
    if unknown := Counter(
        {f"in {split}/{label}": counts[split, label] for split, label in labeled if label not in classes}
    ):
        notes.append(f"Images of classes that the training split lacks are unlabeled: {format_counts(unknown, 5)}.")
    return np.fromiter((indices.get(label, UNLABELED) for label in layout.labels), np.int64), class_names


def _is_negative_index(label: str | int) -> bool:
    return isinstance(label, int) and label < 0


def _count_redundant_images(decoded: _DecodedSource, rows: dict[str, np.ndarray]) -> dict[str, Any]:
    """Count the images that repeat an earlier one, that repeat a training image in another split, or that are blank."""
    used_rows = np.concatenate(list(rows.values()))
    hashes = np.asarray(decoded.hashes)[used_rows]
    train_count = len(rows["train"])
    duplicate_rows = np.delete(used_rows, np.unique(hashes, return_index=True)[1])
    blank_rows = used_rows[np.asarray(decoded.blank_flags, bool)[used_rows]]
    return {
        "duplicate_count": len(duplicate_rows),
        "duplicate_examples": [decoded.names[row] for row in duplicate_rows[:3]],
        "leaked_count": int(np.isin(hashes[train_count:], hashes[:train_count]).sum()),
        "blank_count": len(blank_rows),
        "blank_examples": [decoded.names[row] for row in blank_rows[:3]],
    }


def _keep_first_channel(path: Path) -> None:
    with path.open("rb") as source, path.open("r+b") as target:
        while chunk := source.read(3 << 22):
            target.write(chunk[::3])
        target.truncate()


def _compute_fingerprint(images: ImageSet) -> str:
    digest = hashlib.sha256(str(images.pixels.shape[1:]).encode())
    for batch in images.iterate_batches(max(1, _TASK_BYTES // images.pixels[0].nbytes)):
        digest.update(batch.data)
    return digest.hexdigest()
