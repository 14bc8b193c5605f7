"""Any device's B-scan as the network sees it: grey, bright on dark, at one spacing."""

import cv2
import numpy as np

from dicom_worker.analysis.arrays import Pixels, resize
from dicom_worker.analysis.oct.false_colour import to_grey
from dicom_worker.analysis.oct.vgg import VggSpec
from dicom_worker.analysis.records import BScan

_WHITE = 225
_FRINGE = np.ones((7, 7), np.uint8)
"""JPEG and resampling leave a grey edge along a fill."""


def to_grid(scan: BScan, spec: VggSpec) -> Pixels:
    grey, shape = to_grey(scan.pixels), spec.grid_shape(scan.depth_um, scan.width_um)
    grid = resize(grey, *shape)
    # Most of a scan is background, so the median lies on the background's side of the range.
    low, median, high = np.percentile(grid, (2, 50, 98))
    if median > 127 and high - median < median - low:
        grey, grid = 255 - grey, 255 - grid
    cleared = _without_white_fill(grey)
    return grid if cleared is grey else resize(cleared, *shape)


def _without_white_fill(grey: Pixels) -> Pixels:
    """The bands and wedges that viewers leave reach a corner, which saturated tissue does not."""
    corners = np.ix_([0, -1], [0, -1])
    if grey[corners].max() < _WHITE:
        return grey
    _, regions = cv2.connectedComponents((grey >= _WHITE).astype(np.uint8))
    fill = np.isin(regions, regions[corners]) & (regions > 0)
    background = np.percentile(grey, 20)
    return np.where(cv2.dilate(fill.astype(np.uint8), _FRINGE), background, grey).astype(np.uint8)
