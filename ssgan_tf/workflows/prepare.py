"""Cache a source, summarize it and write a preview."""

import logging

import numpy as np

from ssgan_tf.config.schema import Config
from ssgan_tf.data.configured_source import open_configured_source
from ssgan_tf.data.dataset import PreparedDataset
from ssgan_tf.data.sources import resolve_source
from ssgan_tf.io.filesystem import PathLike
from ssgan_tf.io.images import make_image_grid, save_image
from ssgan_tf.io.npz import StreamedArray, save_npz
from ssgan_tf.runs.outputs import validate_output_file
from ssgan_tf.runtime.seeding import sample_indices

_PREVIEW_IMAGE_COUNT = 100
logger = logging.getLogger(__name__)


def prepare(config: Config, out: PathLike | None = None, preview: PathLike | None = None) -> PreparedDataset:
    """Fill the cache for `config.data`, and log what was used, converted and skipped.

    Args:
        config: Only its `data` section and its seed are used.
        out: An .npz for the prepared images. The training split is `images`, `names` and `labels`; the other splits
            have their name as a prefix.
        preview: A .png for a grid of training images. By default it is written into the cache.
    """
    source = resolve_source(config.data.source)
    output_path = validate_output_file(out, [".npz"], [source]) if out else None
    preview_path = validate_output_file(preview, [".png"], [source]) if preview else None
    data = open_configured_source(config)
    logger.info(data.format_summary())
    preview_path = preview_path or data.cache_entry / "preview.png"
    preview_images = data.train.take(sample_indices(len(data.train), _PREVIEW_IMAGE_COUNT, config.seed))
    save_image(preview_path, make_image_grid(preview_images))
    logger.info("Preview: %s", preview_path)
    if output_path:
        arrays: dict[str, np.ndarray | StreamedArray | None] = {}
        arrays["class_names"] = np.array(data.class_names) if data.class_names else None
        for split, images in data.splits.items():
            prefix = "" if split == "train" else f"{split}_"
            arrays[f"{prefix}images"] = StreamedArray(len(images), images.iterate_batches(256))
            arrays[f"{prefix}names"] = images.names
            arrays[f"{prefix}labels"] = images.labels
        save_npz(output_path, arrays)
        logger.info("Wrote %s", output_path)
    return data
