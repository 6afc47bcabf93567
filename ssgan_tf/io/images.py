"""uint8 NHWC images as grids, PNG files and animations."""

import math
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from ssgan_tf.io.filesystem import SOFTWARE_NAME, write_atomically

GAP_PIXELS = 2


def convert_to_pil(image: np.ndarray) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)


def make_image_grid(images: np.ndarray, column_count: int = 0) -> np.ndarray:
    """Return one HWC image with white gaps between `images`. It is nearly square unless `column_count` is given."""
    image_count, resolution, _, channel_count = images.shape
    column_count = column_count or math.ceil(math.sqrt(image_count))
    row_count = math.ceil(image_count / column_count)
    cell_size = resolution + GAP_PIXELS
    cells = np.full((row_count, column_count, cell_size, cell_size, channel_count), 255, np.uint8)
    cells.reshape(-1, *cells.shape[2:])[:image_count, :resolution, :resolution] = images
    image_grid = cells.swapaxes(1, 2).reshape(row_count * cell_size, -1, channel_count)
    return image_grid[:-GAP_PIXELS, :-GAP_PIXELS]


def save_image(target_path: Path, image: np.ndarray) -> None:
    with write_atomically(target_path) as path:
        write_image(path, image)


def write_image(path: Path, image: np.ndarray) -> None:
    """Write an HWC image in the format of the suffix, not atomically. A PNG records the software's name."""
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Software", SOFTWARE_NAME)
    convert_to_pil(image).save(path, pnginfo=metadata)


def resize_images(images: np.ndarray, resolution: int) -> np.ndarray:
    """Resize square NHWC images with the antialiased bicubic filter that is applied to sources."""
    if images.shape[1] == resolution:
        return images
    size = (resolution, resolution)
    return np.stack([np.atleast_3d(convert_to_pil(image).resize(size, Image.Resampling.BICUBIC)) for image in images])


def save_animation(target_path: Path, frames: np.ndarray, frames_per_second: int = 20) -> None:
    with write_atomically(target_path) as path:
        later_frames = (convert_to_pil(frame) for frame in frames[1:])
        convert_to_pil(frames[0]).save(
            path, "GIF", save_all=True, append_images=later_frames, duration=1000 // frames_per_second, loop=0
        )
