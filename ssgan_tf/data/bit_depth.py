"""Reduce an image file with more than 8 bits per sample to 8 bits."""

import re
from collections.abc import Callable
from typing import IO, NamedTuple

import numpy as np
from PIL import Image, ImageFile, TiffImagePlugin

from ssgan_tf.data.errors import UnusableImageError
from ssgan_tf.data.options import ReadOptions
from ssgan_tf.data.pixel_range import SCALED_CONVERSION, UINT16_RANGE, UNIT_RANGE, PixelRange

_JPEG2000_SIZE_MARKER = re.compile(rb"\xff\x4f\xff\x51.{38}(.)", re.DOTALL)
_COLOR_16_BIT_MODE = re.compile(r"(RGB[AX]?|LA);16[BLN]")


class SampleFormat(NamedTuple):
    """What a header declares. `declared_white` is 0 if the samples may be narrower than their container.

    Pillow multiplies the stored values by `decoder_gain`.
    """

    raw_mode: str
    declared_white: int = 0
    decoder_gain: float = 1
    is_inverted: bool = False


class AssumedRange(NamedTuple):
    """A range that neither the header nor the user gave. The caller validates it against the extrema of all files."""

    pixel_range: PixelRange
    minimum: float
    maximum: float


class ReducedImage(NamedTuple):
    image: Image.Image
    conversions: tuple[str, ...] = ()
    clipped_count: int = 0
    assumed_range: AssumedRange | None = None


def read_sample_format(image: ImageFile.ImageFile, file: IO[bytes], options: ReadOptions) -> SampleFormat:
    """Call this before `image.load()`, which discards the decoder arguments."""
    arguments = image.tile[0].args if image.tile else ""
    raw_mode = str(arguments[0] if isinstance(arguments, tuple) else arguments)
    if image.mode[0] not in "IF" or options.is_legacy:
        return SampleFormat(raw_mode)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        is_inverted = image.tag_v2.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0
        return SampleFormat(raw_mode, 4095 if raw_mode == "I;12" else 0, is_inverted=is_inverted)
    if image.format == "PPM" and image.mode == "I" and isinstance(arguments, tuple) and arguments[-1] < 65535:
        return SampleFormat(raw_mode, 65535, 65535 / arguments[-1])
    if image.format == "JPEG2000":
        file.seek(0)
        marker = _JPEG2000_SIZE_MARKER.search(file.read(1 << 16))
        if marker and (bit_count := (marker[1][0] & 0x7F) + 1) < 16:
            return SampleFormat(raw_mode, 65535, 2 ** (16 - bit_count))
    return SampleFormat(raw_mode)


def reduce_bit_depth(
    image: Image.Image, sample_format: SampleFormat, options: ReadOptions, load_as: Callable[[str], Image.Image]
) -> ReducedImage:
    """Scale a loaded `image` to 8 bits. `load_as(raw_mode)` decodes the same file with another Pillow raw mode."""
    _rescale_color_key(image, sample_format.raw_mode)
    if image.mode[0] in "IF":
        return _reduce_grayscale(image, sample_format, options)
    if _COLOR_16_BIT_MODE.fullmatch(sample_format.raw_mode):
        return _reduce_color(image, sample_format.raw_mode, options.pixel_range, load_as)
    return ReducedImage(image)


def _rescale_color_key(image: Image.Image, raw_mode: str) -> None:
    """Scale a PNG's transparent color, which Pillow leaves at the stored depth when it converts the samples."""
    key = image.info.get("transparency")
    if key is not None and raw_mode == "RGB;16B":
        image.info["transparency"] = tuple(value >> 8 for value in key)
    elif key is not None and raw_mode in ("L;2", "L;4"):
        image.info["transparency"] = key * 255 // (2 ** int(raw_mode[-1]) - 1)


def _reduce_grayscale(image: Image.Image, sample_format: SampleFormat, options: ReadOptions) -> ReducedImage:
    values = np.asarray(image)
    if not np.isfinite(values).all():
        raise UnusableImageError("contains NaN or infinite values")
    assumed_range = None
    clipped_count = 0
    if pixel_range := options.pixel_range:
        if sample_format.decoder_gain != 1:
            values = np.rint(values / sample_format.decoder_gain)
        clipped_count = pixel_range.count_clipped(values)
    elif sample_format.declared_white:
        pixel_range = PixelRange(0, sample_format.declared_white)
    else:
        pixel_range = UNIT_RANGE if image.mode == "F" else UINT16_RANGE
        assumed_range = AssumedRange(pixel_range, float(values.min()), float(values.max()))
        if options.is_legacy and pixel_range.count_clipped(values):
            raise UnusableImageError(f"values outside {pixel_range}")
    pixels = pixel_range.scale_to_uint8(values)
    result = Image.fromarray(255 - pixels if sample_format.is_inverted else pixels)
    if "transparency" in image.info:
        result.putalpha(Image.fromarray(values != image.info["transparency"]))
    return ReducedImage(result, (f"{SCALED_CONVERSION} from {pixel_range}",), clipped_count, assumed_range)


def _reduce_color(
    image: Image.Image, raw_mode: str, pixel_range: PixelRange | None, load_as: Callable[[str], Image.Image]
) -> ReducedImage:
    """Pillow keeps only the high byte of 16-bit color. Decoding with the opposite byte order gives the low byte."""
    conversions = (f"{SCALED_CONVERSION} from {pixel_range or UINT16_RANGE}",)
    pixels = np.array(image)
    values = pixels[..., :3].astype(np.uint16) << 8
    if pixel_range or values.max() < 1 << 15:  # Otherwise the low byte changes neither the pixels nor the validation.
        if raw_mode == "LA;16B":  # Pillow has no LA;16L. As RGBA, the second channel is the low byte of L.
            values |= np.asarray(load_as("RGBA"))[..., 1:2]
        else:
            values |= np.asarray(load_as(raw_mode[:-1] + ("L" if raw_mode.endswith("B") else "B")))[..., :3]
    if pixel_range is None:
        return ReducedImage(image, conversions, 0, AssumedRange(UINT16_RANGE, int(values.min()), int(values.max())))
    pixels[..., :3] = pixel_range.scale_to_uint8(values)
    return ReducedImage(Image.fromarray(pixels), conversions, pixel_range.count_clipped(values))
