"""Format the summary of a prepared source."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ssgan_tf.data.dataset import PreparedDataset


def format_summary(data: PreparedDataset, limit: int | None) -> str:
    """List at most `limit` classes, label notes, file types and skipped files, or all of them if it is None."""
    split_counts = ", ".join(f"{len(images):,} {split}" for split, images in data.splits.items())
    class_lines, unlabeled_lines = _format_classes(data)
    classes = f"{len(class_lines):,} classes" if class_lines else "no labels"
    color = "grayscale" if data.channels == 1 else "color"
    lines = [
        f"Data: {data.source}",
        f"  used {len(data.all_images):,} images ({split_counts}), {data.resolution} px, {color}, {classes}",
        *_truncate_lines(class_lines, limit),
        *unlabeled_lines,
        *_truncate_lines([f"  labels: {_escape_text(note)}" for note in data.label_notes], limit),
        f"  duplicate images: {data.duplicate_count:,}{_format_examples(data.duplicate_examples)}",
    ]
    if data.leaked_count:
        lines[-1] += f"; {data.leaked_count:,} held-out images are also in train"
    lines.append(f"  blank images: {data.blank_count:,}{_format_examples(data.blank_examples)}")
    if data.converted:
        lines.append(f"  converted: {format_counts(data.converted)}")
    if data.extra_frame_count:
        lines.append(f"  ignored {data.extra_frame_count:,} pages or frames after the first of each file")
    if data.ignored:
        lines.append(f"  ignored {data.ignored:,} other files: {format_counts(data.ignored_types, limit)}")
    return "\n".join(lines + format_skipped(data.skipped, limit))


def format_counts(counts: Mapping[str, int], limit: int | None = None) -> str:
    """Format the `limit` largest counts as "5 .jxl, 2 .txt"."""
    parts = [f"{count:,} {_escape_text(key)}" for key, count in Counter(counts).most_common(limit)]
    return ", ".join([*parts, "..."] if len(parts) < len(counts) else parts)


def format_skipped(skipped: dict[str, str], limit: int | None) -> list[str]:
    """Count the skipped files by reason, and name at most `limit` files for each of at most `limit` reasons."""
    names_by_reason = defaultdict(list)
    for name, reason in skipped.items():
        names_by_reason[reason].append(f"    {_escape_text(name)}")
    sections = [
        "\n".join([f"  skipped {len(names):,}: {reason}", *_truncate_lines(names, limit)])
        for reason, names in sorted(names_by_reason.items(), key=lambda item: -len(item[1]))
    ]
    return _truncate_lines(sections, limit)


def _format_classes(data: PreparedDataset) -> tuple[list[str], list[str]]:
    """Return one line for each class in index order, and the line for unlabeled images if there are classes."""
    counts: dict[int, list[str]] = defaultdict(list)
    for split, images in data.splits.items():
        for label, count in zip(*np.unique_counts(images.known_labels), strict=True):
            counts[int(label)].append(f"{count:,} {split}")
    class_lines = []
    unlabeled_lines = []
    for label, split_counts in sorted(counts.items()):
        if label < 0:
            unlabeled_lines.append(f"    unlabeled: {', '.join(split_counts)}")
        else:
            name = f" {data.class_names[label]!r}" if label < len(data.class_names) else ""
            class_lines.append(f"    class {label}{name}: {', '.join(split_counts)}")
    return class_lines, unlabeled_lines if class_lines else []


def _format_examples(names: list[str]) -> str:
    return f" (such as {', '.join(map(_escape_text, names))})" if names else ""


def _truncate_lines(lines: list[str], limit: int | None) -> list[str]:
    if limit is None or len(lines) <= limit:
        return lines
    return [*lines[:limit], f"    and {len(lines) - limit:,} more, which `ssgan prepare` lists"]


def _escape_text(text: str) -> str:
    return text if text.isprintable() else ascii(text)
