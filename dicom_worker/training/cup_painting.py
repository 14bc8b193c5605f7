"""Paints a disc's cup smaller, away, or into a notch: the discs that outlined sets lack.

A cup is split into the disc as it would look without one, and the pallor that the cup adds. The
pallor and the outline are then redrawn together, while the vessels stay where they are.
"""

import math

import cv2
import numpy as np
import torch
from torch import Tensor

from dicom_worker.analysis.arrays import Floats, Pixels
from dicom_worker.training.augment import Luck, sample

_PALLOR_RANGE = 2.0
"""The most that a stored pallor can multiply a colour by, as a logarithm."""
_SHRUNK, _NOTCHED = 0.3, 0.12
_LARGEST_SHRUNK = 0.62
"""A larger cup bends the vessels at its edge, and they would belie the paint."""
_NO_CUP = 0.08


def cup_layers(cut: Pixels, disc_diameter: float) -> Pixels:
    """From red, green, blue, disc and cup to six channels: the cup's pallor, and no cup."""

    def smooth(values: Pixels, diameters: float) -> Floats:
        return np.atleast_3d(cv2.GaussianBlur(values, (0, 0), diameters * disc_diameter))

    def inward(mask: Pixels) -> Pixels:
        return cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3) / disc_diameter

    colours = np.log(cut[..., :3].astype(np.float32) + 1)
    vessel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(0.11 * disc_diameter) | 1,) * 2)
    tissue = smooth(cv2.morphologyEx(colours, cv2.MORPH_CLOSE, vessel), 0.015)
    into_disc, beyond_cup = inward(cut[..., 3] > 127), inward(cut[..., 4] <= 127)
    rim = ((into_disc - 0.03) * 20).clip(0, 1) * ((beyond_cup * 10).clip(0, 1) ** 2 + 1e-3)
    level = smooth(tissue * rim[..., None], 0.2) / (smooth(rim, 0.2) + 1e-12)
    within = ((into_disc - 0.03) * 12).clip(0, 1)[..., None]
    pallor = (tissue - level).clip(0) * within
    # Vessels are darker than the rim already, and keep most of their own colour.
    on_vessel = ((tissue - colours)[..., 1:2] / (pallor[..., 1:2] + 0.15)).clip(0, 1)
    cupless = np.exp(colours - pallor * (1 - 0.7 * on_vessel)) - 1
    layers: Pixels = np.dstack([pallor * 255 / _PALLOR_RANGE, cupless]).clip(0, 255).round()
    return layers.astype(np.uint8)


def painted(
    pictures: Tensor, x: Tensor, y: Tensor, centre: Tensor, cdr: Tensor, luck: Luck
) -> Tensor:
    """Red, green, blue, disc and cup at `x` and `y`, some of them repainted.

    `pictures` hold those five channels and then `cup_layers`. A `cdr` of 0 is left alone.
    """
    plain, _, cupless = sample(pictures, x, y, "border").split([5, 3, 3], dim=1)
    across, down = x - centre[:, :1], y - centre[:, 1:]
    is_shrunk = luck.chance(_SHRUNK) * (cdr > 0) * (cdr < _LARGEST_SHRUNK)
    is_notched = luck.chance(_NOTCHED) * (cdr > 0.45) * (1 - is_shrunk)
    pole = luck.sign() * math.pi / 2 + luck.uniform(-0.7, 0.7)
    near_pole = (((torch.atan2(down, across) - pole).cos() - 1) / luck.uniform(0.04, 0.15)).exp()
    reach = (luck.uniform(0.85, 1.05) / cdr.clamp(min=0.1) - 1).clamp(min=0)
    scale = (1 - is_shrunk * luck.uniform(0, 0.97)) * (1 + is_notched * reach * near_pole)
    where = centre[:, :1] + across / scale, centre[:, 1:] + down / scale
    cup, pallor = sample(pictures[:, 4:8], *where, "zeros").split([1, 3], dim=1)
    disc = plain[:, 3:4]
    # A small cup is shallow too, and so less pale.
    depth = (scale * luck.uniform(1, 2)).clamp(max=1)
    colours = (cupless * (pallor * _PALLOR_RANGE * depth * disc).exp()).clamp(max=1)
    repainted = torch.cat([colours, disc, cup * disc * (scale * cdr > _NO_CUP)], dim=1)
    return torch.lerp(plain, repainted, is_shrunk + is_notched)
