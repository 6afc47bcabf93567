import numpy as np
import pytest
from helpers import make_noise_images
from PIL import Image
from source_helpers import (
    IMAGES,
    PHOTO_NAMES,
    pack_directory,
    read_pixels,
    write_files,
    write_images,
    write_photo_directory,
)

from ssgan_tf import UserError, load_config, prepare
from ssgan_tf.cli.main import run
from ssgan_tf.data.sources import open_source, read_native_resolution


def test_open_source_infers_channels_and_counts_channel_conversions(tmp_path):
    write_images(tmp_path, ["a.png", "b.png"], IMAGES[..., 0])
    grayscale = open_source(tmp_path, 8)
    forced_color = open_source(tmp_path, 8, 3)
    np.testing.assert_array_equal(read_pixels(grayscale), IMAGES[:2, ..., :1])
    np.testing.assert_array_equal(read_pixels(forced_color), IMAGES[:2, ..., :1].repeat(3, 3))
    assert grayscale.converted == {}
    assert "converted: 2 grayscale to color" in forced_color.format_summary()

    write_images(tmp_path, ["c.png"])
    assert open_source(tmp_path, 8).channels == 3
    assert "converted: 1 color to grayscale" in open_source(tmp_path, 8, 1).format_summary()


def test_open_source_reads_balanced_and_shuffled_builtin_images():
    data = open_source("builtin:fashion", 28)
    assert [list(np.bincount(data.splits[split].labels)) for split in ("train", "test")] == [[800] * 10, [200] * 10]
    assert len(set(data.train.labels[:50])) == 10


@pytest.mark.parametrize("source", ["~no_such_user", "~no_such_user/photos"])
def test_open_source_rejects_unknown_home_directory(source):
    with pytest.raises(UserError, match="no file or directory '~no_such_user"):
        open_source(source)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("train-00000-of-00001.parquet", "Parquet.*`datasets`"),
        ("00000.tar", "Extract several archives"),
        ("0.npy", "Stack several"),
        ("images.h5", "numpy.savez"),
        ("train.csv", "pixel columns"),
        ("clip.mp4", "ffmpeg"),
    ],
)
def test_open_source_names_unsupported_containers_in_directory(tmp_path, name, advice):
    with pytest.raises(UserError, match=rf"(?s)other files: 1 \.{name.rpartition('.')[2]}.*{advice}"):
        open_source(write_files(tmp_path, {f"data/{name}": b"content"}))


@pytest.mark.parametrize(("name", "advice"), [("a.parquet", "Parquet"), ("a.7z", "Extract"), ("a.png", "directory")])
def test_open_source_names_unsupported_file_type(tmp_path, name, advice):
    with pytest.raises(UserError, match=f"(?s)not a supported source.*{advice}"):
        open_source(write_files(tmp_path, {name: b"content"}) / name)


@pytest.mark.parametrize("archive_format", [None, "zip", "gztar"])
def test_read_native_resolution_samples_whole_source(tmp_path, archive_format):
    # The icons sort first and outnumber the sample.
    write_images(tmp_path / "set", [f"a{index}.bmp" for index in range(260)], np.zeros((260, 9, 9), np.uint8))
    write_images(tmp_path / "set", [f"b{index}.bmp" for index in range(500)], np.zeros((500, 20, 30), np.uint8))
    assert read_native_resolution(pack_directory(tmp_path / "set", archive_format)) == 20


def test_read_native_resolution_follows_changed_source_up_to_limit(tmp_path):
    assert read_native_resolution(write_images(tmp_path, ["a.png"], make_noise_images(1, 40))) == 40
    assert read_native_resolution(write_images(tmp_path, ["a.png"], make_noise_images(1, 300))) == 256


def test_read_native_resolution_weights_array_splits_by_size(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=make_noise_images(3, 12), x_test=make_noise_images(9, 20))
    assert read_native_resolution(tmp_path / "a.npz") == 20


@pytest.mark.parametrize(("sizes", "expected"), [([28], 28), ([12, 100, 100], 32), ([5], 8)])
def test_prepare_clamps_native_resolution_for_quickstart(tmp_path, sizes, expected):
    write_images(tmp_path, ["a.png", "b.png", "c.png"], [make_noise_images(1, size)[0] for size in sizes])
    assert prepare(load_config("quickstart", {"data.source": tmp_path})).resolution == expected


def test_prepare_prints_summary_and_writes_preview_and_source(tmp_path, capsys):
    photos = write_photo_directory(tmp_path / "photos")
    output_path = tmp_path / "out.npz"
    preview_path = tmp_path / "preview.png"
    flags = [f"--data.source={photos}", "--data.resolution=8", f"--out={output_path}", f"--preview={preview_path}"]

    assert run(["prepare", *flags]) == 0

    output = capsys.readouterr().out
    assert all(text in output for text in ("used 6 images", "empty file", "train/dog/empty.jpg", "train/dog/half.png"))
    np.testing.assert_array_equal(np.asarray(Image.open(preview_path))[:8, :8], IMAGES[1])
    with np.load(output_path) as arrays:
        np.testing.assert_array_equal(arrays["images"], IMAGES[1:5])
        assert (list(arrays["names"]), list(arrays["labels"])) == (PHOTO_NAMES[1:5], [0, 0, 1, 1])
    reopened = open_source(output_path, 8)
    assert (reopened.fingerprints, reopened.class_names) == (open_source(photos, 8).fingerprints, ["cat", "dog"])
    assert list(reopened.splits["test"].names) == PHOTO_NAMES[:1]
