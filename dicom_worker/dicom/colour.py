"""Whether three samples are RGB or YCbCr. Headers and streams often say it wrongly."""

from collections.abc import Callable

import numpy as np
from pydicom.pixels import convert_color_space

from dicom_worker.analysis.arrays import Pixels

_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]])
_LOSSY_MARGIN = 12
_RARELY, _OFTEN = 0.02, 0.2


def as_true_colour(as_stated: Pixels, samples: Callable[[], Pixels]) -> Pixels:
    """A retina is red. One that comes out otherwise is read the other way if its samples prove it:
    real YCbCr always gives colours that exist, and RGB taken for YCbCr seldom does."""
    if as_stated.ndim < 3 or as_stated.dtype != np.uint8 or _is_red(as_stated):
        return as_stated
    raw = samples()
    colours = (_sampled(raw) - (0, 128, 128)) @ _TO_RGB
    impossible = ((colours < -_LOSSY_MARGIN) | (colours > 255 + _LOSSY_MARGIN)).any(axis=1).mean()
    if impossible > _OFTEN:
        return raw
    if impossible < _RARELY and _is_red(colours[None]):
        return np.asarray(convert_color_space(raw, "YBR_FULL", "RGB"))
    return as_stated


def _sampled(pixels: Pixels) -> Pixels:
    step = max(min(pixels.shape[:2]) // 64, 1)
    return pixels[::step, ::step].reshape(-1, 3).astype(np.float32)


def _is_red(pixels: Pixels) -> bool:
    red, green, blue = _sampled(pixels).mean(axis=0)
    return bool(red >= max(green, blue))
