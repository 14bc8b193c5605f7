"""Any device's B-scan as the network sees it: grey, bright on dark, at one spacing."""

import numpy as np

from dicom_worker.analysis.arrays import Pixels, resize
from dicom_worker.analysis.oct.false_colour import to_grey
from dicom_worker.analysis.oct.vgg import VggSpec
from dicom_worker.analysis.records import BScan


def to_grid(scan: BScan, spec: VggSpec) -> Pixels:
    grid = resize(to_grey(scan.pixels), *spec.grid_shape(scan.depth_um, scan.width_um))
    # Most of a scan is background, so the median lies on the background's side of the range.
    low, median, high = np.percentile(grid, (2, 50, 98))
    return 255 - grid if median > 127 and high - median < median - low else grid
