"""Trains the disc locator."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dicom_worker.analysis.fundus.locator import DiscLocator
from dicom_worker.analysis.fundus.window import Circle, Window
from dicom_worker.training.augment import (
    Luck,
    as_another_camera,
    rotate,
    sample,
    unit_grid,
    with_flare_and_shadow,
)
from dicom_worker.training.datasets import Row, balanced_weights
from dicom_worker.training.distractors import distractors
from dicom_worker.training.loop import Run, fit, starting_network
from dicom_worker.training.losses import outline_loss
from dicom_worker.training.photographs import read_photographs, stack_on

_STORED_SIZE = 288
_DISTRACTOR_SHARE = 0.15


def train_locator(run: Run, rows: list[Row]) -> DiscLocator:
    locator = starting_network(DiscLocator, run)
    frames = _Frames(rows, run)

    def batch_loss() -> Tensor:
        with torch.autocast(run.device.type, enabled=False):
            images, discs, known, is_retina = frames.draw(run.batch_size, locator.spec.input_size)
        disc_logits, retina_logits = locator(images)
        retina_loss = functional.binary_cross_entropy_with_logits(retina_logits.float(), is_retina)
        return outline_loss(disc_logits, discs, known) + 0.2 * retina_loss

    fit(locator, batch_loss, run, rows)
    return locator


class _Frames:
    """Whole photographs and distractors, held on the device."""

    def __init__(self, rows: list[Row], run: Run) -> None:
        cuts, facts, weights = [], [], []
        for photograph, weight in zip(read_photographs(rows), balanced_weights(rows), strict=True):
            window = Window.on_lit_field(photograph.image)
            cuts.append(photograph.cut(window, _STORED_SIZE, cv2.BORDER_CONSTANT))
            disc = cuts[-1][..., 3] > 127
            centre = _STORED_SIZE / 2
            circle = Circle.of(disc) if disc.any() else Circle(x=centre, y=centre, diameter=40)
            place = (circle.x / centre - 1, circle.y / centre - 1, circle.diameter / _STORED_SIZE)
            facts.append((*place, photograph.has_disc_label, True))
            weights.append(weight if photograph.has_disc_label else weight / 3)
        others = distractors(min(len(rows), 600), [cut[..., :3] for cut in cuts], run.seed)
        cuts += [np.pad(picture, ((0, 0), (0, 0), (0, 2))) for picture in others]
        facts += [(0, 0, 0.2, True, False)] * len(others)
        weights += [sum(weights) * _DISTRACTOR_SHARE / len(others)] * len(others)
        self.pictures = stack_on(run.device, cuts)[:, :4]
        self.facts = torch.tensor(facts, dtype=torch.float32, device=run.device)
        self.weights = torch.tensor(weights, device=run.device)

    def draw(self, count: int, size: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        luck = Luck(count, self.pictures.device)
        chosen = torch.multinomial(self.weights, count, replacement=True)
        disc_x, disc_y, radius, known, is_retina = self.facts[chosen, :, None, None].split(1, 1)
        pictures = self.pictures[chosen] / 255
        across, down = unit_grid(size, size, luck.device)

        # From a 60-degree field, through the view as taken, to a crop of the disc.
        close_up = luck.chance(0.35)
        tightest = (radius / 0.8).clamp(0.2, 1)
        zoom = torch.lerp(luck.log_uniform(0.85, 1.4), tightest ** luck.uniform(0, 1), close_up)
        aim = close_up * luck.chance(0.75)
        wander = zoom * torch.lerp(luck.uniform(0, 0.3), luck.uniform(0, 0.9), close_up)
        wander = wander * (1.1 - radius / zoom).clamp(0.2, 1)
        angle = luck.uniform(-0.3, 0.3) + luck.chance(0.25) * luck.uniform(-math.pi, math.pi)
        x, y = rotate(across * luck.sign() * luck.uniform(0.93, 1.07), down * luck.sign(), angle)
        x = x * zoom + aim * disc_x + wander * luck.uniform(-1, 1)
        y = y * zoom + aim * disc_y + wander * luck.uniform(-1, 1)
        images, discs = sample(pictures, x, y, "zeros").split([3, 1], dim=1)

        # Cover some discs with retina from nearer the middle: the answer is then "no disc".
        hide = luck.chance(0.1) * known * is_retina * (radius < 0.2)
        reach = torch.hypot(x - disc_x, y - disc_y) / radius
        beside = sample(pictures[:, :3], x - 4 * radius * (2 * (disc_x > 0) - 1), y, "zeros")
        images = torch.lerp(images, beside, hide * ((2.4 - reach) / 0.9).clamp(0, 1))
        discs = discs * (1 - hide)

        lit = (images.amax(dim=1, keepdim=True) * 25 - 0.5).clamp(0, 1)
        images = as_another_camera(with_flare_and_shadow(images, luck), luck)
        aperture = torch.hypot(across, down) < luck.uniform(0.95, 1.15) + 2 * luck.chance(0.65)
        aperture = aperture & (down.abs() < luck.uniform(0.65, 1) + luck.chance(0.7))
        return images * lit * aperture, discs * aperture, known[:, :, 0, 0], is_retina.flatten()
