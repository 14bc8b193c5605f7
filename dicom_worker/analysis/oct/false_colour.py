"""Undoes what a viewer's export adds: a colour map, a tinted band over the disc, a scale bar."""

from functools import cache

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from dicom_worker.analysis.arrays import Floats, Pixels
from dicom_worker.errors import UnsupportedError

# The usual OCT scale: black, blue, green, yellow, red, white.
_RAINBOW = {0: (0, 0, 0), 18: (5, 18, 70), 32: (0, 45, 125), 52: (0, 125, 155), 78: (15, 200, 35),
            112: (115, 230, 10), 150: (215, 235, 10), 170: (240, 120, 15), 205: (245, 15, 5),
            255: (255, 255, 255)}  # fmt: skip
_LEVELS = 32
_GREYISH = 12
_WORST_FIT = 45
"""The mean distance in RGB beyond which a picture is not in a palette."""


def to_grey(pixels: Pixels) -> Pixels:
    return _without_scale_bar(_without_colour(pixels))


def _without_colour(pixels: Pixels) -> Pixels:
    if pixels.ndim == 2:
        return pixels
    if np.ptp(pixels[::4, ::4], axis=2).mean() < _GREYISH:
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    red, green, blue = np.moveaxis(_without_band(pixels) // (256 // _LEVELS), 2, 0)
    colours = (red.astype(np.int32) * _LEVELS + green) * _LEVELS + blue
    misfit, levels = min(
        ((distances[colours[::4, ::4]].mean(), levels) for levels, distances in _lookups()),
        key=lambda fit: fit[0],
    )
    if misfit > _WORST_FIT:
        raise UnsupportedError("the B-scan's colour scale is not a known one; export it in grey")
    return np.asarray(levels[colours])


def _without_band(pixels: Pixels) -> Pixels:
    """Every column has black in it somewhere. Where that is red, a red band lies over it."""
    floor = ndimage.median_filter(np.percentile(pixels[::2, :, 0], 20, axis=0), 5)
    cover = np.where(floor > 30, floor / 255, 0).clip(max=0.6).astype(np.float32)[:, None]
    undone = (pixels - cover * np.array([255, 0, 0], np.float32)) / (1 - cover)
    return undone.clip(0, 255).astype(np.uint8)


def _without_scale_bar(grey: Pixels) -> Pixels:
    """The bar along the bottom edge is flat from row to row, which speckle never is."""
    edge = max(len(grey) // 25, 2)
    strip = grey[-edge:].astype(np.int16)
    flat = (np.abs(np.diff(strip, axis=0)) < 6) & (strip[1:] > 100)
    if len(grey) > 2 * edge and flat.mean(axis=1).max() > 0.15:
        return np.pad(grey[:-edge], ((0, edge), (0, 0)), "reflect")
    return grey


@cache
def _lookups() -> list[tuple[Pixels, Floats]]:
    """For each palette and each coarse RGB colour: the nearest level, and how far off it is."""
    ramp = np.arange(256)
    rainbow = [np.interp(ramp, list(_RAINBOW), part) for part in np.array([*_RAINBOW.values()]).T]
    palettes = [np.column_stack(rainbow)] + [
        cv2.applyColorMap(ramp.astype(np.uint8)[:, None], palette)[:, 0, ::-1]
        for palette in (cv2.COLORMAP_JET, cv2.COLORMAP_HOT, cv2.COLORMAP_BONE)
    ]
    cube = (np.indices((_LEVELS,) * 3).reshape(3, -1).T + 0.5) * 256 / _LEVELS
    nearest = (KDTree(palette).query(cube) for palette in palettes)
    return [(levels.astype(np.uint8), distances) for distances, levels in nearest]
