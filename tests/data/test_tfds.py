"""No test here contacts a real host: builders read Debian's files, a loopback server or TFDS's mocks."""

import gzip
import io
import logging
import shutil
from pathlib import Path

import lmdb
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import make_noise_images, serve_directory
from PIL import Image
from tensorflow_datasets.image import lsun
from tensorflow_datasets.image_classification import mnist

from ssgan_tf import UserError, load_config
from ssgan_tf.data.sources import open_source

DEBIAN_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")


@pytest.fixture(autouse=True)
def use_empty_directories(tmp_path, monkeypatch):
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("SSGAN_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def forbid_downloads(monkeypatch):
    monkeypatch.setattr(tfds.core.DatasetBuilder, "download_and_prepare", lambda *_, **__: pytest.fail("Downloading"))


def write_dataset_info(name, split_names, data_directory):
    builder = tfds.builder(name, data_dir=data_directory)
    builder.info.set_splits(tfds.core.SplitDict([tfds.core.SplitInfo(split, [2], 0) for split in split_names.split()]))
    Path(builder.data_dir).mkdir(parents=True)
    builder.info.write_to_directory(builder.data_dir)


def write_imagenet_tars(tmp_path, sizes):
    """Write sparse files that are not valid archives."""
    (tmp_path / "tfds/downloads/manual").mkdir(parents=True)
    for split, size in sizes.items():
        with (tmp_path / f"tfds/downloads/manual/ILSVRC2012_img_{split}.tar").open("wb") as file:
            file.write(b"corrupt")
            file.truncate(size)


def set_free_disk_space(monkeypatch, byte_count):
    usage = shutil.disk_usage("/")._replace(free=byte_count)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


@pytest.mark.skipif(not DEBIAN_DIRECTORY.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_tfds_reader_matches_fashion_mnist_files(monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("ssgan_tf.data.readers.tfds"), "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, "ssgan_tf.data.readers.tfds")
    monkeypatch.setattr(tfds.builder_cls("fashion_mnist"), "URL", f"{DEBIAN_DIRECTORY}/")
    monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", 600)  # The builder takes about 1 ms per image.

    data = open_source("tfds:fashion_mnist", 28)

    assert "Downloading fashion_mnist" in caplog.text
    assert (len(data.train), data.channels, data.class_names[1]) == (600, 1, "Trouser")
    images = np.frombuffer(
        gzip.decompress((DEBIAN_DIRECTORY / "t10k-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16
    )
    labels = np.frombuffer(
        gzip.decompress((DEBIAN_DIRECTORY / "t10k-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8
    )
    test = data.splits["test"]
    actual = sorted(zip(map(bytes, test.take(slice(None))), test.labels, strict=True))
    assert actual == sorted(zip(map(bytes, images.reshape(-1, 784)), labels, strict=True))


@pytest.mark.parametrize(
    ("name", "stored", "size", "crop", "splits"),
    [
        ("cifar10", "train test", (32, 32), 32, {"train": 2, "test": 2}),
        ("cifar100", "train test", (32, 32), 32, {"train": 2, "test": 2}),
        ("stl10", "train test unlabelled", (96, 96), 96, {"train": 4, "test": 2}),
        ("celeb_a", "train validation test", (218, 178), 160, {"train": 2, "validation": 2, "test": 2}),
        ("celeb_a_hq/128", "train", (128, 128), 128, {"train": 2}),
        ("imagenet2012", "train validation test", (60, 80), 60, {"train": 2, "test": 2}),
        ("beans", "train validation test", (500, 500), 500, {"train": 2, "validation": 2, "test": 2}),
    ],
)
def test_tfds_reader_applies_conventional_splits_and_crops(name, stored, size, crop, splits, tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    write_dataset_info(name, stored, tmp_path / "mock")  # The wheel ships no metadata for its mocks.

    def create_examples(builder, split, **_):
        return tf.data.Dataset.from_tensors(
            {"image": tf.io.encode_png(image), "label": tf.constant(1, tf.int64)}
        ).repeat(2)

    with tfds.testing.mock_data(as_dataset_fn=create_examples, data_dir=tmp_path / "mock"):
        data = open_source(f"tfds:{name}", min(crop, 256))

    assert {split: len(images) for split, images in data.splits.items()} == splits
    top = (size[0] - crop) // 2
    left = (size[1] - crop) // 2
    expected = Image.fromarray(image[top : top + crop, left : left + crop]).resize((data.resolution,) * 2)
    np.testing.assert_array_equal(data.train.take(0), expected)


def test_tfds_reader_reports_failed_download(tmp_path, monkeypatch):
    with serve_directory(tmp_path) as url:
        monkeypatch.setattr(tfds.builder_cls("mnist"), "URL", url)
        with pytest.raises(UserError, match=r"Downloading mnist failed.*404.*--data.source"):
            open_source("tfds:mnist", 28)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("celeb_a_hq", "by hand.*Missing: data128x128.tar.*--data.source"),
        ("resisc45", "by hand.*does not exist"),
        ("cifar_10", "Did you mean cifar10"),
        ("iris", "no images"),
        ("lsun/bedrom", "bedrom"),
    ],
)
def test_tfds_reader_explains_unavailable_data_set(name, message):
    with pytest.raises(UserError, match=message):
        open_source(f"tfds:{name}", 32)


def test_tfds_reader_reads_lsun_lmdb_and_holds_out_one_percent(tmp_path, monkeypatch):
    images = make_noise_images(103, 2).repeat(70, 1).repeat(70, 2)
    for split, split_images in {"train": images[:100], "val": images[100:]}.items():
        name = f"bedroom_{split}_lmdb"
        with lmdb.open(str(tmp_path / name)) as database, database.begin(write=True) as transaction:
            for index, image in enumerate(split_images):
                file = io.BytesIO()
                Image.fromarray(image).save(file, "WEBP", lossless=True)
                transaction.put(f"{index:040x}".encode(), file.getvalue())
        shutil.make_archive(tmp_path / name, "zip", tmp_path, name)

    with serve_directory(tmp_path) as url:
        monkeypatch.setattr(lsun, "LSUN_SCENE_URL", url + "%s_%s_lmdb.zip")
        data = open_source("tfds:lsun")

    assert {split: len(images) for split, images in data.splits.items()} == {"train": 99, "validation": 3, "test": 1}
    assert sorted(map(bytes, data.all_images.take(slice(None)))) == sorted(map(bytes, images[:, 6:134, 6:134]))
    assert len(open_source("tfds:lsun", 128, reader_version=1).train) == 100


def test_tfds_reader_requires_both_imagenet_tars_before_preparing(tmp_path):
    write_imagenet_tars(tmp_path, {"val": 1000})
    with pytest.raises(UserError, match=r"by hand.*Missing: ILSVRC2012_img_train\.tar\. "):
        open_source("tfds:imagenet2012", 32)
    assert not (tmp_path / "tfds/imagenet2012").exists()


def test_tfds_reader_names_stored_partial_imagenet(tmp_path):
    write_dataset_info("imagenet2012", "validation", tmp_path / "tfds")
    with pytest.raises(UserError, match=r"imagenet2012/5\.1\.0 was prepared without the train split\. Delete"):
        open_source("tfds:imagenet2012", 32)


def test_tfds_reader_reports_corrupt_manual_file_as_such(tmp_path):
    write_imagenet_tars(tmp_path, {"train": 1000, "val": 1000})
    with pytest.raises(UserError, match="Preparing imagenet2012 failed with ReadError") as error:
        open_source("tfds:imagenet2012", 32)
    assert "by hand" not in str(error.value)


def test_tfds_reader_checks_space_for_records_and_cache_before_preparing(tmp_path, monkeypatch):
    write_imagenet_tars(tmp_path, {"train": 110_000_000, "val": 6_000_000})  # 1,000 images, which take 49 MB at 128 px.
    set_free_disk_space(monkeypatch, 150_000_000)
    with pytest.raises(UserError, match=r"need 165 MB.*TFDS_DATA_DIR or SSGAN_CACHE"):
        open_source("tfds:imagenet2012", 128)


@pytest.mark.usefixtures("forbid_downloads")
def test_tfds_reader_checks_space_before_downloading_lsun(monkeypatch):
    set_free_disk_space(monkeypatch, 200 * 10**9)
    with pytest.raises(UserError, match=r"need 288,\d{3} MB"):  # Three copies of 46 GB, and a cache of 150 GB.
        open_source("tfds:lsun", 128)


@pytest.mark.usefixtures("forbid_downloads")
def test_tfds_reader_checks_cache_space_for_prepared_data_set(tmp_path, monkeypatch):
    write_dataset_info("cifar10", "train test", tmp_path / "tfds")
    set_free_disk_space(monkeypatch, 4 * 32 * 32 * 3 - 1)
    with pytest.raises(UserError, match="Not enough disk space"):
        open_source("tfds:cifar10", 32)


@pytest.mark.parametrize(("preset", "count"), [("lsun_bedroom128_paper", 30_000), ("imagenet128_paper", 50_000)])
def test_paper_presets_use_published_evaluation_sizes(preset, count):
    settings = load_config(preset).eval
    assert (settings.samples, settings.reference_samples) == (count, count)
