"""Disc crops held on the device, and the augmented batches that segmenters learn from."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor

from dicom_worker.analysis.arrays import Mask
from dicom_worker.analysis.fundus.feds_net import CropSpec
from dicom_worker.analysis.fundus.window import Circle, Window
from dicom_worker.training.augment import (
    Luck,
    as_another_camera,
    rotate,
    sample,
    spot,
    unit_grid,
    with_flare_and_shadow,
)
from dicom_worker.training.cup_painting import cup_layers, painted
from dicom_worker.training.datasets import Row, balanced_weights
from dicom_worker.training.loop import Run
from dicom_worker.training.photographs import LabelledPhotograph, read_photographs, stack_on

_MARGIN = 2
"""A stored crop is this much wider than the network's, to leave room to turn and shift it."""
_NOT_EXPERTS = 0.2
"""How often a model's outline, or a disc alone, is drawn for once that an expert's cup is."""


class Crops:
    def __init__(self, rows: list[Row], spec: CropSpec, run: Run) -> None:
        self.spec = spec
        random = np.random.default_rng(run.seed)
        size = round(spec.input_size * _MARGIN)
        rows = [row for row in rows if {"mask", "disc_mask"} & row.cells.keys()]
        cuts, facts = [], []
        photographs = read_photographs(rows)
        for row, photograph, weight in zip(rows, photographs, balanced_weights(rows), strict=True):
            if not photograph.mask.any():
                continue
            disc = Circle.of(photograph.mask > 0)
            is_experts = photograph.has_cup_label and not row.is_model_labelled
            share = weight if is_experts else weight * _NOT_EXPERTS
            places = [(disc, photograph.has_cup_label, share, photograph.cdr)]
            if elsewhere := _away_from(disc, photograph, random):
                places.append((elsewhere, True, weight / 24, 0))
            for circle, *about in places:
                window = Window.around(circle, spec.crop_diameters * _MARGIN)
                cut = photograph.cut(window, size, cv2.BORDER_REPLICATE)
                cuts.append(np.dstack([cut, cup_layers(cut, size * circle.diameter / window.side)]))
                facts.append((True, *about, *_cup_centre(cut[..., 4] > 127)))
        self.pictures = stack_on(run.device, cuts)
        table = torch.tensor(facts, dtype=torch.float32, device=run.device)
        self.known, weights, self.cdrs, self.cup_centres = table.split([2, 1, 1, 2], dim=1)
        self.weights = _evened(weights[:, 0], self.cdrs[:, 0])

    def draw(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Images, their disc and cup, and which of those two are labelled."""
        luck = Luck(count, self.pictures.device)
        chosen = torch.multinomial(self.weights, count, replacement=True)
        size = self.spec.input_size
        x, y = unit_grid(size, size, luck.device)
        x = x * luck.sign() * luck.log_uniform(0.92, 1.08) + luck.uniform(-0.12, 0.12)
        y = y * luck.sign(0.3) + luck.uniform(-0.12, 0.12)
        angle = luck.uniform(-0.35, 0.35) + luck.chance(0.1) * luck.uniform(-math.pi, math.pi)
        x, y = rotate(x, y, angle)
        wobble = luck.field((5, 5), (size, size), 2) * luck.uniform(0, 0.03)
        # Now and then far off, so that it sees the true disc where the locator misjudged its size.
        zoom = torch.lerp(
            luck.log_uniform(0.86, 1.16), luck.log_uniform(0.7, 1.9), luck.chance(0.12)
        )
        x, y = x * zoom + wobble[:, :1], y * zoom + wobble[:, 1:]

        # Shrink or swell the middle of the disc and leave its edge. This moves the vessels
        # with the cup, and keeps a camera's look from predicting the size of the cup.
        inside = (1 - (torch.hypot(x, y) * self.spec.crop_diameters / 1.1) ** 2).clamp(min=0)
        pinch = (1 + luck.chance(0.5) * luck.uniform(-0.35, 0.8) * inside**2) / _MARGIN
        cups = self.cup_centres[chosen, :, None, None], self.cdrs[chosen, :, None, None]
        warped = painted(self.pictures[chosen].float().div_(255), x * pinch, y * pinch, *cups, luck)
        # The field's edge must say nothing: one set has it beside its healthy discs alone.
        towards_edge, _ = rotate(x, y, luck.uniform(-math.pi, math.pi))
        edge = luck.uniform(0.72, 1.1) + 9 * luck.chance(0.85) - 0.05 * (x**2 + y**2)
        lit = ((edge - towards_edge) * 25).clamp(0, 1).maximum(warped[:, 3:4])
        images = warped[:, :3].lerp(with_flare_and_shadow(warped[:, :3], luck), luck.chance(0.5))
        # A reflection off the lens is pale too, but it is no cup.
        reflection = luck.chance(0.25) * spot(images, luck, 0.08, 0.32, within=0.5)
        images = images + reflection * luck.uniform(0.08, 0.4) * luck.uniform(0.8, 1, 3)
        images = images.clamp(max=1)
        images = _with_some_discs_cut(images * lit, luck)
        return as_another_camera(images, luck), warped[:, 3:], self.known[chosen]


def _cup_centre(cup: Mask) -> tuple[float, float]:
    """Where the crop spans -1 to 1."""
    if not cup.any():
        return 0, 0
    circle = Circle.of(cup)
    return (2 * circle.x + 1) / len(cup) - 1, (2 * circle.y + 1) / len(cup) - 1


def _evened(weights: Tensor, cdrs: Tensor) -> Tensor:
    """Rare ratios are drawn more often, or the network settles on the average cup."""
    alike = (-0.5 * ((cdrs[:, None] - cdrs) / 0.04) ** 2).exp() @ (weights * (cdrs > 0))
    rarity = (alike.max() / (alike + 1e-9)).sqrt().clamp(max=3)
    return weights * torch.where(cdrs > 0, rarity, 1)


def _with_some_discs_cut(images: Tensor, luck: Luck) -> Tensor:
    """Their labels stay whole, so an outline runs on past the edge, where it gives the cut away."""
    x, y = unit_grid(images.shape[2], images.shape[3], luck.device)
    angle = (luck.uniform(0, 4).floor() + luck.chance(0.4) * luck.uniform(0, 1)) * math.pi / 2
    edge = luck.uniform(-0.1, 0.6) + 9 * luck.chance(0.9)
    beyond = (x * angle.cos() + y * angle.sin() - edge).clamp(min=0)
    # A crop repeats the image's last pixels; beyond the camera's field they are black.
    repeated = sample(images, x - beyond * angle.cos(), y - beyond * angle.sin(), "border")
    return repeated * (1 - luck.chance(0.5) * (beyond * 40).clamp(max=1))


def _away_from(
    disc: Circle, photograph: LabelledPhotograph, random: np.random.Generator
) -> Circle | None:
    """A place with no disc, for the segmenter to learn to find nothing there."""
    y, x = random.uniform(0.15, 0.85, 2) * photograph.mask.shape
    is_clear = math.hypot(x - disc.x, y - disc.y) > 1.7 * disc.diameter
    return Circle(x=x, y=y, diameter=disc.diameter) if is_clear else None
