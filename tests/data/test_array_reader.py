import os

import numpy as np
import pytest
from helpers import make_noise_images
from source_helpers import read_class_names, read_pixels

from ssgan_tf import UserError
from ssgan_tf.data.sources import open_source

IMAGES = make_noise_images(6)


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": IMAGES},
        {"arr_0": IMAGES.transpose(0, 3, 1, 2)},
        {"X_train": IMAGES / 255},
        {"my_photos": np.float32(IMAGES / 127.5 - 1), "notes": np.arange(3)},
        {"x": np.asfortranarray(IMAGES.astype(">i8"))},
        {"data": IMAGES.astype(np.float32)},
        {"images": IMAGES.astype(np.uint16) * 257},
        {"images": np.concatenate([IMAGES, np.full((6, 8, 8, 1), 255, np.uint8)], 3)},
    ],
)
def test_array_reader_reads_conventional_layouts_and_dtypes(tmp_path, arrays):
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    np.testing.assert_array_equal(read_pixels(open_source(tmp_path / "a.npz", 8)), IMAGES)


def test_array_reader_reads_npy_without_channel_axis(tmp_path):
    np.save(tmp_path / "a.npy", IMAGES[..., 0])
    np.testing.assert_array_equal(read_pixels(open_source(tmp_path / "a.npy", 8)), IMAGES[..., :1])


@pytest.mark.parametrize("labels", [[2, 0, 1, 1], [[2], [0], [1], [1]], np.eye(3)[[2, 0, 1, 1]], ["c", "a", "b", "b"]])
def test_array_reader_reads_keras_splits_and_label_encodings(tmp_path, labels):
    np.savez(tmp_path / "a.npz", x_train=IMAGES[:4], y_train=labels, x_test=IMAGES[4:])
    data = open_source(tmp_path / "a.npz", 8)
    assert (list(data.train.labels), len(data.splits["test"]), data.splits["test"].labels) == ([2, 0, 1, 1], 2, None)


def test_array_reader_takes_classes_from_training_split(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=IMAGES[:2], y_train=["b", "c"], x_test=IMAGES[2:4], y_test=["a", "c"])
    data = open_source(tmp_path / "a.npz", 8)
    assert (data.class_names, read_class_names(data)) == (["b", "c"], {"train": ["b", "c"], "test": [None, "c"]})


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": np.array([IMAGES[0], None], object)}, "pickled"),
        ({"images": np.zeros((5, 3, 8, 3), np.uint8)}, "ambiguous"),
        ({"images": IMAGES[0]}, "ambiguous"),
        ({"images": IMAGES.transpose(1, 2, 3, 0)}, "ambiguous"),
        ({"images": IMAGES.reshape(6, -1)}, "not a stack of images"),
        ({"images": IMAGES[:0]}, "empty"),
        ({"images": IMAGES * np.nan}, "NaN"),
        ({"a": IMAGES, "b": IMAGES}, r"Cannot identify the images.*`a` \(6, 8, 8, 3\), `b`"),
        ({"mu": np.zeros(8), "sigma": np.eye(8)}, "FID statistics"),
        ({"images": IMAGES, "labels": [0, 1]}, "one label for each"),
    ],
)
def test_array_reader_names_cause_of_rejection(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(UserError, match=message):
        open_source(tmp_path / "a.npz", 8)


@pytest.mark.parametrize(("name", "save"), [("a.npz", np.savez), ("a.npy", np.save)])
def test_array_reader_rejects_truncated_file(tmp_path, name, save):
    save(tmp_path / name, IMAGES)
    os.truncate(tmp_path / name, 512)
    with pytest.raises(UserError, match="truncated"):
        open_source(tmp_path / name, 8)
