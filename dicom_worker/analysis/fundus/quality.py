"""Whether a photograph is good enough around its disc, with reasons a photographer can act on."""

import cv2
import numpy as np

from dicom_worker.analysis.arrays import Mask, Pixels, brightness_of
from dicom_worker.errors import UngradableError, UnsupportedError

_BLACK = 12
_DARK_DISC = 28
_MOST_CLIPPED, _MOST_WHITE = 0.3, 0.04
"""Shares of the disc with red and green at their limit, and blue too. Either looks like cup."""
_BLURRED, _SHARP = 0.016, 0.16
TOO_DARK = "the photograph is too dark; raise the flash, or wait for the pupil to widen"
GLARE = "glare hides the optic disc; lower the flash, clean the lens and realign the camera"
BLURRED = "the optic disc is blurred or hazy; refocus, and check for cataract or a small pupil"


def check_exposure_and_colour(photograph: Pixels) -> None:
    step = max(max(photograph.shape[:2]) // 128, 1)
    colours = photograph[::step, ::step].reshape(-1, 3).astype(np.float32)
    brightness = brightness_of(colours)
    if np.percentile(brightness, 95) < _BLACK:
        raise UngradableError(TOO_DARK)
    lit = colours[brightness >= _BLACK]
    dimmest = lit.min(axis=1)
    if (dimmest > 245).mean() > 0.9:
        raise UngradableError(GLARE)
    red, green, blue = lit.mean(axis=0)
    is_grey = np.median(1 - dimmest / brightness_of(lit)) < 0.02
    if is_grey or red < 0.35 * max(green, blue) or green < 0.04 * red:
        raise UnsupportedError(
            "the image is not a colour photograph of the retina: infrared, red-free, "
            "autofluorescence and angiography images are not measured, "
            "and a B-scan needs its spacing"
        )


def vessel_contrast(crop: Pixels, disc: Mask) -> float:
    """How much darker than their surroundings the vessels on the disc are, at a fine scale."""
    green = crop[..., 1].astype(np.float32)
    fine, coarse = (
        cv2.GaussianBlur(green, (0, 0), share * len(crop)) for share in (0.0094, 0.0188)
    )
    # Any sharp edge gives the first; only a thin dark line gives the second too.
    closed = cv2.morphologyEx(fine, cv2.MORPH_CLOSE, np.ones((len(crop) // 8 | 1,) * 2, np.uint8))
    return min(
        float(np.percentile(((around - fine) / (coarse + 10))[disc], 97))
        for around in (coarse, closed)
    )


def quality_score(crop: Pixels, disc: Mask) -> int:
    """From 0, at the edge of being refused, to 100."""
    on_disc = crop[disc]
    if np.median(brightness_of(on_disc)) < _DARK_DISC:
        raise UngradableError(TOO_DARK)
    clipped = crop >= 250
    # An outline steps around glare on the rim, so white just outside it counts too.
    reach = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (len(crop) // 10 | 1,) * 2)
    with_edge = cv2.dilate(disc.astype(np.uint8), reach) > 0
    white = clipped[with_edge].all(axis=1).sum() / len(on_disc)
    if white > _MOST_WHITE or clipped[disc, :2].all(axis=1).mean() > _MOST_CLIPPED:
        raise UngradableError(GLARE)
    contrast = vessel_contrast(crop, disc)
    if contrast < _BLURRED:
        raise UngradableError(BLURRED)
    return round(100 * min(np.log(contrast / _BLURRED) / np.log(_SHARP / _BLURRED), 1))
