"""What lies around the camera's field. The networks, and the check for a cut disc, expect black."""

import cv2
import numpy as np

from dicom_worker.analysis.arrays import Mask, Pixels, brightness_of, resize

_SIDE = 192
_CORNER = 4
_NEARLY_BLACK = 16
_SAME_COLOUR, _LEAST_STEP = 7, 10
"""In grey levels: within a surround, and across the edge of the field."""
_LEAST_SHARE = 0.005
_RETINA_RED = 1.25
"""A corner with this much more red than green may be retina, as in a crop of the disc."""


def on_black(photograph: Pixels) -> Pixels:
    """The same picture, with any plain surround that is not black painted so."""
    rows, columns = photograph.shape[:2]
    step = max(max(rows, columns) // (4 * _SIDE), 1)
    sampled = photograph[::step, ::step]
    if not any(map(_may_be_surround, _corners(sampled, 4 * _CORNER))):
        return photograph
    small = resize(sampled, _SIDE, _SIDE).astype(np.float32)
    surround = np.zeros((_SIDE, _SIDE), bool)
    for corner, place in zip(_corners(small, _CORNER), _corners(_INDICES, _CORNER), strict=True):
        if _may_be_surround(corner) and not surround.flat[place.flat[0]]:
            surround |= _plain_region(small, np.median(corner, axis=(0, 1)), place)
    if not surround.any():
        return photograph
    field = cv2.resize(_fields(~surround), (columns, rows), interpolation=cv2.INTER_LINEAR) > 250
    return photograph * field[..., None]


_INDICES = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)


def _corners(pixels: Pixels, side: int) -> list[Pixels]:
    ends = slice(side), slice(-side, None)
    return [pixels[rows, columns] for rows in ends for columns in ends]


def _may_be_surround(corner: Pixels) -> bool:
    red, green, blue = np.median(corner, axis=(0, 1))
    is_dim = max(red, green, blue) < 3 * _NEARLY_BLACK
    return bool(max(red, green, blue) >= _NEARLY_BLACK and (is_dim or red < _RETINA_RED * green))


def _plain_region(small: Pixels, colour: Pixels, seeds: Pixels) -> Mask:
    """Empty unless it ends in a step: retina that fades into the dark has none."""
    distance = brightness_of(np.abs(small - colour))
    _, labels = cv2.connectedComponents((distance <= _SAME_COLOUR).astype(np.uint8), connectivity=4)
    region: Mask = np.isin(labels, labels.flat[seeds.ravel()]) & (labels > 0)
    near, far = (cv2.dilate(region.astype(np.uint8), np.ones((n, n))) > 0 for n in (3, 5))
    beyond = distance[far & ~near]
    is_plain = region.mean() >= _LEAST_SHARE and beyond.size > 0
    return region & bool(is_plain and np.median(beyond) >= _SAME_COLOUR + _LEAST_STEP)


def _fields(rest: Mask) -> Pixels:
    """Each is convex, so a dim edge or a bright disc that matches the surround stays. Labels go."""
    solid = cv2.morphologyEx(rest.astype(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(map(cv2.contourArea, outlines), default=0)
    fields = np.zeros(rest.shape, np.uint8)
    for outline in outlines:
        if cv2.contourArea(outline) >= largest / 10:
            cv2.fillConvexPoly(fields, cv2.convexHull(outline), 255)
    return cv2.erode(fields, np.ones((3, 3), np.uint8))
