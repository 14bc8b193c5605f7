"""Everything that follows from the outlines of disc and cup."""

from bisect import bisect_left, bisect_right
from itertools import pairwise

import numpy as np

from dicom_worker.analysis import geometry
from dicom_worker.analysis.arrays import Floats, Points
from dicom_worker.analysis.records import Kind, Laterality, Result, as_outline
from dicom_worker.analysis.sectors import MERIDIANS, by_quadrant, clock_hour
from dicom_worker.measurements import ScanType

_DEGREES = 360 // MERIDIANS
_NO_RIM = 0.01
"""A rim narrower than this share of the disc's diameter is within the width of the outline."""
_NOTCH_SHOULDER = 45 // _DEGREES
_NOTCH_DEPTH = 0.03
_NOTCH_SHARE = 0.7
_IS_NEAR_A_POLE = np.abs((np.arange(MERIDIANS) * _DEGREES + 90) % 180 - 90) <= 55
"""Glaucoma notches the rim above and below. A tilted disc's is thin at the side without it."""


def outlined_result(
    disc: Points, cup: Points | None, laterality: Laterality | None, um_per_pixel: float | None
) -> Result:
    measurements, profile = measure_outlines(disc, cup, laterality, um_per_pixel)
    return Result(
        kind=Kind.FUNDUS,
        scan_type=ScanType.PHOTOGRAPH,
        laterality=laterality,
        measurements=measurements,
        outlines={
            name: as_outline(geometry.evenly_spaced(outline, 2))
            for name, outline in (("disc", disc), ("cup", cup))
            if outline is not None
        },
        rim_profile=profile.round(3).tolist(),
    )


def measure_outlines(
    disc: Points, cup: Points | None, laterality: Laterality | None, um_per_pixel: float | None
) -> tuple[dict[str, float], Floats]:
    """The measurements, and the rim-to-disc ratio on each meridian."""
    centre, directions = geometry.centre_of(disc), geometry.clock_directions(MERIDIANS)
    disc_radii = geometry.radii(disc, centre, directions)
    widths = (disc_radii - (0 if cup is None else geometry.radii(cup, centre, directions))).clip(0)
    profile = widths / (disc_radii + np.roll(disc_radii, MERIDIANS // 2))
    mean_diameter = 2 * float(disc_radii.mean())
    quadrants = by_quadrant(widths, laterality)

    measurements = geometry.cup_to_disc_ratios(disc, cup)
    measurements |= {f"rim_{name}_ratio": w / mean_diameter for name, w in quadrants.items()}
    measurements["narrowest_rim_ratio"] = float(profile.min())
    measurements["narrowest_rim_clock_hour"] = clock_hour(int(profile.argmin()))
    if laterality:
        measurements["isnt_rule_holds"] = all(a >= b for a, b in pairwise(quadrants.values()))
    notch = _deepest_notch(profile)
    measurements["notch"] = notch is not None
    if notch is not None:
        measurements["notch_clock_hour"] = clock_hour(notch)
    if um_per_pixel:
        diameter_mm = mean_diameter * um_per_pixel / 1000
        measurements |= geometry.areas_mm2(disc, cup, um_per_pixel)
        measurements["disc_diameter_mm"] = diameter_mm
        measurements["rim_width_um"] = float(widths.mean()) * um_per_pixel
        measurements |= {f"rim_{name}_um": w * um_per_pixel for name, w in quadrants.items()}
        measurements["ddls_stage"] = ddls_stage(profile, diameter_mm)
    return measurements, profile


def ddls_stage(profile: Floats, disc_diameter_mm: float) -> int:
    """The Disc Damage Likelihood Scale: a smaller disc is a stage worse, a larger one better."""
    bare_degrees = int((profile < _NO_RIM).sum()) * _DEGREES
    if bare_degrees:
        stage = 6 + (bare_degrees >= 45) + bisect_left((90, 180, 270), bare_degrees)
    else:
        stage = 5 - bisect_right((0.1, 0.2, 0.3, 0.4, 0.5), round(float(profile.min()), 3))
    return min(max(stage + (disc_diameter_mm < 1.5) - (disc_diameter_mm > 2), 1), 10)


def _deepest_notch(profile: Floats) -> int | None:
    """A notch is a focal thinning: the rim is clearly wider on both sides of it."""
    shoulders = np.minimum(np.roll(profile, _NOTCH_SHOULDER), np.roll(profile, -_NOTCH_SHOULDER))
    depth = (shoulders - profile) * (profile <= _NOTCH_SHARE * shoulders) * _IS_NEAR_A_POLE
    return int(depth.argmax()) if depth.max() >= _NOTCH_DEPTH else None
