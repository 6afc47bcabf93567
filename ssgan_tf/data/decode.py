"""Decode an image file to an upright, antialiased sRGB square on a white background."""

import functools
import importlib.util
import io
import struct
from contextlib import suppress
from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps

from ssgan_tf.data.bit_depth import AssumedRange, read_sample_format, reduce_bit_depth
from ssgan_tf.data.errors import UnusableImageError
from ssgan_tf.data.options import ReadOptions
from ssgan_tf.io.images import convert_to_pil

MAX_PIXELS = 300_000_000
HAS_HEIC = importlib.util.find_spec("pillow_heif") is not None

_FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000"]
_GRAYSCALE_MODES = {"1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F"}
_DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, struct.error)
_METADATA_ERRORS = (*_DECODER_ERRORS, TypeError, KeyError, AttributeError, ArithmeticError)
_DEFAULT_OPTIONS = ReadOptions()


class DecodedImage(NamedTuple):
    """uint8 HWC `pixels`, and the changes that decoding made to the stored image."""

    pixels: np.ndarray
    conversions: tuple[str, ...] = ()
    clipped_count: int = 0
    assumed_range: AssumedRange | None = None
    extra_frame_count: int = 0


@functools.cache
def _register_formats() -> list[str]:
    Image.MAX_IMAGE_PIXELS = None  # Pillow's limit rejects a 200-megapixel phone photo; MAX_PIXELS replaces it.
    if not HAS_HEIC:
        return _FORMATS
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False)
    return [*_FORMATS, "HEIF"]


def _open_image(file: IO[bytes]) -> ImageFile.ImageFile:
    image = Image.open(file, formats=_register_formats())
    if image.width * image.height > MAX_PIXELS:
        raise UnusableImageError(f"{image.width}×{image.height} is over the limit of {MAX_PIXELS // 10**6} megapixels")
    return image


def read_shorter_side(file: IO[bytes]) -> int:
    """Return min(width, height) from the header of `file`, or 0 if the header is invalid."""
    try:
        return min(_open_image(file).size)
    except _DECODER_ERRORS:
        return 0


def decode_image(
    file: IO[bytes], resolution: int, crop_size: int = 0, options: ReadOptions = _DEFAULT_OPTIONS
) -> DecodedImage:
    """Decode the first frame of `file`. A nonzero `crop_size` limits the central square to that many pixels."""
    try:
        image = _open_image(file)
        if not crop_size:  # JPEG decodes at down to 1/8 scale. Twice the resolution leaves a margin for antialiasing.
            image.draft(None, (2 * resolution, 2 * resolution))
        sample_format = read_sample_format(image, file, options)
        conversions = _load_upright(image)
        reduced = reduce_bit_depth(image, sample_format, options, functools.partial(_load_with_raw_mode, file))
        pixels, square_conversions = _crop_and_resize(
            reduced.image, resolution, crop_size, image.mode in _GRAYSCALE_MODES, image.info.get("icc_profile")
        )
    except Image.UnidentifiedImageError:
        raise UnusableImageError("unrecognized image format") from None
    except _DECODER_ERRORS as error:
        raise UnusableImageError(f"corrupt or truncated: {error}") from None
    conversions += reduced.conversions + square_conversions
    return DecodedImage(pixels, conversions, reduced.clipped_count, reduced.assumed_range, _count_extra_frames(image))


def resize_decoded_image(image: DecodedImage, resolution: int) -> DecodedImage:
    """Crop and resize an image that has 1, 3 or 4 channels."""
    height, width, channel_count = image.pixels.shape
    if height == width == resolution and channel_count != 4:
        return image
    pixels, conversions = _crop_and_resize(convert_to_pil(image.pixels), resolution, 0, channel_count == 1, None)
    return image._replace(pixels=pixels, conversions=image.conversions + conversions)


def _load_upright(image: Image.Image) -> tuple[str, ...]:
    """Load `image` and apply its EXIF orientation in place. Return the conversions."""
    image.load()  # The TIFF and HEIC decoders apply the orientation here and reset the tag.
    conversions: tuple[str, ...] = ()
    with suppress(*_METADATA_ERRORS):  # Corrupt metadata does not invalidate the pixels.
        if image.getexif().get(ExifTags.Base.Orientation) in range(2, 9):
            conversions = ("rotated upright",)
            ImageOps.exif_transpose(image, in_place=True)
    return conversions


def _load_with_raw_mode(file: IO[bytes], raw_mode: str) -> Image.Image:
    image = _open_image(file)
    image.tile = [
        tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode)
        for tile in image.tile
    ]
    _load_upright(image)
    return image


def _count_extra_frames(image: Image.Image) -> int:
    with suppress(*_METADATA_ERRORS):
        if image.format != "MPO":  # The other frames of a camera's MPO file are previews and gain maps.
            return getattr(image, "n_frames", 1) - 1
    return 0


def _crop_and_resize(
    image: Image.Image, resolution: int, crop_size: int, is_grayscale: bool, profile: bytes | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the central square of an 8-bit `image` as sRGB or grayscale HWC pixels, and the conversions."""
    conversions = []
    opaque_mode = "L" if is_grayscale else "RGB"
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if image.getchannel("A").getextrema() != (255, 255):
            conversions.append("blended on white")
    elif image.mode not in ("CMYK", opaque_mode):
        image = image.convert(opaque_mode)

    size = min(*image.size, crop_size or MAX_PIXELS)
    if image.size != (size, size):
        left = (image.width - size) // 2
        top = (image.height - size) // 2
        image = image.crop((left, top, left + size, top + size))
        conversions.append("cropped")
    if size != resolution:
        image = image.resize((resolution, resolution), Image.Resampling.BICUBIC, reducing_gap=4)
        conversions.append("enlarged" if size < resolution else "reduced")

    alpha = image.getchannel("A") if image.mode == "RGBA" else None
    if alpha is not None:
        image = image.convert(opaque_mode)
    transform = _build_srgb_transform(profile, image.mode) if profile else None
    if transform is not None or image.mode == "CMYK":
        image = image.convert("RGB") if transform is None else transform.apply(image)
        conversions.append("converted to sRGB")
    if alpha is not None:
        image = Image.composite(image, Image.new(image.mode, image.size, "white"), alpha)
    return np.atleast_3d(np.asarray(image.convert("L") if is_grayscale else image)), tuple(conversions)


@functools.lru_cache(32)
def _build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return None if `profile` is corrupt or does not match `mode`. Image viewers ignore such a profile too."""
    try:
        return ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except ImageCms.PyCMSError:
        return None
