"""Infer splits and classes from the directories of a source's files."""

import itertools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

type Label = str | int | None
type _Directory = tuple[str, ...]

SPLIT_NAMES = ("train", "validation", "test")
_SPLIT_BY_WORD = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "valset", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "testset", "eval", "evaluation"), "test"),
}
_GENERIC_WORDS = {"images", "image", "imgs", "img", "data", "dataset", "set", "split"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_NUMBERED_FILE = re.compile(r"(?:.*/)?(\d{5})/(?:img)?(\d{5,8})\.\w+")


class Layout(NamedTuple):
    """The split and label of each image. The split is None for an image outside the split directories.

    With `has_numeric_order`, class names that are all integers sort as numbers and not as text.
    """

    splits: list[str | None]
    labels: list[Label]
    has_numeric_order: bool = False


def split_words(name: str) -> list[str]:
    """Return the lowercase words of a snake_case or camelCase `name`, without digits."""
    return [word.lower() for word in _WORD.findall(name)]


def parse_split_name(name: str) -> tuple[str | None, str]:
    """Return the split that `name` mentions and its other specific words: ("train", "seg") for seg_train_images."""
    words = [word for word in split_words(name) if word not in _GENERIC_WORDS]
    splits = [_SPLIT_BY_WORD[word] for word in words if word in _SPLIT_BY_WORD]
    return splits[0] if len(splits) == 1 else None, "_".join(word for word in words if word not in _SPLIT_BY_WORD)


def infer_layout(names: Sequence[str]) -> Layout:
    """Return the split and the class directory of each of `names`, which are relative POSIX paths."""
    image_counts = Counter(map(posixpath.dirname, names))
    directories = {directory: tuple(directory.split("/")) if directory else () for directory in image_counts}
    assignments = _assign_splits({directories[directory]: count for directory, count in image_counts.items()})
    classes: dict[_Directory, str] = {}
    class_names: set[str] = set()
    for split in SPLIT_NAMES:
        paths = {directory: path for directory, (assigned, path) in assignments.items() if assigned == split}
        depth = _find_class_depth(paths.values(), class_names)
        classes |= {directory: path[depth] for directory, path in paths.items() if len(path) > depth}
        if split == "train":
            class_names = set(classes.values())
    if all(map(_is_in_numbered_shard, names)):
        classes = {}
    keys = [directories[posixpath.dirname(name)] for name in names]
    return Layout([assignments[key][0] if key in assignments else None for key in keys], list(map(classes.get, keys)))


def _assign_splits(image_counts: dict[_Directory, int]) -> dict[_Directory, tuple[str, _Directory]]:
    """Map each directory in a split to that split and to the path components that may name its class."""
    shared_levels = itertools.takewhile(lambda level: len(set(level)) == 1, zip(*image_counts, strict=False))
    root_depth = len(list(shared_levels))
    for depth in range(root_depth, max(map(len, image_counts))):
        children = defaultdict(set)
        for directory in image_counts:
            if len(directory) > depth:
                children[directory[:depth]].add(directory[depth])
        matches = {parent: match for parent, names in children.items() if (match := _match_split_directories(names))}
        assignments = {}
        for directory in image_counts:
            if len(directory) > depth and (assignment := matches.get(directory[:depth], {}).get(directory[depth])):
                split, domain = assignment
                parent = directory[root_depth:depth] if len(matches) > 1 else ()  # cat/train, dog/train
                assignments[directory] = (split, parent + domain + directory[depth + 1 :])
        # Below the root, the split directories must hold most of the images, or they are details of one class.
        required_count = 0 if depth == root_depth else sum(image_counts.values()) / 2
        if sum(map(image_counts.__getitem__, assignments)) > required_count:
            return assignments
    return {directory: ("train", directory[root_depth:]) for directory in image_counts}


def _match_split_directories(names: Collection[str]) -> dict[str, tuple[str, _Directory]]:
    """Map the split directories among sibling `names` to their split and, for trainA and trainB, their domain.

    A training directory needs a held-out sibling with the same qualifier. `train` beside `car` is therefore a class,
    and so is `bullet_train` beside `test_tube`.
    """
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        split, qualifier = parse_split_name(name)
        if split:
            groups[qualifier][name] = split
    groups = {key: group for key, group in groups.items() if {"train"} < set(group.values())}
    if "" in groups:  # train_masks and test_masks beside train and test are annotations.
        groups = {"": groups[""]}
    return {
        name: (split, (qualifier,) if len(groups) > 1 else ())
        for qualifier, group in groups.items()
        for name, split in group.items()
    }


def _find_class_depth(paths: Collection[_Directory], class_names: set[str]) -> int:
    """Return the number of leading components that only wrap the classes of one split, as in train/train/cat."""
    depth = 0
    while len(names := {path[depth] for path in paths if len(path) > depth}) == 1:
        name = names.pop()
        is_generic = not parse_split_name(name)[1] and not name.isdigit()
        has_images = any(len(path) == depth + 1 for path in paths)
        if name in class_names or (has_images and not is_generic):
            break
        depth += 1
    return depth


def _is_in_numbered_shard(name: str) -> bool:
    """Recognize the directories of 1,000 files in StyleGAN and FFHQ: 00001/img00001234.png and 01000/01234.png."""
    match = _NUMBERED_FILE.fullmatch(name)
    return match is not None and int(match[2]) // 1000 in (int(match[1]), int(match[1]) / 1000)
