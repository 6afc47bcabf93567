"""Reader version 1, which stored runs need in order to resume on the same images, splits and labels.

The other differences are conditions on `ReadOptions.is_legacy`: version 1 reads a linked directory once per link,
ignores the bit depth and polarity in TIFF headers, skips files whose values exceed the default range, skips zip
members with an unsupported compression, numbers the classes of all splits, and holds out no LSUN images.
"""

import posixpath
from collections.abc import Sequence

from ssgan_tf.data.pixel_range import SIGNED_UNIT_RANGE, UINT8_RANGE, UINT16_RANGE, UNIT_RANGE, PixelRange
from ssgan_tf.data.splits import Layout

_SPLITS = {"train": "train", "test": "test", "val": "validation", "valid": "validation", "validation": "validation"}


def infer_layout(names: Sequence[str]) -> Layout:
    """Take splits from exact top-level directory names, and classes from the next level."""
    directories = ["/" + posixpath.dirname(name) for name in (min(names), max(names))]
    prefix_length = len(posixpath.commonpath(directories).rstrip("/"))
    paths = [name[prefix_length:].split("/")[:-1] for name in names]
    top_level = {_SPLITS.get(path[0].lower()) for path in paths if path}
    splits: list[str | None] = ["train"] * len(names)
    if "train" in top_level and top_level & {"test", "validation"}:
        splits = [_SPLITS.get(path.pop(0).lower()) if path else None for path in paths]
    return Layout(splits, [path[0] if path and split else None for path, split in zip(paths, splits, strict=True)])


def infer_array_range(minimum: float, maximum: float) -> PixelRange | None:
    """Return the first conventional range that contains the extrema of one split."""
    candidates = (UNIT_RANGE, SIGNED_UNIT_RANGE, UINT8_RANGE, UINT16_RANGE)
    return next((candidate for candidate in candidates if candidate.contains(minimum, maximum)), None)
