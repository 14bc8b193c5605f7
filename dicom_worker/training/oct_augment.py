"""Random changes to B-scans: other eyes, and other devices. Lengths are in the grid's pixels."""

import torch
from torch import Tensor

from dicom_worker.training.augment import Luck, blur

# How often each change is made.
_FOLDED, _WIDER_MARGIN, _ATROPHY, _SHADOW, _HYALOID = 0.22, 0.2, 0.15, 0.35, 0.2
_STEEP, _TREMOR, _BLURRED, _SHARPENED, _SPECKLED = 0.2, 0.15, 0.4, 0.25, 0.6
_SHADOW_WIDTHS = (0.03, 0.03, 0.12)
"""At most, in halves of the scan: two vessels, and now and then a floater."""


def folded(x: Tensor, centre: Tensor, radius: Tensor, luck: Luck) -> Tensor:
    """Mirrors one side of the scan: about a point on the rim, for a cut off the disc's centre, or
    about a point beside the disc, for a scan that misses it."""
    crease = torch.lerp(radius * luck.uniform(0.15, 0.9), luck.uniform(-50, -2), luck.chance(0.5))
    mirrored = centre + luck.sign() * (crease - radius - (x - centre).abs())
    return torch.lerp(x, mirrored, luck.chance(_FOLDED))


def bend(across: Tensor, luck: Luck) -> Tensor:
    """How far each column moves in depth."""
    size = (1, across.shape[-1])
    tilt_and_bow = across * luck.uniform(-35, 35) + (across**2 - 0.3) * luck.uniform(-30, 35)
    myopia = luck.chance(_STEEP) * (across * luck.uniform(-60, 60) + 70 * across**2)
    drift = luck.field((1, 7), size) * luck.uniform(0, 5)
    tremor = luck.field((1, 60), size) * luck.chance(_TREMOR) * 0.7
    return tilt_and_bow + myopia + drift + tremor


def with_wider_margin(x: Tensor, radius: Tensor, luck: Luck) -> Tensor:
    """Stretches the tissue just inside one end of the RPE, as a myopic crescent does."""
    side, zone = luck.sign(), radius * luck.uniform(0.2, 0.6)
    stretched = zone * (1 + luck.chance(_WIDER_MARGIN) * luck.uniform(0.3, 3))
    into_zone = (side * x - radius + zone + 2).clamp(min=0).minimum(stretched)
    return x - side * into_zone * (1 - (zone + 1e-3) / (stretched + 1e-3))


def with_atrophy(
    images: Tensor, under_rpe: Tensor, into_disc: Tensor, x: Tensor, luck: Luck
) -> Tensor:
    """A patch where the RPE has faded and lets light through. It is no disc."""
    patch = (-(((x - luck.uniform(-0.8, 0.8)) / luck.uniform(0.08, 0.4)) ** 8)).exp()
    patch = patch * (-into_disc / 10 - 1).clamp(0, 1) * luck.chance(_ATROPHY)
    faded = (-(((under_rpe + 1) / 4) ** 4)).exp() * luck.uniform(0.4, 0.9)
    lit = (under_rpe - 4).sigmoid() * luck.uniform(0, 1.5)
    return images * (1 + patch * (lit - faded))


def as_another_device(images: Tensor, under_ilm: Tensor, x: Tensor, luck: Luck) -> Tensor:
    size = tuple(images.shape[2:])
    images = (images / images.amax(dim=(2, 3), keepdim=True).clamp(min=0.05)).clamp(min=0)
    for widest in _SHADOW_WIDTHS:
        shade = (-(((x - luck.uniform(-1, 1)) / luck.uniform(0.006, widest)) ** 4)).exp()
        below = (under_ilm - luck.uniform(-6, 12)).sigmoid()
        images = images * (1 - luck.chance(_SHADOW) * luck.uniform(0.3, 0.95) * shade * below)
    hyaloid = (
        -((under_ilm + luck.uniform(3, 25) + 5 * luck.field((1, 5), (1, size[1]))) ** 2)
    ).exp()
    hyaloid = hyaloid * (under_ilm < -2) * luck.field((1, 6), (1, size[1])).clamp(0, 1)
    images = images + luck.chance(_HYALOID) * luck.uniform(0.05, 0.35) * hyaloid
    images = images * (luck.field((3, 5), size) * luck.uniform(0, 0.3)).exp()
    soft = blur(images, luck.uniform(0.4, 1.2), reach=3)
    images = torch.lerp(
        images, soft, luck.chance(_BLURRED) - luck.chance(_SHARPENED) * luck.uniform(0, 1.5)
    )
    images = images.clamp(min=1e-4) ** luck.log_uniform(0.5, 1.6)
    speckle = torch.randn_like(images) * luck.uniform(0, 0.25) * luck.chance(_SPECKLED)
    grain = luck.field((size[0], size[1] // 2), size) * luck.uniform(0, 1) + torch.randn_like(
        images
    )
    images = images * (1 + speckle) + grain * luck.log_uniform(0.004, 0.08)
    return (images * luck.uniform(0.5, 1.4) + luck.uniform(-0.05, 0.25)).clamp(0, 1)
