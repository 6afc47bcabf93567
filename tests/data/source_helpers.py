import shutil
import struct
import zlib

import numpy as np
from helpers import make_noise_images
from PIL import Image

IMAGES = make_noise_images(24)
PHOTO_NAMES = [
    "test/cat/x.png",
    "train/cat/B.PNG",
    "train/cat/deep/é té.png",
    "train/dog/a.png",
    "train/dog/b.bmp",
    "val/dog/c.png",
]


def write_images(directory, names, images=IMAGES):
    for name, image in zip(names, images, strict=False):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(directory / name)
    return directory


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def write_photo_directory(directory):
    """Write PHOTO_NAMES, five files that are not images, and two corrupt images."""
    write_images(directory, PHOTO_NAMES)
    other_names = ["__MACOSX/train/._a.jpg", "train/.DS_Store", "train/cat/._B.PNG", "Thumbs.db", "train/clips/v.mp4"]
    truncated = (directory / PHOTO_NAMES[0]).read_bytes()[:120]
    corrupt_files = {"train/dog/empty.jpg": b"", "train/dog/half.png": truncated}
    return write_files(directory, dict.fromkeys(other_names, b"other") | corrupt_files)


def pack_directory(directory, archive_format):
    """Return an archive with `directory` as its single top-level entry, or `directory` if the format is None."""
    if archive_format is None:
        return directory
    return shutil.make_archive(directory, archive_format, directory.parent, directory.name)


def read_pixels(data):
    return data.all_images.take(slice(None))


def read_class_names(data):
    """Return each image's class name by split, with None for an unlabeled image."""
    return {
        split: [data.class_names[label] if label >= 0 else None for label in images.known_labels]
        for split, images in data.splits.items()
    }


def encode_tiff(values, bit_count=16, photometric=1, is_compressed=False):
    """Return a little-endian TIFF of the HW or HWC `values`."""
    height, width, channel_count = np.atleast_3d(values).shape
    strip = values.astype("<u2").tobytes()
    if bit_count == 12:
        strip = int("".join(f"{value:012b}" for value in values.flat), 2).to_bytes(values.size * 3 // 2)
    if is_compressed:
        strip = zlib.compress(strip)
    tags = {256: width, 257: height, 258: bit_count, 262: photometric, 273: 8, 277: channel_count}
    tags |= {259: 8 if is_compressed else 1, 278: height, 279: len(strip)}
    entries = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(strip)) + strip + struct.pack("<H", len(tags)) + entries + bytes(4)
