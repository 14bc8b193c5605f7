"""Disc crops held on the device, and the augmented batches that segmenters learn from."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor

from dicom_worker.analysis.fundus.feds_net import CropSpec
from dicom_worker.analysis.fundus.locator import DiscLocator
from dicom_worker.analysis.fundus.window import Circle, Window
from dicom_worker.training.augment import Dice, as_another_camera, rotate, sample, unit_grid
from dicom_worker.training.datasets import Row, balanced_weights
from dicom_worker.training.loop import Run
from dicom_worker.training.photographs import LabelledPhotograph, read_photographs, stack_on

MARGIN = 1.5
"""A stored crop is this much wider than the network's, to leave room to turn and shift it."""


class Crops:
    def __init__(self, rows: list[Row], locator: DiscLocator, spec: CropSpec, run: Run) -> None:
        self.spec = spec
        random = np.random.default_rng(run.seed)
        size = round(spec.input_size * MARGIN)
        cuts, facts = [], []
        photographs = read_photographs(rows)
        for row, photograph, weight in zip(rows, photographs, balanced_weights(rows), strict=True):
            if photograph.mask.any():
                disc = Circle.of(photograph.mask > 0)
            elif found := locator.find(photograph.image).discs:
                disc = found[0]
            else:
                continue
            graded = math.nan if row.graded_cdr is None else row.graded_cdr
            places = [(disc, photograph.has_disc_label, photograph.has_cup_label, weight, graded)]
            if photograph.has_disc_label and (elsewhere := _away_from(disc, photograph, random)):
                places.append((elsewhere, True, True, weight / 12, math.nan))
            for circle, *about in places:
                window = Window.around(circle, spec.crop_diameters * MARGIN)
                cuts.append(photograph.cut(window, size, cv2.BORDER_REPLICATE))
                facts.append(about)
        self.pictures = stack_on(run.device, cuts)
        table = torch.tensor(facts, dtype=torch.float32, device=run.device)
        self.known = table[:, :2]
        """For each crop, whether its disc and its cup are labelled."""
        self.weights = table[:, 2] * self.known.mean(dim=1)
        self.full_weights = table[:, 2]
        self.graded_cdrs = table[:, 3]

    def draw(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Images, their disc and cup, and which of those two are labelled."""
        dice = Dice(count, self.pictures.device)
        chosen = torch.multinomial(self.weights, count, replacement=True)
        size = self.spec.input_size
        x, y = unit_grid(size, size, dice.device)
        x = x * dice.sign() * dice.log_uniform(0.92, 1.08) + dice.uniform(-0.12, 0.12)
        y = y * dice.sign(0.3) + dice.uniform(-0.12, 0.12)
        angle = dice.uniform(-0.35, 0.35) + dice.chance(0.1) * dice.uniform(-math.pi, math.pi)
        x, y = rotate(x, y, angle)
        wobble = dice.field((5, 5), (size, size), 2) * dice.uniform(0, 0.03)
        zoom = dice.log_uniform(0.84, 1.2)
        x, y = x * zoom + wobble[:, :1], y * zoom + wobble[:, 1:]

        # Shrink or swell the middle of the disc and leave its edge. This makes the small cups
        # that the sets lack, and keeps a camera's look from predicting the size of the cup.
        inside = (1 - (torch.hypot(x, y) * self.spec.crop_diameters / 1.1) ** 2).clamp(min=0)
        pinch = (1 + dice.chance(0.5) * dice.uniform(-0.35, 0.8) * inside**2) / MARGIN
        warped = sample(self.pictures[chosen] / 255, x * pinch, y * pinch, "border")
        return as_another_camera(warped[:, :3], dice), warped[:, 3:], self.known[chosen]


def _away_from(
    disc: Circle, photograph: LabelledPhotograph, random: np.random.Generator
) -> Circle | None:
    """A place with no disc, for the segmenter to learn to find nothing there."""
    y, x = random.uniform(0.15, 0.85, 2) * photograph.mask.shape
    is_clear = math.hypot(x - disc.x, y - disc.y) > 1.7 * disc.diameter
    return Circle(x=x, y=y, diameter=disc.diameter) if is_clear else None
