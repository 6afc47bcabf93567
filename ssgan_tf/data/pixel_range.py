"""Parse, infer and apply the stored values of black and white in images that are not 8-bit."""

import math
from typing import NamedTuple

import numpy as np

from ssgan_tf.errors import UserError

ROUNDING_TOLERANCE = 1e-3
SCALED_CONVERSION = "scaled to 8 bits"


class PixelRange(NamedTuple):
    black: float
    white: float

    def __str__(self) -> str:
        return f"[{self.black:g}, {self.white:g}]"

    def contains(self, minimum: float, maximum: float) -> bool:
        return self.black - ROUNDING_TOLERANCE <= minimum and maximum <= self.white + ROUNDING_TOLERANCE

    def count_clipped(self, values: np.ndarray) -> int:
        return int(np.count_nonzero((values < self.black) | (values > self.white)))

    def scale_to_uint8(self, values: np.ndarray) -> np.ndarray:
        scaled = (values.astype(np.float32) - self.black) * (255 / (self.white - self.black))
        return np.rint(np.clip(scaled, 0, 255)).astype(np.uint8)


UNIT_RANGE = PixelRange(0, 1)
SIGNED_UNIT_RANGE = PixelRange(-1, 1)
UINT8_RANGE = PixelRange(0, 255)
UINT16_RANGE = PixelRange(0, 65535)
# For each conventional range, the values that the minimum and the maximum of the data must reach. 12-bit data also
# fits in [0, 65535], and data in [-0.5, 0.5] also fits in [-1, 1], so fitting alone does not identify a range.
_REQUIRED_EXTREMA = {
    UNIT_RANGE: (math.inf, 0.125),
    SIGNED_UNIT_RANGE: (-0.9, 0.5),
    UINT8_RANGE: (math.inf, 32),
    UINT16_RANGE: (math.inf, 32768),
}


def parse_pixel_range(text: str) -> PixelRange | None:
    """Parse "BLACK,WHITE". Return None for an empty `text`."""
    if not text:
        return None
    try:
        black, white = map(float, text.split(","))
    except ValueError:
        black = white = math.nan
    if not -math.inf < black < white < math.inf:
        raise UserError(
            f"data.pixel_range must be two finite numbers BLACK,WHITE with BLACK < WHITE, such as 0,4095, got {text!r}."
        )
    return PixelRange(black, white)


def infer_pixel_range(minimum: float, maximum: float, candidates: list[PixelRange], description: str) -> PixelRange:
    """Return the one of `candidates` that the extrema identify, or raise a UserError about `description`."""
    for candidate in candidates:
        required_minimum, required_maximum = _REQUIRED_EXTREMA[candidate]
        is_identified = minimum <= required_minimum and maximum >= required_maximum
        if candidate.contains(minimum, maximum) and (is_identified or minimum == maximum == 0):
            return candidate
    raise UserError(
        f"Cannot infer the pixel range of {description}: min={minimum:g}, max={maximum:g}. Pass the stored values of "
        "black and white as --data.pixel_range=BLACK,WHITE, such as 0,4095 for 12-bit data or 0,65535 for 16-bit data."
    )
