"""Names for the arrays that analysis passes around, and the one way to resample them."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]
"""Rows by columns, with a last axis of red, green and blue where there is colour."""
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Points = NDArray[np.floating[Any]]
"""One (x, y) a row. The centre of the top left pixel is (0, 0)."""


def resize(pixels: Pixels, rows: int, columns: int) -> Pixels:
    """Average when shrinking, so that noise does not alias; interpolate when enlarging."""
    while pixels.shape[0] >= 3 * rows and pixels.shape[1] >= 3 * columns:
        # Halving bilinearly averages four pixels too, at a tenth of the cost.
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2))
    shrunk_size = (min(columns, pixels.shape[1]), min(rows, pixels.shape[0]))
    shrunk = cv2.resize(pixels, shrunk_size, interpolation=cv2.INTER_AREA)
    return cv2.resize(shrunk, (columns, rows), interpolation=cv2.INTER_LINEAR)


def rescale_points(points: Points, scale: float | tuple[float, float]) -> Points:
    """Where pixel centres land when an image is resized by `scale` along x and y."""
    return np.asarray((points + 0.5) * scale - 0.5)


def to_8_bit(pixels: Pixels) -> Pixels:
    """Deeper images seldom fill their range, so their own brightest value becomes white."""
    if pixels.dtype == np.uint8:
        return pixels
    shifted = pixels.astype(np.float32) - min(float(pixels.min()), 0.0)
    return cv2.convertScaleAbs(shifted, alpha=255 / (float(shifted.max()) or 1.0))


def as_rgb(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def brightness_of(colours: Pixels) -> Pixels:
    """The brightest channel. NumPy's `max` is many times slower along so short an axis."""
    brightest: Pixels = np.maximum(np.maximum(colours[..., 0], colours[..., 1]), colours[..., 2])
    return brightest


def largest_region(mask: Mask) -> Mask:
    count, labels, stats, _ = cv2.connectedComponentsWithStats(
        mask.astype(np.uint8), connectivity=4
    )
    if count == 1:
        return mask
    region: Mask = labels == 1 + np.argmax(stats[1:, cv2.CC_STAT_AREA])
    return region
