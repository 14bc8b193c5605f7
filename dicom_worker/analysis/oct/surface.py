"""The disc's surface, pieced together from cuts through it, and what is measured on it.

Each cut's heights are taken from the line between its own RPE ends, so the eye's movement in
depth between frames drops out.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import griddata
from scipy.spatial import KDTree

from dicom_worker.analysis import geometry
from dicom_worker.analysis.arrays import Floats, Points
from dicom_worker.analysis.oct.ellipse import Ellipse
from dicom_worker.analysis.oct.measure import Section
from dicom_worker.analysis.records import Kind, Result, Volume, as_outline
from dicom_worker.analysis.sectors import MERIDIANS, by_quadrant
from dicom_worker.measurements import PAPER_PLANE_UM, ScanType

_GRID_UM = 15
_BEYOND_MARGIN_UM = 250


@dataclass(frozen=True, kw_only=True)
class Cut:
    section: Section
    ends: Points
    """Where the section's two margins lie on the retina."""
    has_disc: bool = True

    def place(self, along_um: Floats) -> Points:
        placed: Points = self.ends[0] + np.outer(
            along_um / self.section.disc_um, np.diff(self.ends, axis=0)
        )
        return placed


def measure_surface(disc: Ellipse, cuts: list[Cut], volume: Volume) -> Result:
    margin = disc.points(geometry.clock_directions(5 * MERIDIANS))
    corner = margin.min(axis=0) - _BEYOND_MARGIN_UM
    columns, rows = (np.ptp(margin, axis=0) + 2 * _BEYOND_MARGIN_UM) // _GRID_UM
    grid = corner + _GRID_UM * np.dstack(np.meshgrid(np.arange(columns), np.arange(rows)))
    height, *depths = _interpolate(cuts, grid)
    inside_by = -disc.outside_by(grid)

    def cup_outline(depth: Floats) -> Points | None:
        outline = geometry.outline_of(np.minimum(np.nan_to_num(depth, nan=-100), inside_by))
        return None if outline is None else corner + _GRID_UM * outline

    cup, cup_at_rpe_level = map(cup_outline, depths)
    measurements = geometry.cup_to_disc_ratios(margin, cup) | geometry.areas_mm2(margin, cup, 1)
    at_rpe_level = geometry.cup_to_disc_ratios(margin, cup_at_rpe_level)
    measurements["vertical_cdr_at_rpe_level"] = at_rpe_level["vertical_cdr"]
    hollow = np.nansum((PAPER_PLANE_UM - height[inside_by > 0]).clip(0))
    measurements["cup_volume_mm3"] = float(hollow) * _GRID_UM**2 / 1e9

    widths = _minimum_rim_widths(disc, cuts, np.dstack([grid, height]).reshape(-1, 3))
    measurements["bmo_mrw_um"] = float(widths.mean())
    if volume.located:  # otherwise nothing says which end of the cube is superior
        quadrants = by_quadrant(widths, volume.laterality)
        measurements |= {f"bmo_mrw_{name}_um": width for name, width in quadrants.items()}
    outlines = {
        name: as_outline(geometry.evenly_spaced(points / volume.um_per_outline_pixel - 0.5, 2))
        for name, points in (
            ("disc", np.vstack([margin, margin[:1]])),
            ("cup", cup),
            ("cup_at_rpe_level", cup_at_rpe_level),
        )
        if points is not None
    }
    profile = widths.round(1).tolist() if volume.located else []
    return Result(
        kind=Kind.OCT,
        scan_type=ScanType.VOLUME,
        measurements=measurements,
        outlines=outlines,
        rim_profile=profile,
    )


def _interpolate(cuts: list[Cut], grid: Points) -> Floats:
    """The ILM's height, and its depth under each of the two planes, at each point of the grid."""
    places, values = [], []
    for cut in cuts:
        section = cut.section
        along = np.arange(-_BEYOND_MARGIN_UM, section.disc_um + _BEYOND_MARGIN_UM, _GRID_UM)
        height = section.height_at(along)
        columns = [height]
        for plane in (PAPER_PLANE_UM, 0):
            # The cut's own cup decides the sign; clipped, a steep wall cannot drag the edge.
            start, end = (cut.has_disc and section.cup(plane)) or (0, 0)
            size = np.abs(plane - height).clip(5, 150)
            columns.append(np.where((along > start) & (along < end), size, -size))
        places.append(cut.place(along))
        values.append(np.column_stack(columns))
    maps: Floats = griddata(np.vstack(places), np.vstack(values), grid)
    return np.moveaxis(maps, 2, 0)


def _minimum_rim_widths(disc: Ellipse, cuts: list[Cut], surface: Floats) -> Floats:
    """From the margin, on each meridian, to the nearest point of the ILM in any direction."""
    walls = [np.column_stack([c.place(c.section.along_um), c.section.height_um]) for c in cuts]
    ilm = np.vstack([surface[~np.isnan(surface[:, 2])], *walls])
    margin = np.pad(disc.points(geometry.clock_directions(MERIDIANS)), ((0, 0), (0, 1)))
    widths: Floats = KDTree(ilm, balanced_tree=False).query(margin)[0]
    return widths
