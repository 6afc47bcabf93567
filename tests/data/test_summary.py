import numpy as np
from PIL import Image
from source_helpers import IMAGES, write_files, write_images

from ssgan_tf.data.sources import open_source


def test_summary_lists_splits_classes_duplicates_blanks_and_ignored_files(tmp_path):
    white_sprite = np.dstack([np.full((8, 8, 3), 255, np.uint8), IMAGES[0, ..., 0]])
    images = {
        "train/10/a.png": IMAGES[0],
        "train/10/copy.png": IMAGES[0],
        "train/2/red.png": np.full((8, 8, 3), (255, 0, 0), np.uint8),
        "train/2/sprite.png": white_sprite,
        "test/2/leak.png": IMAGES[0],
        "test/b.png": IMAGES[1],
    }
    write_images(tmp_path, images, images.values())
    first_page, *other_pages = map(Image.fromarray, IMAGES[2:6])
    first_page.save(tmp_path / "train/2/stack.tif", save_all=True, append_images=other_pages)
    write_files(tmp_path, {"a.dcm": "x", "b.DCM": "x", "c.jxl": "x", "train/2/empty.png": ""})

    assert open_source(tmp_path, 8).format_summary().splitlines()[1:] == [
        "  used 7 images (5 train, 2 test), 8 px, color, 2 classes",
        "    class 0 '10': 2 train",
        "    class 1 '2': 3 train, 1 test",
        "    unlabeled: 1 test",
        "  duplicate images: 2 (such as train/10/copy.png, test/2/leak.png); 1 held-out images are also in train",
        "  blank images: 2 (such as train/2/red.png, train/2/sprite.png)",
        "  converted: 1 blended on white",
        "  ignored 3 pages or frames after the first of each file",
        "  ignored 3 other files: 2 .dcm, 1 .jxl",
        "  skipped 1: empty file",
        "    train/2/empty.png",
    ]


def test_summary_counts_other_files_added_after_preparation(tmp_path):
    entry = open_source(write_images(tmp_path, ["a.png"]), 8).cache_entry
    data = open_source(write_files(tmp_path, {"b.jxl": "x"}), 8)
    assert (data.cache_entry, data.ignored_types) == (entry, {".jxl": 1})


def test_summary_truncates_classes_only_with_limit(tmp_path):
    np.savez(tmp_path / "a.npz", images=np.zeros((1000, 8, 8), np.uint8), labels=np.arange(1000))
    data = open_source(tmp_path / "a.npz", 8)
    assert "    class 999: 1 train\n" in data.format_summary()
    assert "    class 19: 1 train\n    and 980 more" in data.format_summary(skipped_limit=20)
