import pytest
from source_helpers import read_class_names, write_images

from ssgan_tf.data.sources import open_source
from ssgan_tf.data.splits import infer_layout


@pytest.mark.parametrize(
    "template",
    [
        "{split}/{label}",
        "archive/data/{split}/{label}/deep",
        "{split}/{split}/{label}",
        "{split}ing/{label}",
        "seg_{split}/seg_{split}/{label}",
        "{split}_images/{label}",
        "{split}2017/{label}",
        "{split}Set/images/{label}",
        "{split}/{label}/images",
        "{label}/{split}",
    ],
)
def test_infer_layout_recognizes_split_directories(template):
    splits = ["train", "train", "test", "test"]
    labels = ["cat", "dog", "cat", "dog"]
    names = [template.format(split=split, label=label) + "/a.png" for split, label in zip(splits, labels, strict=True)]
    assert infer_layout(names)[:2] == (splits, labels)


@pytest.mark.parametrize(
    "expected",
    [
        {"car": ("train", "car"), "train": ("train", "train")},
        {"bullet_train": ("train", "bullet_train"), "test_tube": ("train", "test_tube")},
        {"train/car": ("train", "car"), "train/train": ("train", "train"), "test/train": ("test", "train")},
        {"train": ("train", None), "dev": ("validation", None), "eval": ("test", None)},
        {"train/cat": ("train", "cat"), "test/cat": ("test", "cat")},
        {"train/train": ("train", None), "test1/test1": ("test", None)},
        {"train/n1/images": ("train", "n1"), "train/n2/images": ("train", "n2"), "val/images": ("validation", None)},
        {"trainA": ("train", "a"), "trainB": ("train", "b"), "testA": ("test", "a"), "testB": ("test", "b")},
        {"train_images": ("train", None), "test_images": ("test", None), "train_masks": (None, None)},
        {"assets": (None, None), "data/train": ("train", None), "data/test": ("test", None)},
        {".": ("train", None), "data/cat": ("train", "cat"), "data/dog": ("train", "dog")},
        {"a/train": ("train", "a"), "a/test": ("train", "a"), "b": ("train", "b"), "c": ("train", "c")},
    ],
)
def test_infer_layout_distinguishes_splits_classes_and_wrappers(expected):
    layout = infer_layout([f"{directory}/a.png".removeprefix("./") for directory in expected])
    assert list(zip(layout.splits, layout.labels, strict=True)) == list(expected.values())


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["00000/img00000999.png", "00001/img00001000.png"], [None, None]),
        (["00000/00999.png", "01000/01000.png"], [None, None]),
        (["00000/00000.png", "00001/00000.png"], ["00000", "00001"]),
    ],
)
def test_infer_layout_distinguishes_shards_from_numbered_classes(names, expected):
    assert infer_layout(names).labels == expected


def test_open_source_takes_classes_from_training_split(tmp_path):
    names = ["train/cat/a.png", "train/dog/a.png", "test/ant/a.png", "test/dog/a.png", "extra/a.png"]
    data = open_source(write_images(tmp_path, names), 8)
    assert data.class_names == ["cat", "dog"]
    assert read_class_names(data) == {"train": ["cat", "dog"], "test": [None, "dog"]}
    assert "unlabeled: 1 in test/ant" in data.format_summary()
    assert list(data.skipped) == ["extra/a.png"]
