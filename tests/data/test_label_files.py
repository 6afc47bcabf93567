import json

import pytest
from source_helpers import pack_directory, read_class_names, write_files, write_images

from ssgan_tf.data.sources import open_source

LABELS = ["dog", "cat", "cat", "dog"]
FLAT_NAMES = [f"{index}.png" for index in range(4)]


def format_rows(header, template, separator="\n"):
    rows = [template.format(index=index, label=label, number=int(label == "dog")) for index, label in enumerate(LABELS)]
    return separator.join([header, *reversed(rows), ""])


def open_with_files(directory, image_names, contents):
    return open_source(write_files(write_images(directory, image_names), contents), 8)


@pytest.mark.parametrize("archive_format", [None, "zip", "gztar"])
@pytest.mark.parametrize(
    ("image_directory", "name", "content"),
    [
        ("{}_images", "train.csv", format_rows("id,label", "{index},{label}")),
        ("{}/{}", "trainLabels.csv", format_rows("id,label", "{index},{label}")),
        ("{}", "annotations/train.csv", format_rows("path,label", "train/{index}.png,{label}")),
        ("{}", "train/metadata.csv", format_rows("file_name,label", "{index}.png,{label}")),
        ("{}", "train/metadata.jsonl", format_rows("", '{{"file_name": "{index}.png", "label": "{label}"}}')),
    ],
)
def test_apply_label_files_labels_only_its_own_split(tmp_path, archive_format, image_directory, name, content):
    names = [f"{image_directory.format(split, split)}/{name}" for split in ("train", "test") for name in FLAT_NAMES]
    source = write_files(write_images(tmp_path / "set", names), {name: content})
    data = open_source(pack_directory(source, archive_format), 8)
    assert read_class_names(data) == {"train": LABELS, "test": [None] * 4}


@pytest.mark.parametrize(
    "content",
    [
        format_rows("\ufefffile_name;label", "{index}.png;{label}", "\r\n"),
        format_rows("file_name\tLabel", "{index}.png\t{label}"),
        format_rows("file_name, label", '"./images/{index}.png", "{label}"'),
        format_rows("Pets,\n,\nfile_name,label", "{index}.png,{label}\n,"),
        format_rows("", "{index}.png,{label}"),
        format_rows("path,class", "C:\\pets\\images\\{index}.png,{label}"),
        format_rows("image,category,text", '{index}.JPG,{label},"a pet; small, {index}"'),
        format_rows("id,breed", "{index},{label}"),
        format_rows("image_id,class_id,class_name", "{index},{number},{label}"),
        "id,filename,label\n0,1.png,cat\n1,0.png,dog\n2,3.png,dog\n3,2.png,cat\n",
        ",id,label\n0,1,cat\n1,0,dog\n2,3,dog\n3,2,cat\n",
    ],
)
def test_apply_label_files_reads_csv_dialects_and_column_names(tmp_path, content):
    data = open_with_files(tmp_path, [f"images/{name}" for name in FLAT_NAMES], {"train.csv": content})
    assert read_class_names(data) == {"train": LABELS}


def test_apply_label_files_sorts_integer_labels_numerically(tmp_path):
    data = open_with_files(tmp_path, FLAT_NAMES, {"labels.csv": "id,label\n0,10\n1,2.0\n2,02\n3,-1\n"})
    assert (data.class_names, list(data.train.labels)) == (["2", "10"], [1, 0, 0, -1])


def test_apply_label_files_reports_unmatched_and_conflicting_rows(tmp_path):
    content = "file_name,label\n0.png,dog\n0.png,dog\n1.png,cat\n1.png,dog\n2.png,cat\n9.png,ant\n"
    data = open_with_files(tmp_path, FLAT_NAMES, {"metadata.csv": content})
    assert (data.class_names, list(data.train.labels)) == (["cat", "dog"], [1, -1, 0, -1])
    assert "labels 2 images from `label`; 1 rows name no readable image" in data.format_summary()
    assert "1 images have conflicting rows" in data.format_summary()


def test_apply_label_files_reports_similar_class_names(tmp_path):
    data = open_with_files(tmp_path, FLAT_NAMES, {"labels.csv": "id,label\n0,dog\n1,Dog.\n2,cat\n"})
    assert "'Dog.' and 'dog' are separate classes" in data.format_summary()


