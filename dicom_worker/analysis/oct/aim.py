"""Refuses a line aimed at the macula, which crosses the disc by chance and off its middle."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from dicom_worker.analysis.arrays import Floats
from dicom_worker.analysis.oct.graph_search import rows_at
from dicom_worker.analysis.oct.tracing import Layers
from dicom_worker.analysis.records import BScan
from dicom_worker.errors import UnsupportedError

_FARTHEST_DISC_UM = 3000
"""From the line's middle. The disc lies about 4.5 mm from the fovea."""
_STEP_UM, _SMOOTH_STEPS = 20, 5
_FOVEA_REACH_UM = 1000
_PIT_SHARE = 0.82
"""Of the retina's thickness beside it."""


def refuse_macular(scan: BScan, layers: Layers, has_disc: bool) -> None:
    middle = scan.width_um / 2
    if has_disc and layers.disc_margins is not None:
        disc = layers.disc_margins[:, 0].mean() * scan.lateral_um
        is_macular = abs(disc - middle) > _FARTHEST_DISC_UM
    else:
        is_macular = _has_a_pit(_thickness_around(middle, scan, layers))
    if is_macular:
        raise UnsupportedError("this scan is aimed at the macula; only disc scans are measured")


def _thickness_around(middle_um: float, scan: BScan, layers: Layers) -> Floats:
    """Empty unless one unbroken stretch of RPE runs under the middle."""
    x = (
        middle_um + np.arange(-2 * _FOVEA_REACH_UM, 2 * _FOVEA_REACH_UM, _STEP_UM)
    ) / scan.lateral_um
    for rpe in layers.rpe:
        if max(rpe[0, 0], layers.ilm[0, 0]) <= x[0] and x[-1] <= min(rpe[-1, 0], layers.ilm[-1, 0]):
            thickness = rows_at(rpe, x) - rows_at(layers.ilm, x)
            return np.asarray(uniform_filter1d(thickness, _SMOOTH_STEPS))
    return np.empty(0)


def _has_a_pit(thickness: Floats) -> bool:
    if not thickness.size:
        return False
    reach = _FOVEA_REACH_UM // _STEP_UM
    pit = reach + int(thickness[reach:-reach].argmin())
    lower_wall = min(thickness[pit - reach : pit].max(), thickness[pit : pit + reach].max())
    return bool(thickness[pit] < _PIT_SHARE * lower_wall)
