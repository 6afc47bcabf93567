"""The settings that determine how a source is read."""

from typing import NamedTuple

from ssgan_tf.data.pixel_range import PixelRange

# Increment this when a source gives other images, splits or labels, and keep the previous behavior in legacy.py.
READER_VERSION = 2


class ReadOptions(NamedTuple):
    pixel_range: PixelRange | None = None
    reader_version: int = READER_VERSION

    @property
    def is_legacy(self) -> bool:
        return self.reader_version == 1
