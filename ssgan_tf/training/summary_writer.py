"""TensorBoard event files."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorboard.compat.proto.event_pb2 import Event

from ssgan_tf.io.images import make_image_grid

_RECORD_FRAME_BYTES = 16
_MAX_GRID_RESOLUTION = 512
# The first pattern that matches a scalar's name gives its section.
_SECTIONS = {
    r"loss_[dg]": "loss",
    r"weight_norm_[dg]": "weights",
    r"score_(real|fake)": "scores",
    r"images_per_second|train_seconds": "speed",
    r"penalty.*|.*_[dg]": "loss_terms",
    r"(.+)_accuracy(_fake|_held_out)?": r"\1",
    r".*": "other",
}


def discard_events_after(directory: Path, step: int) -> None:
    """Truncate each file at its first event that is corrupt or later than `step`, so that no step occurs twice."""
    for path in directory.glob("events.out.tfevents.*"):
        byte_count = 0
        with suppress(tf.errors.DataLossError):
            for record in tf.compat.v1.io.tf_record_iterator(str(path)):
                if Event.FromString(record).step > step:
                    break
                byte_count += len(record) + _RECORD_FRAME_BYTES
        if byte_count == 0:
            path.unlink()
        elif byte_count < path.stat().st_size:
            os.truncate(path, byte_count)


def _select_section(name: str) -> str:
    return next(
        match.expand(section) for pattern, section in _SECTIONS.items() if (match := re.fullmatch(pattern, name))
    )


class SummaryWriter:
    def __init__(self, directory: Path) -> None:
        self.writer = tf.summary.create_file_writer(str(directory))

    def write_scalars(self, step: int, values: Mapping[str, float], section: str = "") -> None:
        with self.writer.as_default(step):
            for name, value in values.items():
                tf.summary.scalar(f"{section or _select_section(name)}/{name}", value)
        self.writer.flush()

    def write_images(self, step: int, tag: str, images: np.ndarray) -> None:
        """Write a grid of the first images. Its size is bounded, because event files are never pruned."""
        with self.writer.as_default(step):
            tf.summary.image(tag, make_image_grid(images[: (_MAX_GRID_RESOLUTION // images.shape[1]) ** 2])[None])
        self.writer.flush()

    def write_text(self, step: int, tag: str, text: str) -> None:
        """Write `text` as an indented block, which Markdown does not interpret."""
        with self.writer.as_default(step):
            tf.summary.text(tag, "".join(f"    {line}\n" for line in text.splitlines()))
        self.writer.flush()

    def close(self) -> None:
        self.writer.close()
