"""The losses that the photograph networks learn from."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from dicom_worker.training.augment import sample, unit_grid

_MERIDIANS, _STEPS, _REACH = 36, 64, 0.95
_POLE_DEGREES = 50
_DIVIDING_CDR, _DIVIDING_RIM = 0.6, 0.16
"""As likely with glaucoma as without. The rim is the thinnest at a pole, in disc diameters."""
_STEEPNESS, _DIAGNOSIS_WEIGHT = 12, 0.06


def outline_loss(logits: Tensor, target: Tensor, known: Tensor) -> Tensor:
    """The FEDS-Net paper's Dice loss, plus cross-entropy.

    Dice alone says nothing about an image without a disc, and leaves the probabilities too
    confident to show doubt. `known` (batch, channels) is 0 where a channel has no label.
    """
    logits = logits.float()
    probability = logits.sigmoid()
    overlap = (probability * target).sum(dim=(2, 3))
    dice = 1 - 2 * overlap / ((probability.square() + target.square()).sum(dim=(2, 3)) + 1)
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    present = target.amax(dim=(2, 3)) > 0.5
    return ((dice * present + entropy.mean(dim=(2, 3))) * known).mean()


def cdr_loss(logits: Tensor, target: Tensor, known: Tensor) -> Tensor:
    """The error of the vertical CDR itself, which a few rows at the cup's poles decide."""
    heights = logits.float().amax(dim=3).sigmoid().sum(dim=2)
    disc, cup = target.amax(dim=3).sum(dim=2).unbind(dim=1)
    errors = (heights[:, 1] - cup).abs() / disc.clamp(min=1)
    return (errors * known[:, 1].floor() * (disc > target.shape[2] / 4)).mean()


def rim_loss(logits: Tensor, target: Tensor, known: Tensor, diagnoses: Tensor) -> Tensor:
    """On the rim's width round the clock, since a notch is too small an area for Dice to mind.

    Against an outline it is the error of the rim's shape. Against a diagnosis it asks for a thin
    rim at one pole in glaucoma, and for none otherwise, and the network must find out where.
    """
    disc = target[:, :1]
    angles = torch.arange(_MERIDIANS, device=disc.device) * (2 * math.pi / _MERIDIANS)
    maps = torch.cat([target, logits[:, 1:].float().sigmoid() * disc], dim=1)
    edge, labelled, drawn = _radii(maps, angles).unbind(dim=1)
    diameters = (edge + edge.roll(_MERIDIANS // 2, 1)).clamp(min=0.1)
    errors = (drawn - labelled) / diameters
    shape = (errors - errors.mean(dim=1, keepdim=True)).square().mean(dim=1).add(1e-6).sqrt()

    rims = (edge - drawn) / diameters
    rims = (rims.roll(1, 1) + rims + rims.roll(-1, 1)) / 3
    polar = rims[:, angles.cos().abs() > math.cos(math.radians(_POLE_DEGREES + 1))]
    thinnest = (polar * (-50 * polar).softmax(dim=1)).sum(dim=1)
    cdr = 1 - rims[:, 0] - rims[:, _MERIDIANS // 2]
    evidence = _STEEPNESS * (cdr - _DIVIDING_CDR + _DIVIDING_RIM - thinnest)
    surprise = functional.softplus(-diagnoses * evidence) * diagnoses.abs()
    losses = 2 * shape * known[:, 1].floor() + _DIAGNOSIS_WEIGHT * surprise
    return (losses * (diameters.mean(dim=1) > 0.5)).mean()


def _radii(maps: Tensor, angles: Tensor) -> Tensor:
    """How much of each map lies on each ray from the first one's centre; 0 is straight up."""
    x, y = unit_grid(maps.shape[2], maps.shape[3], maps.device)
    share = maps[:, :1] / (maps[:, :1].sum(dim=(2, 3), keepdim=True) + 1)
    centre_x, centre_y = ((share * each).sum(dim=(2, 3), keepdim=True) for each in (x, y))
    along = (torch.arange(_STEPS, device=maps.device) + 0.5) * (_REACH / _STEPS)
    across, up = along * angles.sin()[:, None], along * angles.cos()[:, None]
    return sample(maps, centre_x + across, centre_y - up, "zeros").mean(dim=3) * _REACH
