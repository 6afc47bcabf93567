"""Labeled training and test sets for the linear probe and the forgetting experiment."""

from typing import NamedTuple

import numpy as np

from ssgan_tf.data.dataset import UNLABELED, ImageSet, PreparedDataset
from ssgan_tf.errors import UserError
from ssgan_tf.runtime.seeding import sample_indices

MAX_TRAIN_IMAGE_COUNT = 50_000
_MAX_TEST_IMAGE_COUNT = 10_000
_MIN_TRAIN_IMAGE_COUNT = 20


class LabeledSplits(NamedTuple):
    train: ImageSet
    test: ImageSet
    test_split_name: str


def select_labeled_splits(data: PreparedDataset, max_train_count: int = MAX_TRAIN_IMAGE_COUNT) -> LabeledSplits:
    """Test on the labeled test or validation split. Without one, hold out a fifth of the training images."""
    train = _sample_labeled_images(data.train, max_train_count)
    if data.train.labels is None or len(np.unique(train.known_labels)) == 1:
        raise UserError(
            f"{data.source} has no labels, or only one class. Use class directories, a label file or an .npz with "
            f"`labels`.{data.format_label_notes()}"
        )
    if len(train) < _MIN_TRAIN_IMAGE_COUNT:
        raise UserError(f"At least {_MIN_TRAIN_IMAGE_COUNT} labeled training images are needed, got {len(train)}.")
    for split in ("test", "validation"):
        if split in data.splits and (test := _sample_labeled_images(data.splits[split], _MAX_TEST_IMAGE_COUNT)):
            return LabeledSplits(train, test, split)
    test_indices = sample_indices(len(train), len(train) // 5, 1)
    train_indices = np.setdiff1d(np.arange(len(train)), test_indices)
    return LabeledSplits(train.subset(train_indices), train.subset(test_indices), "a fifth of train")


def _sample_labeled_images(images: ImageSet, max_count: int) -> ImageSet:
    indices = np.flatnonzero(images.known_labels != UNLABELED)
    return images.subset(indices[sample_indices(len(indices), max_count, 0)])
