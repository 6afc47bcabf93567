"""Check free disk space before a download or a preparation starts."""

import shutil
from collections import Counter
from pathlib import Path

from ssgan_tf.errors import UserError


def require_disk_space(required_bytes: dict[Path, int], environment_variables: str = "SSGAN_CACHE") -> None:
    """Raise a UserError unless each directory has space for its bytes. Directories on one file system share it."""
    totals: Counter[int] = Counter()
    for directory, byte_count in required_bytes.items():
        existing = next(path for path in (directory, *directory.parents) if path.exists())
        device = existing.stat().st_dev
        totals[device] += byte_count
        free_bytes = shutil.disk_usage(existing).free
        if totals[device] > free_bytes:
            raise UserError(
                f"Not enough disk space: the images need {totals[device] / 1e6:,.0f} MB, and the disk of {directory} "
                f"has {free_bytes / 1e6:,.0f} MB free. Free some, or set {environment_variables} to a larger disk."
            )
