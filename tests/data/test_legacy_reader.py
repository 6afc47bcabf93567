"""The expected values were recorded from release c7e9275, which had only reader version 1."""

import numpy as np
import pytest
from PIL import Image
from source_helpers import IMAGES, encode_tiff, write_files, write_images, write_photo_directory

from ssgan_tf.data.sources import open_source


def write_array_source(directory, **arrays):
    np.savez(directory / "a.npz", **arrays)
    return directory / "a.npz"


def write_linked_source(directory):
    write_images(directory, ["cat/a.png", "dog/b.png"])
    (directory / "cat/link").symlink_to("../dog")
    (directory / "dog/link").symlink_to("../cat")
    return directory


def write_high_depth_source(directory):
    values = IMAGES[0, ..., 0].astype(np.uint16) * 16
    write_images(directory, ["a.png", "skipped.tif"], [values, values.astype(np.float32)])
    return write_files(directory, {"b.tif": encode_tiff(values, bit_count=12), "c.tif": encode_tiff(values, 16, 0)})


def write_converted_source(directory):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.vstack(IMAGES[:3])).resize((13, 30), Image.Resampling.NEAREST).save(
        directory / "a.png", exif=exif
    )
    return write_images(
        directory, ["b.png", "c.png"], [np.dstack(IMAGES[:2])[..., :4], IMAGES[2, ..., 0] * np.uint16(257)]
    )


UNCHANGED_SOURCES = {
    "builtin": lambda _: "builtin:fashion",
    "class directories": write_photo_directory,
    "conversions": write_converted_source,
    "uint8 array": lambda path: write_array_source(path, x_train=IMAGES[:3], y_train=[2, 0, 1], x_test=IMAGES[3:5]),
}
CHANGED_SOURCES = {
    "doubled splits": lambda path: write_images(path, ["train/train/cat/a.png", "test/test/dog/b.png"]),
    "label file": lambda path: write_files(
        write_images(path, ["train_images/a.png", "test_images/b.png"]), {"train.csv": "id,label\na,cat\n"}
    ),
    "held-out class": lambda path: write_images(path, ["train/cat/a.png", "test/ant/b.png", "extra/c.png"]),
    "links": write_linked_source,
    "high depth": write_high_depth_source,
    "float splits": lambda path: write_array_source(path, x_train=IMAGES[:2] / 255 - 0.5, x_test=IMAGES[2:4] / 255),
}
# Class names, and for each split the start of its fingerprint and its first labels.
EXPECTED = {
    "builtin": (
        ["t-shirt", "trouser", "pullover"],
        {"train": ("dbdb2e420c66", [9, 0, 0, 3]), "test": ("05e534b5e184", [9, 2, 1, 1])},
    ),
    "class directories": (
        ["cat", "dog"],
        {"train": ("890219b56d4a", [0, 0, 1, 1]), "validation": ("8b0ccc08268a", [1]), "test": ("f114a9a3b706", [0])},
    ),
    "conversions": ([], {"train": ("45e011e173c3", [-1, -1, -1])}),
    "uint8 array": ([], {"train": ("5abad08311a2", [2, 0, 1]), "test": ("918b32b6c1b9", [-1, -1])}),
    "doubled splits": (["test", "train"], {"train": ("f114a9a3b706", [1]), "test": ("434e3a449257", [0])}),
    "label file": (["test_images", "train_images"], {"train": ("7d9a0bd636e1", [0, 1])}),
    "held-out class": (["ant", "cat"], {"train": ("f114a9a3b706", [1]), "test": ("434e3a449257", [0])}),
    "links": (["cat", "dog"], {"train": ("23e80200291e", [0, 0, 1, 1])}),
    "high depth": ([], {"train": ("83b5f0dd3ba0", [-1, -1, -1])}),
    "float splits": ([], {"train": ("9aaa97f20738", [-1, -1]), "test": ("c5fc1917ab5d", [-1, -1])}),
}


def describe_data(data):
    splits = {
        split: (data.fingerprints[split][:12], images.known_labels[:4].tolist())
        for split, images in data.splits.items()
    }
    return data.class_names[:3], splits


@pytest.mark.parametrize("name", EXPECTED)
def test_open_source_version_1_matches_release(tmp_path, name):
    source = (UNCHANGED_SOURCES | CHANGED_SOURCES)[name](tmp_path)
    assert describe_data(open_source(source, 8, reader_version=1)) == EXPECTED[name]


@pytest.mark.parametrize("name", UNCHANGED_SOURCES)
def test_open_source_version_2_matches_release_on_plain_sources(tmp_path, name):
    assert describe_data(open_source(UNCHANGED_SOURCES[name](tmp_path), 8)) == EXPECTED[name]


def test_open_source_caches_versions_separately(tmp_path):
    source = CHANGED_SOURCES["held-out class"](tmp_path)
    results = [open_source(source, 8, reader_version=version) for version in (1, 2)]
    assert [data.class_names for data in results] == [["ant", "cat"], ["cat"]]
    assert all(data.cache_entry.exists() for data in results)
