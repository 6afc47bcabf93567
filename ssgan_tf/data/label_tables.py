"""Parse label files into columns of text."""

import csv
import io
import itertools
import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from ssgan_tf.data.splits import parse_split_name

type Table = dict[str, list[str]]

STYLEGAN_FILE_NAME = "dataset.json"
_TABLE_QUALIFIERS = {"metadata", "labels", "label"}
_DELIMITERS = "\t;,|"
_MISSING_VALUES = {"nan", "null", "na", "n/a", "#n/a"}
_INTEGER = re.compile(r"([+-]?\d{1,18})(?:[.,](?!000$)0+)?")  # 1,000 and 1.000 are ambiguous.


def is_label_file(name: str) -> bool:
    """Accept dataset.json, and CSV or JSON Lines files named like metadata, labels, train or trainLabels."""
    stem, suffix = posixpath.splitext(posixpath.basename(name))
    if suffix.lower() not in (".csv", ".jsonl"):
        return stem + suffix == STYLEGAN_FILE_NAME
    split, qualifier = parse_split_name(stem)
    return qualifier in _TABLE_QUALIFIERS or bool(split and not qualifier)


def parse_table(name: str, content: bytes, is_image_name: Callable[[str], bool]) -> Table:
    """Return the columns of the label file `name`. Raise ValueError or csv.Error if it is malformed."""
    text = content.decode("utf-8-sig")
    if name.lower().endswith(".csv"):
        return _parse_csv(text, is_image_name)
    if name.lower().endswith(".jsonl"):
        return _parse_json_lines(text)
    document = json.loads(text)
    pairs = (document["labels"] or []) if isinstance(document, dict) and "labels" in document else None
    if not isinstance(pairs, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        return {}  # Another program's dataset.json.
    return {"file_name": [str(pair[0]) for pair in pairs], "label": [_format_value(pair[1]) for pair in pairs]}


def normalize_label(value: str) -> str | None:
    """Return None for a missing value or a negative integer, and one spelling for 3, 03 and 3.0."""
    if integer := _INTEGER.fullmatch(value):
        return str(int(integer[1])) if int(integer[1]) >= 0 else None
    return value if value and value.lower() not in _MISSING_VALUES else None


def _parse_csv(text: str, is_image_name: Callable[[str], bool]) -> Table:
    def read_rows(delimiter: str, limit: int | None = None) -> list[list[str]]:
        # Without `strict`, an unclosed quote would consume the remaining rows.
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=not limit)
        return [[cell.strip() for cell in row] for row in itertools.islice(rows, limit) if "".join(row).strip()]

    delimiter = max(_DELIMITERS, key=lambda delimiter: sum(len(row) > 1 for row in read_rows(delimiter, 20)))
    rows = read_rows(delimiter)
    if not rows:
        return {}
    # A title above the header has a single nonempty cell.
    header_index = next((index for index, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
    header = rows[header_index]
    if any(map(is_image_name, header)):
        header = [f"column {index + 1}" for index in range(len(header))]
        rows = rows[header_index:]
    else:
        rows = [row for row in rows[header_index + 1 :] if row != header]
    if long_row := next((row for row in rows if any(row[len(header) :])), None):
        raise ValueError(f"the row {delimiter.join(long_row)!r} has more fields than the header")
    if repeated := [column for column, count in Counter(header).items() if column and count > 1]:
        raise ValueError(f"the header has more than one column {repeated[0]!r}")
    return {column: [row[index] if index < len(row) else "" for row in rows] for index, column in enumerate(header)}


def _parse_json_lines(text: str) -> Table:
    rows: list[dict[str, Any]] = []
    for line_number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if line.strip() and isinstance(row := json.loads(line), dict):
                rows.append(row)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {line_number}: {error.msg}") from None
    columns = dict.fromkeys(itertools.chain.from_iterable(rows))
    return {column: [_format_value(row.get(column)) for row in rows] for column in columns}


def _format_value(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return value.strip() if isinstance(value, str) else json.dumps(value)
