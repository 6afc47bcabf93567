import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from filelock import FileLock
from source_helpers import IMAGES, read_pixels, write_files, write_images

from ssgan_tf import UserError
from ssgan_tf.data import cache, preparation, sources
from ssgan_tf.data.sources import open_source


@pytest.fixture(autouse=True)
def use_empty_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SSGAN_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def open_array(tmp_path, monkeypatch):
    """Return a function that opens a source of about `size` × 100 kB, under a limit of 250 kB."""
    monkeypatch.setenv("SSGAN_CACHE_LIMIT_GB", "0.00025")

    def open_array(name, size=1):
        path = tmp_path / f"{name}.npy"
        if not path.exists():
            np.save(path, np.full((size, 316, 316), 7, np.uint8))
        return open_source(path, 316)

    return open_array


def test_cache_is_reused_until_file_is_added_removed_or_replaced(tmp_path):
    first = open_source(write_images(tmp_path, ["a.bmp", "b.bmp"]), 8)
    write_time = (first.cache_entry / "pixels.u8").stat().st_mtime_ns
    assert (open_source(tmp_path, 8, 3).cache_entry / "pixels.u8").stat().st_mtime_ns == write_time

    status = (tmp_path / "a.bmp").stat()
    write_images(tmp_path, ["a.bmp"], IMAGES[5:])  # The same size and modification time, as after `cp -p`.
    os.utime(tmp_path / "a.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    np.testing.assert_array_equal(read_pixels(open_source(tmp_path, 8)), IMAGES[[5, 1]])
    assert len(open_source(write_images(tmp_path, ["c.bmp"]), 8).train) == 3
    (tmp_path / "b.bmp").unlink()
    assert list(open_source(tmp_path, 8).train.names) == ["a.bmp", "c.bmp"]
    assert not first.cache_entry.exists()
    np.testing.assert_array_equal(read_pixels(first), IMAGES[:2])


def test_cache_prepares_once_for_concurrent_callers(tmp_path, monkeypatch):
    write_images(tmp_path, ["a.png", "b.png"])
    calls = []
    monkeypatch.setattr(sources, "prepare_entry", lambda *values: calls.append(preparation.prepare_entry(*values)))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: read_pixels(open_source(tmp_path, 8)), range(4)))
    assert len(calls) == 1
    np.testing.assert_array_equal(results, [IMAGES[:2]] * 4)


def test_cache_checks_disk_space_before_decoding(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match=r"Not enough disk space.*SSGAN_CACHE"):
        open_source(write_images(tmp_path, ["a.png"]), 8)


def test_cache_evicts_deleted_source_and_keeps_its_open_images_valid(tmp_path):
    data = open_source(write_images(tmp_path / "samples", ["a.png"]), 8)
    shutil.rmtree(tmp_path / "samples")
    open_source(write_images(tmp_path / "photos", ["b.png"]), 8)
    assert not data.cache_entry.parent.exists()
    assert list(data.train.names) == ["a.png"]
    np.testing.assert_array_equal(read_pixels(data), IMAGES[:1])


def test_cache_evicts_least_recently_used_entry(open_array):
    entries = {name: open_array(name).cache_entry for name in "abcad"}
    assert [name for name, entry in entries.items() if entry.exists()] == ["a", "c", "d"]


def test_cache_keeps_one_entry_over_limit_while_small_ones_alternate(open_array):
    large = open_array("large", 10).cache_entry
    small = [open_array(name).cache_entry for name in "ab"]
    assert large.exists()
    open_array("large")
    assert all(entry.exists() for entry in small)

    newer_large = open_array("newer", 10).cache_entry
    open_array("a")
    assert (large.exists(), newer_large.exists()) == (False, True)


def test_cache_does_not_evict_locked_slot(tmp_path, open_array):
    with cache.lock_slot(str(tmp_path / "missing"), "", "") as prefix, ThreadPoolExecutor(1) as pool:
        pool.submit(open_array, "a").result()
        assert prefix.parent.exists()


def test_cache_evicts_version_1_entry_unless_locked(open_array):
    slot = write_files(cache.get_cache_directory() / ("0a" * 10), {"lock": "", "1f-0/pixels.u8": "pixels"})
    foreign_directory = write_files(cache.get_cache_directory() / "holiday", {"a.png": "x"})
    with FileLock(slot / "lock"):
        open_array("a")
        assert slot.exists()
    open_array("a")
    assert (slot.exists(), foreign_directory.exists()) == (False, True)


@pytest.mark.parametrize("text", ["20GB", "-1", "nan"])
def test_cache_rejects_invalid_limit(monkeypatch, text):
    monkeypatch.setenv("SSGAN_CACHE_LIMIT_GB", text)
    with pytest.raises(UserError, match=f"SSGAN_CACHE_LIMIT_GB.*'{text}'"):
        open_source("builtin:fashion", 8)
