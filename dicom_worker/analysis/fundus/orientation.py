"""Photographs that are stored mirrored, upside down or on their side."""

from dataclasses import replace

import numpy as np

from dicom_worker.analysis.records import Photograph, Result, as_outline
from dicom_worker.measurements import Direction


def upright(photograph: Photograph) -> Photograph:
    """As the examiner sees the eye, which is how clock hours and quadrants are named."""
    stored, pixels = photograph.orientation, photograph.pixels
    pixels = pixels.swapaxes(0, 1) if stored.is_on_its_side else pixels
    pixels = pixels[:: -1 if stored.is_upside_down else 1, :: -1 if stored.is_mirrored else 1]
    return replace(photograph, pixels=np.ascontiguousarray(pixels))


def as_stored(result: Result, photograph: Photograph) -> Result:
    """With its outlines back in the stored image's own pixels."""
    stored, step = photograph.orientation, -1 if photograph.orientation.is_on_its_side else 1
    last = np.array(photograph.pixels.shape[1::-1])[::step] - 1
    flips = (stored.is_mirrored, stored.is_upside_down)
    return replace(
        result,
        outlines={
            name: as_outline(np.where(flips, last - outline, outline)[:, ::step])
            for name, outline in result.outlines.items()
        },
        direction=Direction.VERTICAL if stored.is_on_its_side else None,
    )
