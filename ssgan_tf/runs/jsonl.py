"""Append-only JSON Lines logs. Each record has a `step`."""

import json
import os
from pathlib import Path
from typing import Any

from ssgan_tf.io.filesystem import write_text

type LogRecord = dict[str, Any]


class JsonlLog:
    def __init__(self, path: Path) -> None:
        self.path = path

    def _read_text(self) -> str:
        return self.path.read_text(encoding="utf-8") if self.path.exists() else ""

    def read_records(self) -> list[LogRecord]:
        """Return the complete lines. A last line without a newline was truncated by a crash, and is ignored."""
        return [json.loads(line) for line in self._read_text().split("\n")[:-1] if line.strip()]

    def append_record(self, record: LogRecord) -> None:
        """Remove any truncated last line, then append `record` and flush it to disk."""
        with self.path.open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            if file.read(1) not in (b"", b"\n"):
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
            file.write(json.dumps(record).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def discard_records_after(self, step: int) -> None:
        text = "".join(json.dumps(record) + "\n" for record in self.read_records() if record["step"] <= step)
        if text != self._read_text():
            write_text(self.path, text)
