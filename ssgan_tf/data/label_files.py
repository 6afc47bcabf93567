"""Join the rows of label files to images, and combine them with the layout of the directories."""

import bisect
import csv
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ssgan_tf.data.label_tables import STYLEGAN_FILE_NAME, Table, normalize_label, parse_table
from ssgan_tf.data.splits import Label, Layout, parse_split_name, split_words

_LABEL_COLUMN = re.compile(r"(label|class|classe|category|categorie|target)s?_?(id|idx|index|name)?")
_CLASS_INDEX = re.compile(r"\d{1,9}")
_INDEX_COLUMN = re.compile(r"|unnamed|index")
_OTHER_COLUMN = re.compile(r"|unnamed|index|split|fold|width|height|(.*_)?(text|caption|prompt|description)s?")
_IMAGE_SUFFIX = re.compile(r"\.(jpe?g|png|webp|avif|tiff?|bmp|gif|p[pgbn]m|jp2|hei[cf])$", re.IGNORECASE)
# A JSON list or object, a fraction, or several integers.
_NON_CATEGORICAL_VALUE = re.compile(r"[\[{].*|[+-]?\d*[.,]\d+([eE].*)?|\d+([\s,;|]+\d+)+", re.DOTALL)


class _LabelFile(NamedTuple):
    """`labels` maps the index of each listed image to its label, and is None if the file has no label column."""

    image_indices: set[int]
    labels: dict[int, Label] | None


class _ImageIndex:
    """Find an image by its path relative to a label file, by any tail of that path, or by either without its suffix."""

    def __init__(self, relative_names: Iterable[tuple[int, str]]) -> None:
        self.by_path: dict[str, int] = {}
        self.by_tail: dict[str, int | None] = {}  # None if several images have the tail.
        for index, name in relative_names:
            path = unicodedata.normalize("NFC", name)
            self.by_path[path] = index
            tail = posixpath.splitext(path)[0]
            while tail:
                self.by_tail[tail] = None if tail in self.by_tail else index
                tail = tail.partition("/")[2]

    def find_image(self, value: str) -> int | None:
        path = unicodedata.normalize("NFC", value).replace("\\", "/").removeprefix("./")
        if path not in self.by_path and (stem := _IMAGE_SUFFIX.sub("", path)) in self.by_tail:
            return self.by_tail[stem]
        while path and path not in self.by_path:  # The row may hold an absolute path from another machine.
            path = path.partition("/")[2]
        return self.by_path.get(path)


def apply_label_files(names: Sequence[str], layout: Layout, label_files: dict[str, bytes]) -> tuple[Layout, list[str]]:
    """Return `layout` with the labels and splits of `label_files`, and notes on what was read. `names` is sorted.

    No problem in a label file raises an error, because unconditional training needs no labels.
    """
    splits = list(layout.splits)
    notes: list[str] = []
    file_labels: dict[int, Label] = {}
    splits_with_file_labels: set[str | None] = set()
    listed_indices: set[int] = set()
    has_class_directories = len({label for label in layout.labels if label is not None}) > 1
    joiner = _Joiner(notes, has_class_directories)
    scopes = {name: _select_images(name, names, layout) for name in label_files}
    for name in sorted(label_files, key=lambda name: (_is_held_out(name, scopes[name], layout), name)):
        label_file = joiner.join_file(name, label_files[name], scopes[name])
        split = _get_file_split(name)
        if split and split != "train" and split not in layout.splits:  # test.csv selects from the training directory.
            moved_indices = label_file.image_indices - listed_indices
            if len(moved_indices) < splits.count("train"):
                for index in moved_indices:
                    splits[index] = split
        listed_indices |= label_file.image_indices
        if label_file.labels is not None:
            file_labels = label_file.labels | file_labels
            splits_with_file_labels |= {splits[index] for index in label_file.image_indices or dict(scopes[name])}
    if has_class_directories and "train" not in splits_with_file_labels:  # Directory names are the training classes.
        splits_with_file_labels -= {split for split, label in zip(splits, layout.labels, strict=True) if label}
    labels = [
        file_labels.get(index) if split in splits_with_file_labels else label
        for index, (split, label) in enumerate(zip(splits, layout.labels, strict=True))
    ]
    return Layout(splits, labels, has_numeric_order="train" in splits_with_file_labels), notes


def _get_file_split(file_name: str) -> str | None:
    return parse_split_name(posixpath.splitext(posixpath.basename(file_name))[0])[0]


def _is_held_out(file_name: str, images: list[tuple[int, str]], layout: Layout) -> bool:
    has_training_images = any(layout.splits[index] == "train" for index, _ in images)
    return _get_file_split(file_name) not in (None, "train") or not has_training_images


def _select_images(file_name: str, names: Sequence[str], layout: Layout) -> list[tuple[int, str]]:
    """Return the index and relative name of each image that the label file can describe."""
    prefix = file_name
    indices = range(0)
    while prefix and not indices:  # A file in annotations/ describes the images under the parent directory.
        prefix = "".join(prefix.rstrip("/").rpartition("/")[:2])
        indices = range(bisect.bisect_left(names, prefix), bisect.bisect_left(names, prefix + chr(0x10FFFF)))
    splits = {layout.splits[index] for index in indices} - {None}
    if split := _get_file_split(file_name):
        splits = {split if split in splits else "train"}
    return [(index, names[index].removeprefix(prefix)) for index in indices if layout.splits[index] in splits]