def test_apply_label_files_splits_one_directory_by_sibling_files(tmp_path):
    contents = {"train.csv": "id,label\n0,dog\n1,cat\n", "val.csv": "id,label\n2,cat\n", "test.csv": "id\n1\n3\n"}
    data = open_with_files(tmp_path, [f"images/{name}" for name in FLAT_NAMES], contents)
    assert read_class_names(data) == {"train": ["dog", "cat"], "validation": ["cat"], "test": [None]}


def test_apply_label_files_does_not_take_another_column_for_held_out_labels(tmp_path):
    names = [f"{split}/{name}" for split in ("train", "test") for name in FLAT_NAMES]
    contents = {
        "train.csv": format_rows("id,target", "{index},{number}"),
        "test.csv": format_rows("id,site", "{index},{number}"),
    }
    assert open_with_files(tmp_path, names, contents).splits["test"].labels is None


def test_apply_label_files_combines_class_directories_with_validation_file(tmp_path):
    names = ["train/cat/a.png", "train/dog/a.png", "val/images/0.png"]
    data = open_with_files(tmp_path, names, {"val.csv": "id,label\n0,dog\n"})
    assert read_class_names(data) == {"train": ["cat", "dog"], "validation": ["dog"]}


@pytest.mark.parametrize("column", ["text", "photographer"])
def test_apply_label_files_keeps_class_directories_without_label_column(tmp_path, column):
    names = ["cat/0.png", "cat/1.png", "dog/2.png", "dog/3.png"]
    data = open_with_files(tmp_path, names, {"metadata.csv": format_rows(f"id,{column}", "{index},x{number}")})
    assert read_class_names(data) == {"train": ["cat", "cat", "dog", "dog"]}
    assert f"metadata.csv has no label column (`{column}`)" in data.format_summary()


@pytest.mark.parametrize(
    ("name", "content", "note"),
    [
        ("train.csv", format_rows("id,breed,age", "{index},{label},{number}"), "label columns (`breed`, `age`)"),
        ("train.csv", format_rows("id,class,target", "{index},{label},{index}"), "label columns (`class`, `target`)"),
        ("train.csv", format_rows("id,target", "{index},0.{index}5"), "`target` holds '0.35'"),
        ("train.csv", format_rows("id,label", "x{index},{label}"), "no row names exactly one image"),
        ("train.csv", format_rows("id,label", "{index},big, {label}"), "more fields than the header"),
        ("train.csv", format_rows("id,label,label", "{index},a,{label}"), "more than one column 'label'"),
        ("train.csv", "id;label\n0;1\n1;1,000\n", "`label` holds '1,000'"),
        ("train.csv", "id,label\n0,1\n1,16 0\n", "`label` holds '16 0'"),
        ("train.csv", 'id,label\n0,"dog\n1,cat\n', "cannot be parsed"),
        ("train.csv", "id,label\n0,é\n".encode("latin-1"), "save it as UTF-8"),
        ("metadata.jsonl", format_rows("", '{{"file_name": "{index}.png", "text": "{label}"}}'), "no label column"),
        ("metadata.jsonl", '{"file_name": "0.png", "labels": [1, 2]}', "not a single class"),
        ("metadata.jsonl", '{"file_name": "0.png", "label": 1}\n{"file', "line 2"),
    ],
)
def test_apply_label_files_explains_unusable_file_without_raising(tmp_path, name, content, note):
    data = open_with_files(tmp_path, FLAT_NAMES, {name: content})
    assert (len(data.train), data.train.labels) == (4, None)
    assert data.label_notes[0].startswith(name)
    assert note in data.label_notes[0]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([["00001/b.png", 0], ["00000/a.png", 3]], [3, 0]),
        ([["00001/b.png", [0.5, 1.5]], ["00000/a.png", [1.5, 0.5]]], [-1, -1]),
        ([["00001/b.png", 10**30], ["00000/a.png", 3]], [0, 1]),
        (None, [-1, -1]),
    ],
)
def test_apply_label_files_reads_stylegan_indices_and_never_shard_names(tmp_path, rows, expected):
    data = open_with_files(tmp_path, ["00000/a.png", "00001/b.png"], {"dataset.json": json.dumps({"labels": rows})})
    assert list(data.train.known_labels) == expected


def test_open_source_rereads_edited_label_file(tmp_path):
    assert open_with_files(tmp_path, FLAT_NAMES, {"metadata.csv": "id,label\n0,a\n"}).class_names == ["a"]
    assert open_source(write_files(tmp_path, {"metadata.csv": "id,label\n0,b\n"}), 8).class_names == ["b"]
