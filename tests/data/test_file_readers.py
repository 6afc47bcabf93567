import os
import struct
import zipfile

import numpy as np
import pytest
from source_helpers import IMAGES, PHOTO_NAMES, pack_directory, write_files, write_images, write_photo_directory

from ssgan_tf import UserError
from ssgan_tf.data.readers import files
from ssgan_tf.data.sources import open_source


@pytest.mark.parametrize("archive_format", [None, "zip", "tar", "gztar"])
def test_file_readers_agree_on_splits_classes_and_skipped_files(tmp_path, archive_format):
    data = open_source(pack_directory(write_photo_directory(tmp_path / "photos"), archive_format), 8)

    prefix = "photos/" if archive_format else ""
    assert list(data.train.names) == [prefix + name for name in PHOTO_NAMES[1:5]]
    np.testing.assert_array_equal(data.train.take(slice(None)), IMAGES[1:5])
    assert data.class_names == ["cat", "dog"]
    labels = {split: list(images.labels) for split, images in data.splits.items()}
    assert labels == {"train": [0, 0, 1, 1], "validation": [1], "test": [0]}
    assert list(data.skipped) == [f"{prefix}train/dog/empty.jpg", f"{prefix}train/dog/half.png"]
    assert (data.ignored_types[".db"], data.ignored_types[".mp4"]) == (1, 1)


@pytest.mark.parametrize("archive_format", ["zip", "tar", "gztar", "xztar"])
def test_archive_readers_reject_truncated_file(tmp_path, archive_format):
    path = pack_directory(write_images(tmp_path / "photos", PHOTO_NAMES), archive_format)
    os.truncate(path, os.path.getsize(path) // 1024 * 512)
    with pytest.raises(UserError, match="truncated"):
        open_source(path, 8)


def test_directory_reader_explains_why_no_image_is_readable(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="no readable image files"):
        open_source(tmp_path, 8)
    monkeypatch.setattr(files, "HAS_HEIC", False)
    write_files(tmp_path, dict.fromkeys(["a.HEIC", "b.heic", "c.jpg"], "text"))
    with pytest.raises(UserError, match=r"(?s)no readable image.*skipped 2: HEIC.*pip install pillow-heif.*c\.jpg"):
        open_source(tmp_path)


def test_zip_reader_does_not_read_member_over_limit(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(write_images(tmp_path, ["small.png"]) / "small.png", "small.png")
        archive.writestr("large.png", bytes(1001))
    opened_names = set()
    open_member = zipfile.ZipFile.open

    def record_open(archive, member, mode="r", *arguments, **options):
        if archive.filename.endswith("a.zip"):
            opened_names.add(member.filename)
        return open_member(archive, member, mode, *arguments, **options)

    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1000)
    monkeypatch.setattr(zipfile.ZipFile, "open", record_open)

    assert "over the limit" in open_source(tmp_path / "a.zip").skipped["large.png"]
    assert opened_names == {"small.png"}


def test_zip_reader_rejects_archive_with_one_deflate64_member(tmp_path):
    write_images(tmp_path, ["a.png", "b.png"])
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("a.png", "b.png"):
            archive.write(tmp_path / name, name)
    content = bytearray((tmp_path / "a.zip").read_bytes())
    struct.pack_into("<H", content, content.rindex(b"PK\1\2") + 10, 9)  # The last member's compression method.
    (tmp_path / "a.zip").write_bytes(content)

    with pytest.raises(UserError, match=r"b\.png.*deflate64.*Extract"):
        open_source(tmp_path / "a.zip", 8)
    assert list(open_source(tmp_path / "a.zip", 8, reader_version=1).train.names) == ["a.png"]
