import os

import pytest
from source_helpers import write_files, write_images

from ssgan_tf.data.sources import open_source


def test_walk_files_ignores_run_directory(tmp_path):
    write_images(tmp_path, ["a.png", "runs/x/samples/1.png"])
    data = open_source(write_files(tmp_path, {"runs/x/run.json": "", "runs/x/config.toml": ""}), 8)
    assert (list(data.train.names), data.train.labels) == (["a.png"], None)


def test_walk_files_reads_each_directory_once_under_its_own_name(tmp_path):
    write_images(tmp_path, ["cat/a.png", "dog/b.png"])
    for link, target in {"alias": "dog", "cat/link": "../dog", "dog/link": "../cat", "root": "."}.items():
        (tmp_path / link).symlink_to(target)
    data = open_source(tmp_path, 8)
    assert list(data.train.names) == ["cat/a.png", "dog/b.png"]
    assert list(data.skipped) == ["alias/", "cat/link/", "dog/link/", "root/"]


@pytest.mark.parametrize("reader_version", [1, 2])
@pytest.mark.parametrize("source", ["home/cats", "other/link"])
def test_walk_files_does_not_follow_link_to_ancestor_of_source(tmp_path, reader_version, source):
    write_images(tmp_path, ["home/cats/a.png", "home/private/b.png", "other/c.png"])
    (tmp_path / "other/link").symlink_to("../home/cats")
    for name, target in {"parent": "..", "top": tmp_path, "given_parent": (tmp_path / source).parent}.items():
        (tmp_path / "home/cats" / name).symlink_to(target)
    data = open_source(tmp_path / source, 8, reader_version=reader_version)
    assert list(data.train.names) == ["a.png"]
    assert data.skipped == dict.fromkeys(["given_parent", "parent", "top"], "symbolic link to a parent directory")


def test_walk_files_follows_links_to_outside_data_but_not_to_its_parent(tmp_path):
    write_images(tmp_path / "disk", ["cats/a.png", "blobs/b.png", "private/c.png"])
    (tmp_path / "disk/cats/parent").symlink_to("..")
    (tmp_path / "set/dog").mkdir(parents=True)
    (tmp_path / "set/cat").symlink_to(tmp_path / "disk/cats")
    (tmp_path / "set/dog/x.png").symlink_to("../../disk/blobs/b.png")
    assert list(open_source(tmp_path / "set", 8).train.names) == ["cat/a.png", "dog/x.png"]


def test_walk_files_names_link_loops_broken_links_and_pipes(tmp_path):
    write_images(tmp_path, ["a.png"])
    for link, target in {"loop": "loop", "b.png": "c.png", "c.png": "b.png", "unmounted": "missing"}.items():
        (tmp_path / link).symlink_to(target)
    os.mkfifo(tmp_path / "pipe.png")
    expected = dict.fromkeys(["b.png", "c.png", "loop", "unmounted"], "broken or circular symbolic link")
    assert open_source(tmp_path, 8).skipped == expected | {"pipe.png": "not a regular file"}


def test_walk_files_exceeds_recursion_limit(tmp_path):
    directory = tmp_path
    for _ in range(1100):
        directory /= "a"
        directory.mkdir()
    write_images(directory, ["deep.png"])
    assert list(open_source(tmp_path, 8).train.names) == ["a/" * 1100 + "deep.png"]
