"""The quadrants of a disc. Nasal and temporal change sides with the eye."""

import numpy as np

from dicom_worker.analysis.arrays import Floats
from dicom_worker.analysis.records import Laterality

MERIDIANS = 72
"""Profiles hold one value each 5 degrees, clockwise from 12 o'clock as the examiner sees it."""


def by_quadrant(profile: Floats, laterality: Laterality | None) -> dict[str, float]:
    """Mean of each quadrant. Without a laterality there is only superior and inferior."""
    eighth = MERIDIANS // 8
    weights = np.concatenate([[0.5], np.ones(2 * eighth - 1), [0.5]])
    top, right, bottom, left = (
        float(
            np.average(np.roll(profile, eighth - 2 * eighth * n)[: len(weights)], weights=weights)
        )
        for n in range(4)
    )
    quadrants = {"inferior": bottom, "superior": top}
    if laterality is Laterality.RIGHT:
        quadrants |= {"nasal": right, "temporal": left}
    elif laterality is Laterality.LEFT:
        quadrants |= {"nasal": left, "temporal": right}
    return quadrants


def clock_hour(meridian: int) -> int:
    return round(meridian * 12 / MERIDIANS) % 12 or 12
