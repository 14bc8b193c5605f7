"""Square windows on a photograph, and the way back from a window to its pixels."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from dicom_worker.analysis.arrays import Mask, Pixels, Points, brightness_of, rescale_points, resize
from dicom_worker.analysis.geometry import clock_directions


def is_lit(brightness: Pixels) -> Mask:
    """Tells the camera's field from the black around it, however dim the photograph."""
    return np.asarray(brightness >= 0.15 * np.percentile(brightness, 98))


@dataclass(frozen=True, kw_only=True)
class Circle:
    x: float
    y: float
    diameter: float

    @classmethod
    def of(cls, mask: Mask) -> Self:
        """The circle with the mask's centre and area."""
        moments = cv2.moments(mask.astype(np.uint8), binaryImage=True)
        area = moments["m00"]
        return cls(
            x=moments["m10"] / area, y=moments["m01"] / area, diameter=2 * (area / np.pi) ** 0.5
        )

    @property
    def outline(self) -> Points:
        return np.asarray((self.x, self.y) + self.diameter / 2 * clock_directions(72))

    def distance(self, other: Self) -> float:
        return float(np.hypot(self.x - other.x, self.y - other.y))


@dataclass(frozen=True, kw_only=True)
class Window:
    """It may reach beyond the photograph."""

    left: int
    top: int
    side: int

    @classmethod
    def around(cls, circle: Circle, diameters: float) -> Self:
        side = max(round(circle.diameter * diameters), 2)
        reach = (side - 1) / 2
        return cls(left=round(circle.x - reach), top=round(circle.y - reach), side=side)

    @classmethod
    def on_lit_field(cls, photograph: Pixels) -> Self:
        """Leaves out the black margin, which differs from camera to camera."""
        step = max(max(photograph.shape[:2]) // 256, 1)
        brightness = cv2.blur(brightness_of(photograph[::step, ::step]), (5, 5))
        lit = is_lit(brightness)
        left, top, width, height = (step * n for n in cv2.boundingRect(lit.astype(np.uint8)))
        field = Circle(
            x=left + (width - 1) / 2, y=top + (height - 1) / 2, diameter=max(width, height)
        )
        return cls.around(field, 1)

    @property
    def box(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.left + self.side, self.top + self.side

    def cut(self, pixels: Pixels, size: int, border: int = cv2.BORDER_REPLICATE) -> Pixels:
        """The window's content at `size` by `size`. Memory follows the part inside the image."""
        left = min(max(self.left, 0), pixels.shape[1] - 1)
        top = min(max(self.top, 0), pixels.shape[0] - 1)
        inside = pixels[
            top : max(self.top + self.side, top + 1), left : max(self.left + self.side, left + 1)
        ]
        scale = size / self.side
        shrink = min(scale, 1)
        rows, columns = (max(round(n * shrink), 1) for n in inside.shape[:2])
        x_scale, y_scale = scale * inside.shape[1] / columns, scale * inside.shape[0] / rows
        transform = np.array(
            [
                [x_scale, 0, (left - self.left) * scale + (x_scale - 1) / 2],
                [0, y_scale, (top - self.top) * scale + (y_scale - 1) / 2],
            ]
        )
        small = resize(inside, rows, columns)
        return cv2.warpAffine(small, transform, (size, size), borderMode=border)

    def source_points(self, points: Points, size: int) -> Points:
        return np.asarray(rescale_points(points, self.side / size) + self.box[:2])

    def source_circle(self, circle: Circle, size: int) -> Circle:
        x, y = self.source_points(np.array([circle.x, circle.y]), size)
        return Circle(x=float(x), y=float(y), diameter=circle.diameter * self.side / size)
