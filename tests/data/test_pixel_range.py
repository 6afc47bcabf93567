import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from source_helpers import encode_tiff, read_pixels, write_files, write_images

from ssgan_tf import UserError
from ssgan_tf.data.sources import open_source

GRADIENT = np.linspace(0, 255, 64).round().astype(np.uint8).reshape(8, 8)
COLOR = np.stack([GRADIENT, GRADIENT.T, 255 - GRADIENT], 2)


def rescale(pixels, white):
    return np.rint(pixels / 255 * white).astype(np.uint16)


def encode_with_pillow(values, image_format, **options):
    file = io.BytesIO()
    Image.fromarray(values).save(file, image_format, **options)
    return file.getvalue()


def encode_16_bit_png(values, color_type):
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 8, 8, 16, color_type, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def encode_12_bit_jpeg2000(values):
    """Encode as 16 bits, compensating for the different DC level shift, then change the declared precision."""
    content = bytearray(encode_with_pillow(values + (2**15 - 2**11), "JPEG2000", no_jp2=True))
    content[42] = 11
    return bytes(content)


OPAQUE = np.full((8, 8), 65535)
TWELVE_BIT_FILES = {
    "gray.png": (encode_with_pillow(rescale(GRADIENT, 4095), "PNG"), GRADIENT),
    "gray.tif": (encode_tiff(rescale(GRADIENT, 4095)), GRADIENT),
    "float.tif": (encode_with_pillow(rescale(GRADIENT, 4095).astype(np.float32), "TIFF"), GRADIENT),
    "gray.jp2": (encode_with_pillow(rescale(GRADIENT, 4095), "JPEG2000"), GRADIENT),
    "color.png": (encode_16_bit_png(rescale(COLOR, 4095), 2), COLOR),
    "color.tif": (encode_tiff(rescale(COLOR, 4095), photometric=2), COLOR),
    "color_deflate.tif": (encode_tiff(rescale(COLOR, 4095), photometric=2, is_compressed=True), COLOR),
    "color_alpha.png": (encode_16_bit_png(np.dstack([rescale(COLOR, 4095), OPAQUE]), 6), COLOR),
    "gray_alpha.png": (encode_16_bit_png(np.dstack([rescale(GRADIENT, 4095), OPAQUE]), 4), GRADIENT),
}


@pytest.mark.parametrize("name", TWELVE_BIT_FILES)
def test_open_source_requires_pixel_range_for_undeclared_12_bit_file(tmp_path, name):
    content, expected = TWELVE_BIT_FILES[name]
    write_files(tmp_path, {name: content})
    with pytest.raises(UserError, match=rf"{name}: min=0, max=4095.*--data\.pixel_range"):
        open_source(tmp_path, 8)
    pixels = read_pixels(open_source(tmp_path, 8, pixel_range="0,4095"))[0]
    np.testing.assert_array_equal(pixels, np.broadcast_to(np.atleast_3d(expected), pixels.shape))


@pytest.mark.parametrize("is_explicit", [False, True])
@pytest.mark.parametrize(
    ("name", "content", "white"),
    [
        ("a.tif", encode_tiff(rescale(GRADIENT // 4, 4095), bit_count=12), 4095),
        ("a.pgm", b"P5 8 8 4095\n" + rescale(GRADIENT // 4, 4095).astype(">u2").tobytes(), 4095),
        ("a.jp2", encode_12_bit_jpeg2000(rescale(GRADIENT // 4, 4095)), 4095),
        ("inverted.tif", encode_tiff(rescale(255 - GRADIENT // 4, 65535), photometric=0), 65535),
    ],
)
def test_open_source_obeys_header_of_dark_image(tmp_path, name, content, white, is_explicit):
    data = open_source(write_files(tmp_path, {name: content}), 8, pixel_range=f"0,{white}" if is_explicit else "")
    np.testing.assert_array_equal(read_pixels(data)[0, ..., 0], GRADIENT // 4)


def test_open_source_keeps_dark_image_in_16_bit_set_dark(tmp_path):
    expected = np.stack([GRADIENT // 20, GRADIENT])
    data = open_source(write_images(tmp_path, ["a.png", "b.png"], rescale(expected, 65535)), 8)
    np.testing.assert_array_equal(read_pixels(data)[..., 0], expected)
    assert "2 scaled to 8 bits from [0, 65535], 1 nearly black" in data.format_summary()


def test_open_source_applies_pixel_range_only_above_8_bits_and_counts_clipped_values(tmp_path):
    values = GRADIENT.astype(np.uint16) + 1000
    values[0, :3] = (5, 999, 1256)
    expected = GRADIENT.copy()
    expected[0, :3] = (0, 0, 255)
    write_images(tmp_path / "files", ["a.png", "b.png"], [values, GRADIENT])
    np.savez(tmp_path / "a.npz", x_train=values[None], x_test=GRADIENT[None])

    for source in ("files", "a.npz"):
        data = open_source(tmp_path / source, 8, pixel_range="1000,1255")
        np.testing.assert_array_equal(read_pixels(data)[..., 0], [expected, GRADIENT])
        assert data.converted == {"scaled to 8 bits from [1000, 1255]": 1, "values clipped to data.pixel_range": 3}


@pytest.mark.parametrize(
    ("black", "white", "dtype"),
    [(-0.5, 0.5, float), (-0.07, 0.93, float), (-2.5, 2.6, float), (0, 0.06, float), (0, 16383, np.uint16)],
)
def test_open_source_requires_pixel_range_for_ambiguous_array(tmp_path, black, white, dtype):
    np.save(tmp_path / "a.npy", (black + GRADIENT[None] / 255 * (white - black)).astype(dtype))
    with pytest.raises(UserError, match=rf"min={black}, max={white}\..*--data\.pixel_range"):
        open_source(tmp_path / "a.npy", 8)
    data = open_source(tmp_path / "a.npy", 8, pixel_range=f"{black},{white}")
    np.testing.assert_array_equal(read_pixels(data)[0, ..., 0], GRADIENT)


def test_open_source_shares_one_range_between_array_splits(tmp_path):
    expected = np.stack([GRADIENT, GRADIENT | 128])  # The test split alone would fit in [0, 1].
    np.savez(tmp_path / "a.npz", x_train=expected[:1] / 127.5 - 1, x_test=expected[1:] / 127.5 - 1)
    np.testing.assert_array_equal(read_pixels(open_source(tmp_path / "a.npz", 8))[..., 0], expected)


@pytest.mark.parametrize("text", ["4095", "0,1,2", "0-4095", "1,1", "1,0", "0,inf", "nan,1", "black,white"])
def test_parse_pixel_range_rejects_invalid_text(text):
    with pytest.raises(UserError, match=rf"data\.pixel_range must be.*got '{text}'"):
        open_source("builtin:fashion", pixel_range=text)
