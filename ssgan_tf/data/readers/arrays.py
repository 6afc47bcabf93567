"""Read images from .npz and .npy files in chunks."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from ssgan_tf.data import legacy
from ssgan_tf.data.decode import MAX_PIXELS, DecodedImage
from ssgan_tf.data.options import ReadOptions
from ssgan_tf.data.pixel_range import (
    SCALED_CONVERSION,
    SIGNED_UNIT_RANGE,
    UINT8_RANGE,
    UINT16_RANGE,
    UNIT_RANGE,
    PixelRange,
    infer_pixel_range,
)
from ssgan_tf.data.readers.base import SIZE_SAMPLE_COUNT, Reader, SourceRecord, read_file_signature
from ssgan_tf.errors import UserError

_CHUNK_BYTES = 8 << 20
_CHANNEL_COUNTS = (1, 3, 4)
_SPLIT_AFFIXES = {"train": ["train"], "validation": ["validation", "val", "valid"], "test": ["test"]}
_KEY_PAIRS = [("images", "labels"), ("x", "y"), ("data", "labels"), ("image", "label"), ("imgs", "labels")]


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype


class _SplitArrays(NamedTuple):
    image_key: str
    label_keys: list[str]
    nhwc_shape: tuple[int, ...]
    is_channels_first: bool


def _list_conventional_keys(split: str) -> list[tuple[str, str]]:
    """Return the lowercase (image key, label key) pairs of `split`, in order of precedence."""
    patterns = [pattern for affix in _SPLIT_AFFIXES[split] for pattern in (f"{affix}_{{}}", f"{{}}_{affix}")]
    if split == "train":
        patterns.append("{}")
    keys = [(pattern.format(images), pattern.format(labels)) for pattern in patterns for images, labels in _KEY_PAIRS]
    return [*keys, ("arr_0", "arr_1")] if split == "train" else keys


_LABEL_KEYS = {label_key for split in _SPLIT_AFFIXES for _, label_key in _list_conventional_keys(split)}


class ArrayReader(Reader):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(options)
        self.path = path
        self.is_archive = path.suffix.lower() == ".npz"
        with self._translate_errors():
            members = zipfile.ZipFile(path).namelist() if self.is_archive else ["images"]
        self.stored_keys = {name.removesuffix(".npy").lower(): name.removesuffix(".npy") for name in members}
        self.splits = {
            split: _SplitArrays(pairs[0][0], [key for _, key in pairs], *self._infer_layout(pairs[0][0]))
            for split, pairs in self._find_key_pairs().items()
        }
        self.image_count = sum(arrays.nhwc_shape[0] for arrays in self.splits.values())
        self.channels = 1 if all(arrays.nhwc_shape[3] == 1 for arrays in self.splits.values()) else 3
        if "class_names" in self.stored_keys:
            self.class_names = [str(name) for name in self._read_array("class_names")]

    def compute_cache_key(self) -> str:
        return read_file_signature(self.path)

    def sample_image_sizes(self) -> list[int]:
        shapes = [arrays.nhwc_shape for arrays in self.splits.values()]
        counts = [math.ceil(SIZE_SAMPLE_COUNT * shape[0] / self.image_count) for shape in shapes]
        return np.repeat([min(shape[1:3]) for shape in shapes], counts).tolist()

    def read_records(self) -> Iterator[SourceRecord]:
        pixel_ranges = self._resolve_pixel_ranges()
        for split, arrays in self.splits.items():
            row_count = arrays.nhwc_shape[0]
            labels = self._read_labels(arrays.label_keys, row_count)
            names_key = arrays.image_key.replace("images", "names")
            has_names = names_key != arrays.image_key and names_key in self.stored_keys
            names = self._read_array(names_key) if has_names else np.empty(0)
            for row, image in enumerate(self._read_images(arrays, pixel_ranges.get(arrays.image_key))):
                name = str(names[row]) if len(names) == row_count else f"{split}/{row}"
                label = None if labels is None else labels[row].item()
                yield SourceRecord(name, image, split, label, image.pixels.nbytes)

    def _read_images(self, arrays: _SplitArrays, pixel_range: PixelRange | None) -> Iterator[DecodedImage]:
        conversions = (f"{SCALED_CONVERSION} from {pixel_range}",) if pixel_range else ()
        explicit_range = self.options.pixel_range if pixel_range else None
        for chunk in self._read_chunks(arrays.image_key):
            values = np.moveaxis(chunk, 1, 3) if arrays.is_channels_first else chunk.reshape(-1, *arrays.nhwc_shape[1:])
            for index, pixels in enumerate(pixel_range.scale_to_uint8(values) if pixel_range else values):
                clipped_count = explicit_range.count_clipped(values[index]) if explicit_range else 0
                yield DecodedImage(pixels, conversions, clipped_count)

    def _find_key_pairs(self) -> dict[str, list[tuple[str, str]]]:
        """Return the stored image keys of each split, each with its conventional label key."""
        key_pairs = {
            split: pairs
            for split in _SPLIT_AFFIXES
            if (pairs := [pair for pair in _list_conventional_keys(split) if pair[0] in self.stored_keys])
        }
        if "train" in key_pairs:
            return key_pairs
        if {"mu", "sigma"} <= self.stored_keys.keys():
            raise UserError(
                f"{self.path} holds precomputed FID statistics (mu, sigma), not images. The metrics need the "
                "features of each image, so pass the images that the statistics were computed from."
            )
        shapes = {key: self._read_header(key).shape for key in self.stored_keys}
        candidates = [key for key, shape in shapes.items() if len(shape) >= 3]
        if len(candidates) != 1:
            contents = ", ".join(f"`{self.stored_keys[key]}` {shape}" for key, shape in shapes.items()) or "no arrays"
            raise UserError(
                f"Cannot identify the images in {self.path}, which holds {contents}. Expected an array named "
                "`images` of shape (images, height, width, channels)."
            )
        return {"train": [(candidates[0], "labels")]}

    def _infer_layout(self, key: str) -> tuple[tuple[int, ...], bool]:
        """Return the NHWC shape of the array `key`, and whether it is stored as NCHW."""
        shape = self._read_header(key).shape
        problem = "is not a stack of images"
        if 0 in shape:
            problem = "is empty"
        elif math.prod(shape[1:]) > 4 * MAX_PIXELS:
            problem = f"has images over the limit of {MAX_PIXELS // 10**6} megapixels"
        elif len(shape) == 3 and shape[2] in _CHANNEL_COUNTS:
            problem = "is ambiguous: one color image, or many narrow grayscale images"
        elif len(shape) == 3:
            return (*shape, 1), False
        elif len(shape) == 4:
            could_be_nchw = shape[1] in _CHANNEL_COUNTS
            could_be_nhwc = shape[3] in _CHANNEL_COUNTS
            if could_be_nchw and could_be_nhwc:
                problem = "is ambiguous: the channel axis could be 1 or 3"
            elif shape[2] in _CHANNEL_COUNTS:
                problem = "is ambiguous: axis 2 has the size of a channel axis"
            elif could_be_nchw:
                return (shape[0], *shape[2:], shape[1]), True
            elif could_be_nhwc:
                return shape, False
            else:
                problem = "has no axis of 1, 3 or 4 channels"
        raise UserError(
            f"{self._describe_arrays(key)} of shape {shape} {problem}. Save it as (images, height, width, channels)."
        )

    def _resolve_pixel_ranges(self) -> dict[str, PixelRange]:
        """Return the range of each image array that is not uint8. All splits share one range."""
        keys = [key for key, *_ in self.splits.values() if self._read_header(key).dtype != np.uint8]
        extrema = {key: self._compute_extrema(key) for key in keys}
        if not keys:
            return {}
        if self.options.pixel_range:
            return dict.fromkeys(keys, self.options.pixel_range)
        if self.options.is_legacy:
            ranges = {key: pixel_range for key in keys if (pixel_range := legacy.infer_array_range(*extrema[key]))}
            if len(ranges) == len(keys):
                return ranges
        candidates = [UNIT_RANGE, SIGNED_UNIT_RANGE, UINT8_RANGE]
        if all(self._read_header(key).dtype.name == "uint16" for key in keys):
            candidates.append(UINT16_RANGE)
        minima, maxima = zip(*extrema.values(), strict=True)
        return dict.fromkeys(
            keys, infer_pixel_range(min(minima), max(maxima), candidates, self._describe_arrays(*keys))
        )

    def _compute_extrema(self, key: str) -> tuple[float, float]:
        dtype = self._read_header(key).dtype
        if dtype.kind not in "biuf":
            raise UserError(f"{self._describe_arrays(key)} has dtype {dtype}. Save the images as integers or floats.")
        extrema = np.array([(chunk.min(), chunk.max()) for chunk in self._read_chunks(key)], np.float64)
        if not np.isfinite(extrema).all():
            raise UserError(f"{self._describe_arrays(key)} contains NaN or infinite values. Replace or remove them.")
        return float(extrema.min()), float(extrema.max())

    def _read_labels(self, keys: list[str], row_count: int) -> np.ndarray | None:
        if len(self.splits) == 1:
            keys = [*keys, "labels", "y"]
        key = next((key for key in keys if key in self.stored_keys), None)
        if key is None or self._read_header(key).dtype.hasobject:
            return None
        labels = self._read_array(key)
        if labels.ndim == 2 and labels.shape[1] > 1 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
            labels = labels.argmax(1)
        if labels.shape[:1] != (row_count,) and key != "arr_1":
            raise UserError(
                f"{self._describe_arrays(key)} has shape {labels.shape}, but there are {row_count} images. "
                "Save one label for each image."
            )
        if labels.size != row_count:  # Attributes, boxes and masks are not classes.
            return None
        if labels.dtype.kind in "SU":
            return labels.astype(str).ravel()
        return labels.astype(np.int64).ravel() if (labels % 1 == 0).all() else None

    def _describe_arrays(self, *keys: str) -> str:
        names = " and ".join(f"`{self.stored_keys[key]}`" for key in keys)
        return f"{names} in {self.path}" if self.is_archive else str(self.path)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, NotImplementedError) as error:
            raise UserError(f"{self.path} is truncated or not a NumPy file ({error}). Save or copy it again.") from None

    @contextmanager
    def _open_array(self, key: str) -> Iterator[tuple[IO[bytes], _Header]]:
        with (
            self._translate_errors(),
            zipfile.ZipFile(self.path).open(f"{self.stored_keys[key]}.npy")
            if self.is_archive
            else self.path.open("rb") as file,
        ):
            is_version_1 = np.lib.format.read_magic(file) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
            yield file, _Header(*read_header(file))

    def _read_header(self, key: str) -> _Header:
        with self._open_array(key) as (_, header):
            if header.dtype.hasobject and key not in _LABEL_KEYS:
                raise UserError(
                    f"{self._describe_arrays(key)} is pickled, and loading a pickle can execute code. "
                    "Save the images as one uint8 array, or as files in a directory."
                )
            return header

    def _read_array(self, key: str) -> np.ndarray:
        return np.concatenate(list(self._read_chunks(key)) or [np.empty(0)])

    def _read_chunks(self, key: str) -> Iterator[np.ndarray]:
        shape, fortran_order, dtype = self._read_header(key)
        shape = shape or (1,)
        row_bytes = max(1, math.prod(shape[1:]) * dtype.itemsize)
        rows_per_chunk = max(1, shape[0] if fortran_order else _CHUNK_BYTES // row_bytes)
        with self._open_array(key) as (file, _):
            for start in range(0, shape[0], rows_per_chunk):
                row_count = min(rows_per_chunk, shape[0] - start)
                values = np.frombuffer(file.read(row_count * row_bytes), dtype)
                yield values.reshape(row_count, *shape[1:], order="F" if fortran_order else "C")