class _Joiner:
    """Join label files one at a time, the training split's first, and append to `notes`."""

    def __init__(self, notes: list[str], has_class_directories: bool) -> None:
        self.notes = notes
        self.has_class_directories = has_class_directories
        self.label_column: str | None = None

    def join_file(self, name: str, content: bytes, images: list[tuple[int, str]]) -> _LabelFile:
        image_index = _ImageIndex(images)
        try:
            table = parse_table(name, content, lambda value: image_index.find_image(value) is not None)
        except (ValueError, csv.Error) as error:
            self.notes.append(f"{name} cannot be parsed ({error}). Correct it and save it as UTF-8.")
            return _LabelFile(set(), {})
        image_column, row_images = _select_image_column(table, image_index)
        image_indices = {index for index in row_images if index is not None}
        if not image_indices:
            problem = "no row names exactly one image" if any(table.values()) else "it holds no labels"
            self.notes.append(f"{name} is not used: {problem}.")
            # The directories of a StyleGAN data set are shards, even if it has no labels.
            return _LabelFile(set(), {} if table and name.endswith(STYLEGAN_FILE_NAME) else None)
        del table[image_column]
        columns = self._select_label_columns(table)
        if len(columns) != 1:
            listed_columns = ", ".join(f"`{column}`" for column in columns or table if column) or "only image names"
            problem = "several possible label columns" if columns else "no label column"
            self.notes.append(f"{name} has {problem} ({listed_columns}). To select one, rename it to `label`.")
            return _LabelFile(image_indices, {} if columns else None)
        self.label_column = self.label_column or columns[0]
        return _LabelFile(image_indices, self._read_labels(name, columns[0], table[columns[0]], row_images))

    def _select_label_columns(self, table: Table) -> list[str]:
        """Return the candidates for the label column, in the first category that has any."""
        if self.label_column in table:
            return [str(self.label_column)]
        keys = {column: "_".join(split_words(column)) for column in table}
        if exact := [column for column in table if column.lower() == "label"]:
            return exact
        if conventional := [column for column in table if _LABEL_COLUMN.fullmatch(keys[column])]:
            # class_id and class_name are two spellings of one label if they partition the rows in the same way.
            class_count = len(set(zip(*(table[column] for column in conventional), strict=True)))
            if all(len(set(table[column])) == class_count for column in conventional):
                return [min(conventional, key=lambda column: table[column][0].isdigit())]
            return conventional
        if self.has_class_directories or self.label_column:
            return []
        others = [column for column in table if not _OTHER_COLUMN.fullmatch(keys[column])]
        return [column for column in others if 1 < len(set(table[column])) <= len(table[column]) / 2]

    def _read_labels(self, name: str, column: str, values: list[str], row_images: list[int | None]) -> dict[int, Label]:
        labels: dict[int, Label] = {}
        conflicting_indices = set()
        is_stylegan = posixpath.basename(name) == STYLEGAN_FILE_NAME
        for index, text in zip(row_images, map(normalize_label, values), strict=True):
            if index is None or text is None:
                continue
            if _NON_CATEGORICAL_VALUE.fullmatch(text):
                self.notes.append(f"{name} is not used: `{column}` holds {text[:40]!r}, which is not a single class.")
                return {}
            label = int(text) if is_stylegan and _CLASS_INDEX.fullmatch(text) else text
            if labels.setdefault(index, label) != label:
                conflicting_indices.add(index)
        note = f"{name} labels {len(labels) - len(conflicting_indices):,} images from `{column}`"
        if unmatched_count := row_images.count(None):
            note += f"; {unmatched_count:,} rows name no readable image, or several"
        if conflicting_indices:
            note += f"; {len(conflicting_indices):,} images have conflicting rows and are unlabeled"
        if similar_names := _find_similar_names(labels.values()):
            note += f"; {' and '.join(map(repr, similar_names))} are separate classes"
        self.notes.append(note + ".")
        return labels | dict.fromkeys(conflicting_indices)


def _find_similar_names(labels: Iterable[Label]) -> list[str]:
    """Return one group of names that differ only in case or punctuation, which may be a typing error."""
    groups = defaultdict(list)
    for name in sorted(set(map(str, labels))):
        groups[re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())].append(name)
    return next((group for group in groups.values() if len(group) > 1), [])


def _select_image_column(table: Table, image_index: _ImageIndex) -> tuple[str, list[int | None]]:
    """Return the column that names the most images, and the image of each row. File names take precedence over IDs."""
    best_rank = (False, 0)
    best_match: tuple[str, list[int | None]] = ("", [])
    for column, values in table.items():
        key = "_".join(split_words(column))
        row_images = list(map(image_index.find_image, values))
        matches = [value for value, index in zip(values, row_images, strict=True) if index is not None]
        has_suffix = bool(matches and _IMAGE_SUFFIX.search(matches[0]))
        # Row numbers and class numbers can equal the names of numbered files by coincidence.
        is_excluded = not has_suffix and (_INDEX_COLUMN.fullmatch(key) or _LABEL_COLUMN.fullmatch(key))
        if not is_excluded and (rank := (has_suffix, len(set(matches)))) > best_rank:
            best_rank = rank
            best_match = (column, row_images)
    return best_match
