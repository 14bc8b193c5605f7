"""Traces a layer as the shortest path through its probabilities."""

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric

from dicom_worker.analysis.arrays import Floats, Mask, Points

_MINIMUM_WEIGHT = 1e-5
_CREST_REACH = np.arange(-2, 2.5, 0.5)


def shortest_path(probability: Floats, allowed: Mask) -> Points:
    """From the first column to the last, in any direction, so it can follow an overhang.

    MCP_Geometric charges a step its length times the mean of its two pixels' costs, which with
    these costs is the paper's edge weight, 2 - (Ps + Pd) + w_min.
    """
    top, bottom = np.flatnonzero(allowed.any(axis=1))[[0, -1]].tolist()
    allowed, probability = allowed[top : bottom + 1], probability[top : bottom + 1]
    costs = np.where(allowed, 2 - 2 * probability + _MINIMUM_WEIGHT, np.inf)
    last = costs.shape[1] - 1
    starts, ends = ([(row, x) for row in np.flatnonzero(allowed[:, x])] for x in (0, last))
    graph = MCP_Geometric(costs)
    totals, _ = graph.find_costs(starts, ends, find_all_ends=False)
    path = graph.traceback((totals[:, last].argmin(), last))
    return np.array([(x, top + y) for y, x in path], dtype=float)


def onto_crest(path: Points, probability: Floats) -> Points:
    """Slide each point across the path, to the middle of the probability's ridge."""
    if len(path) < 3:
        return path
    path = _smooth(path, 1.0)
    tangent = np.gradient(path, axis=0)
    normal = tangent[:, ::-1] * [1, -1] / (np.hypot(*tangent.T)[:, None] + 1e-9)
    across = path[:, None] + normal[:, None] * _CREST_REACH[:, None]
    weights = along(across, probability) ** 2 + 1e-3
    shift = weights @ _CREST_REACH / weights.sum(axis=1)
    return _smooth(path + normal * shift[:, None], 0.8)


def along(points: Points, values: Floats) -> Floats:
    coordinates = [points[..., 1], points[..., 0]]
    sampled: Floats = ndimage.map_coordinates(values, coordinates, order=1, mode="nearest")
    return sampled


def _smooth(path: Points, sigma: float) -> Points:
    """Continued straight past its ends, so that smoothing does not shorten it."""
    padded = np.pad(path, ((4, 4), (0, 0)), "reflect", reflect_type="odd")
    smoothed: Points = ndimage.gaussian_filter1d(padded, sigma, axis=0)[4:-4]
    return smoothed


def rows_at(path: Points, x: Floats) -> Floats:
    """A path may double back on a steep wall, and interpolation needs it to run one way."""
    return np.interp(x, np.maximum.accumulate(path[:, 0]), path[:, 1])
