"""Compare each kind of image file with what an image viewer displays."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from ssgan_tf.data.decode import decode_image
from ssgan_tf.data.errors import UnusableImageError
from ssgan_tf.data.sources import open_source

# Red, green, blue and white quadrants, so that all rotations and reflections differ.
QUADRANTS = np.uint8([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]]).repeat(32, 0).repeat(32, 1)
INVERSE_ORIENTATIONS = {
    1: lambda image: image,
    2: np.fliplr,
    3: lambda image: np.rot90(image, 2),
    4: np.flipud,
    5: lambda image: image.swapaxes(0, 1),
    6: np.rot90,
    7: lambda image: np.rot90(image, 2).swapaxes(0, 1),
    8: lambda image: np.rot90(image, -1),
}


def encode_image(image, image_format="PNG", **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, image_format, **options)
    return io.BytesIO(file.getvalue())


def assert_decodes_to_quadrants(file):
    np.testing.assert_allclose(decode_image(file, 16).pixels[4::8, 4::8].astype(int), QUADRANTS[::32, ::32], atol=12)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", INVERSE_ORIENTATIONS)
def test_decode_image_applies_orientation_once_before_cropping(orientation, image_format):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = orientation
    wide = np.pad(QUADRANTS, [(0, 0), (16, 16), (0, 0)])
    assert_decodes_to_quadrants(
        encode_image(INVERSE_ORIENTATIONS[orientation](wide), image_format, exif=exif.tobytes())
    )


@pytest.mark.parametrize(
    ("mode", "image_format", "options"),
    [
        ("CMYK", "JPEG", {}),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "JPEG", {"icc_profile": b"not a profile", "exif": b"Exif\0\0broken"}),
        ("RGB", "MPO", {"save_all": True, "append_images": [Image.new("RGB", (64, 64))]}),
        ("RGB", "GIF", {"save_all": True, "append_images": [Image.new("RGB", (64, 64))]}),
        ("RGB", "PNG", {"exif": b"Exif\0\0broken metadata"}),
        ("RGB", "BMP", {}),
        ("P", "PNG", {}),
    ],
)
def test_decode_image_reads_other_encodings(mode, image_format, options):
    assert_decodes_to_quadrants(encode_image(Image.fromarray(QUADRANTS).convert(mode), image_format, **options))


def test_decode_image_applies_embedded_profile():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_and_blue_swapped = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    assert_decodes_to_quadrants(encode_image(QUADRANTS[..., ::-1], icc_profile=red_and_blue_swapped))


@pytest.mark.parametrize("image_format", ["PNG", "TIFF"])
def test_decode_image_scales_16_bit_grayscale(image_format):
    assert (decode_image(encode_image(np.full((8, 8), 100 * 257, np.uint16), image_format), 8).pixels == 100).all()


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_decode_image_blends_transparent_pixels_on_white(mode):
    image = np.zeros((64, 64, 4), np.uint8)
    image[:, 32:] = (200, 200, 200, 255)
    pixels = decode_image(encode_image(Image.fromarray(image).convert(mode)), 8).pixels
    assert (pixels[:, 0] == 255).all()
    assert pixels.min() >= 190  # No dark fringe at the edge.


def test_decode_image_blends_half_transparent_black_to_gray():
    assert (decode_image(encode_image(np.full((8, 8, 4), (0, 0, 0, 128), np.uint8)), 8).pixels == 127).all()


@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
def test_decode_image_antialiases_reduction(image_format):
    noise = np.random.default_rng(0).integers(0, 256, (512, 512), np.uint8)
    # The bound is the standard deviation of a mean over 16×16 pixels.
    assert decode_image(encode_image(noise, image_format), 32).pixels.std() / 255 < 0.29 / 16


def test_decode_image_accepts_200_megapixels():
    assert (decode_image(encode_image(Image.new("L", (16320, 12240), 80), "JPEG"), 32).pixels == 80).all()


def test_decode_image_rejects_header_over_pixel_limit():
    data = bytearray(encode_image(QUADRANTS).getvalue())
    data[16:24] = struct.pack(">II", 50_000, 50_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(UnusableImageError, match="over the limit"):
        decode_image(io.BytesIO(data), 32)


def test_open_source_matches_pngsuite_reference(shared):
    data = open_source(shared / "pngsuite", 32, 3)
    expected = np.load(shared / "pngsuite_rgba.npz")
    assert (len(data.train), data.skipped) == (161, {})
    compared_count = 0
    for name, pixels in zip(data.train.names, data.train.take(slice(None)), strict=True):
        rgba = expected[name if name in expected else name.removesuffix(".png")].astype(float)
        if rgba.shape[:2] == (32, 32):
            alpha = rgba[..., 3:] / 255
            np.testing.assert_allclose(pixels, rgba[..., :3] * alpha + 255 * (1 - alpha), atol=3, err_msg=name)
            compared_count += 1
    assert compared_count > 100


def test_open_source_aligns_eight_orientations_of_one_photo(shared):
    images = open_source(shared / "exif", 32).train.take(slice(None)).astype(int)
    assert len(images) == 8
    assert np.abs(images - images[0]).mean((1, 2, 3)).max() < 3  # The photos differ in one printed digit.
