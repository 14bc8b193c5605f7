"""The disc's margin as an ellipse, fitted so that a few wrong points do not move it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import least_squares

from dicom_worker.analysis.arrays import Floats, Points
from dicom_worker.analysis.geometry import clock_directions

_USUAL_ERROR_UM = 40


@dataclass(frozen=True)
class Ellipse:
    x: float
    y: float
    radius: float
    stretch: float
    skew: float
    """Two numbers for elongation and its angle, which stay well behaved for a circle."""

    @classmethod
    def fit(cls, points: Points) -> Self:
        centre = np.median(points, axis=0)
        start = [*centre, np.median(np.hypot(*(points - centre).T)), 0, 0]
        for loss in ("soft_l1", "cauchy"):  # the second ignores outliers, but needs a near start
            start = least_squares(
                lambda values: cls(*values).outside_by(points),
                start,
                loss=loss,
                f_scale=_USUAL_ERROR_UM,
                x_scale=[1000, 1000, 1000, 1, 1],
            ).x
        return cls(*map(float, start))

    @property
    def centre(self) -> Points:
        return np.array([self.x, self.y])

    @property
    def elongation(self) -> float:
        """The long axis over the short one."""
        radii = self._radius_along(clock_directions(72))
        return float(radii.max() / radii.min())

    def outside_by(self, points: Points) -> Floats:
        """Distance beyond the margin along the ray from the centre; negative inside."""
        offsets = points - self.centre
        distance = np.hypot(offsets[..., 0], offsets[..., 1])
        excess: Floats = distance - self._radius_along(offsets / (distance[..., None] + 1e-9))
        return excess

    def points(self, directions: Points) -> Points:
        return self.centre + directions * self._radius_along(directions)[:, None]

    def _radius_along(self, directions: Points) -> Floats:
        x, y = directions[..., 0], directions[..., 1]
        squeeze = 1 + self.stretch * (x * x - y * y) + self.skew * 2 * x * y
        radius: Floats = self.radius / np.sqrt(squeeze.clip(0.05))
        return radius
