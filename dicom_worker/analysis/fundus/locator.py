"""Finds the disc on a small copy of the photograph, and says whether it shows a retina at all."""

from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from dicom_worker.analysis.arrays import Mask, Pixels, brightness_of
from dicom_worker.analysis.fundus.window import Circle, Window, is_lit
from dicom_worker.analysis.layers import conv, down, standardise, stretch
from dicom_worker.analysis.weights import Network

_BLACK, _CORE = 10, 0.75
_LARGEST_IN_FIELD = 0.45
"""A disc is a third of a 20-degree field. Anything larger is the field's own bright middle."""


@dataclass(frozen=True, kw_only=True)
class LocatorSpec:
    input_size: int = 192


@dataclass(frozen=True, kw_only=True)
class Sighting:
    retina_probability: float
    is_pair: bool
    """Two fields side by side: both eyes, or a stereo pair."""
    field_width: int
    lobes: tuple[Circle, ...]
    """The round parts of what is lit: one for each photograph on a sheet."""
    discs: tuple[Circle, ...]
    """The likeliest disc, then anything that looks half as much like one."""


class DiscLocator(Network):
    name = "disc-locator"
    spec_type = LocatorSpec
    spec: LocatorSpec

    def __init__(self, spec: LocatorSpec) -> None:
        super().__init__(spec)
        widths = (3, 16, 32, 48, 64, 96)
        self.stages = nn.ModuleList(
            nn.Sequential(down(inputs, outputs), conv(outputs, outputs))
            for inputs, outputs in pairwise(widths)
        )
        self.merges = nn.ModuleList([conv(96 + 64, 64), conv(64 + 48, 32), conv(32 + 32, 16)])
        self.disc = nn.Conv2d(16, 1, 3, padding=1)
        self.retina = nn.Linear(96, 1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Logits: of the disc at each pixel, and of each image being a retina."""
        features = standardise(images)
        levels = []
        for stage in self.stages:
            features = stage(features)
            levels.append(features)
        retina = self.retina(levels.pop().mean(dim=(2, 3)))
        for merge in self.merges:
            finer = levels.pop()
            features = merge(torch.cat([stretch(features, finer.shape[2:]), finer], dim=1))
        return stretch(self.disc(features), images.shape[2:]), retina[:, 0]

    def find(self, photograph: Pixels) -> Sighting:
        size = self.spec.input_size
        window = Window.on_lit_field(photograph)
        small = window.cut(photograph, size, cv2.BORDER_CONSTANT)
        with self.inferring():
            disc, retina = self(self.as_batch(small))
        probability = disc[0, 0].float().sigmoid().cpu().numpy()
        count, labels = cv2.connectedComponents((probability > 0.5).astype(np.uint8))
        circles = {
            float(probability[labels == n].sum()): Circle.of(labels == n) for n in range(1, count)
        }
        lit = _lit_part(small)
        if is_whole_field := _has_black_corners(lit):
            circles = {
                mass: c for mass, c in circles.items() if c.diameter < _LARGEST_IN_FIELD * size
            }
        rivals = [
            circles[mass] for mass in sorted(circles, reverse=True) if mass >= max(circles) / 2
        ]
        return Sighting(
            is_pair=is_whole_field and max(lit.shape) > 1.8 * min(lit.shape),
            field_width=window.side,
            lobes=tuple(window.source_circle(each, size) for each in _lobes(small)),
            retina_probability=float(retina.sigmoid()),
            discs=tuple(window.source_circle(circle, size) for circle in rivals),
        )


def _lobes(small: Pixels) -> list[Circle]:
    lit = np.pad(brightness_of(small) > _BLACK, 1).astype(np.uint8)
    depth = cv2.distanceTransform(lit, cv2.DIST_L2, 3)[1:-1, 1:-1]
    count, cores = cv2.connectedComponents((depth > _CORE * depth.max()).astype(np.uint8))
    return [
        replace(Circle.of(cores == n), diameter=2 * float(depth[cores == n].max()))
        for n in range(1, count)
    ]


def _lit_part(small: Pixels) -> Mask:
    """Which pixels are lit, within the box around all that are."""
    lit = is_lit(brightness_of(small))
    left, top, width, height = cv2.boundingRect(lit.astype(np.uint8))
    return lit[top : top + height, left : left + width]


def _has_black_corners(lit: Mask) -> bool:
    """As a camera's round aperture leaves them, and a crop of the disc does not."""
    return bool(lit[np.ix_(*([n // 25, n - 1 - n // 25] for n in lit.shape))].sum() <= 1)
