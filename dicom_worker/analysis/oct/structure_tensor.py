"""Picks the pixels that are worth classifying: those on or beside a coherent edge."""

import cv2
import numpy as np

from dicom_worker.analysis.arrays import Mask, Pixels

_WINDOW_SIGMA = 1.5
_KEPT_SHARE = 0.3


def candidates(grid: Pixels) -> Mask:
    smooth = cv2.GaussianBlur(grid.astype(np.float32), (0, 0), 1.0)
    dx, dy = cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1)
    xx_minus_yy, xy = (cv2.GaussianBlur(t, (0, 0), _WINDOW_SIGMA) for t in (dx**2 - dy**2, dx * dy))
    # The difference of the tensor's eigenvalues: speckle is strong too, but points nowhere.
    coherence = np.sqrt(xx_minus_yy**2 + 4 * xy**2)
    # Judged against its own column, so that a dim side or a shadow keeps its share.
    coherence /= cv2.blur(coherence.mean(axis=0, keepdims=True), (9, 1)) + 1e-3
    strong = coherence >= np.quantile(coherence[::2, ::2], 1 - _KEPT_SHARE)
    # The middle of a bright band has no gradient; it lies between two edges that have.
    return cv2.dilate(strong.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
