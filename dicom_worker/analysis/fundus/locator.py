"""Finds the disc on a small copy of the photograph, and says whether it shows a retina at all."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from dicom_worker.analysis.arrays import Pixels
from dicom_worker.analysis.fundus.window import Circle, Window
from dicom_worker.analysis.layers import conv, down, standardise, stretch
from dicom_worker.analysis.weights import Network


@dataclass(frozen=True, kw_only=True)
class LocatorSpec:
    input_size: int = 192


@dataclass(frozen=True, kw_only=True)
class Sighting:
    retina_probability: float
    discs: tuple[Circle, ...]
    """Everything that looks like a disc, likeliest first."""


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

    @torch.inference_mode()
    def find(self, photograph: Pixels) -> Sighting:
        size = self.spec.input_size
        window = Window.on_lit_field(photograph)
        disc, retina = self(self.as_batch(window.cut(photograph, size, cv2.BORDER_CONSTANT)))
        probability = disc[0, 0].sigmoid().cpu().numpy()
        count, labels = cv2.connectedComponents((probability > 0.5).astype(np.uint8))
        regions = [labels == label for label in range(1, count)]
        regions.sort(key=lambda region: -probability[region].sum())
        return Sighting(
            retina_probability=float(retina.sigmoid()),
            discs=tuple(window.source_circle(Circle.of(region), size) for region in regions),
        )
