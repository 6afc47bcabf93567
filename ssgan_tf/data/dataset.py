"""Prepared images: uint8 arrays with their splits, labels and names."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ssgan_tf.data.summary import format_summary
from ssgan_tf.errors import UserError

UNLABELED = -1


@dataclass(frozen=True)
class ImageSet:
    """The selected `rows` of `pixels`, a uint8 NHWC array that is usually memory-mapped."""

    pixels: np.ndarray
    rows: np.ndarray
    all_labels: np.ndarray | None = None
    read_names: Callable[[], np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: np.ndarray | slice) -> np.ndarray:
        return np.asarray(self.pixels[self.rows[indices]])

    def subset(self, indices: np.ndarray) -> ImageSet:
        return replace(self, rows=self.rows[indices])

    def iterate_batches(self, batch_size: int) -> Iterator[np.ndarray]:
        for start in range(0, len(self), batch_size):
            yield self.take(slice(start, start + batch_size))

    @property
    def known_labels(self) -> np.ndarray:
        """The class index of each image, or UNLABELED."""
        return np.full(len(self), UNLABELED) if self.all_labels is None else self.all_labels[self.rows]

    @property
    def labels(self) -> np.ndarray | None:
        """`known_labels`, or None if no image has a label."""
        labels = self.known_labels
        return None if (labels == UNLABELED).all() else labels

    @property
    def names(self) -> np.ndarray | None:
        return None if self.read_names is None else self.read_names()[self.rows]


@dataclass(frozen=True)
class PreparedDataset:
    """A source at one resolution. `splits` always has train, and may have validation and test.

    `skipped` maps a file name to the reason, and `ignored_types` counts the files that are not images by suffix.
    `label_notes` says which label files were read, and why any was not. `leaked_count` is the number of held-out
    images that equal a training image.
    """

    source: str
    all_images: ImageSet
    splits: dict[str, ImageSet]
    cache_entry: Path
    class_names: list[str]
    fingerprints: dict[str, str]
    converted: dict[str, int]
    skipped: dict[str, str]
    ignored_types: dict[str, int]
    label_notes: list[str]
    extra_frame_count: int
    duplicate_count: int
    duplicate_examples: list[str]
    leaked_count: int
    blank_count: int
    blank_examples: list[str]

    @property
    def ignored(self) -> int:
        return sum(self.ignored_types.values())

    @property
    def train(self) -> ImageSet:
        return self.splits["train"]

    @property
    def resolution(self) -> int:
        return self.all_images.pixels.shape[1]

    @property
    def channels(self) -> int:
        return self.all_images.pixels.shape[3]

    @property
    def held_out(self) -> ImageSet | None:
        return self.splits.get("test") or self.splits.get("validation")

    def compute_content_digest(self) -> str:
        """Return a digest of the images and labels of all splits."""
        content = "".join(self.fingerprints.values()).encode() + self.all_images.known_labels.tobytes()
        return hashlib.sha256(content).hexdigest()[:16]

    def resolve_split_name(self, requested_split: str) -> str:
        """Validate `requested_split`. Resolve `auto` to test if that split exists, and otherwise to train."""
        if requested_split == "auto":
            return "test" if "test" in self.splits else "train"
        if requested_split not in self.splits:
            available_splits = " or ".join(self.splits)
            raise UserError(f"{self.source} has no {requested_split} split. Set eval.split to {available_splits}.")
        return requested_split

    def format_label_notes(self) -> str:
        """Return `label_notes` as indented lines to append to an error message."""
        return "".join(f"\n  {note}" for note in self.label_notes)

    def format_summary(self, skipped_limit: int | None = None) -> str:
        """Describe the splits, classes, conversions and skipped files. `skipped_limit` bounds each list."""
        return format_summary(self, skipped_limit)
