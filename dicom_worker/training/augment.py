"""Random changes to a whole batch at once, on the device that trains."""

import math

import torch
from torch import Tensor
from torch.nn import functional


class Luck:
    """Random numbers, one for each image of a batch, shaped to broadcast over it."""

    def __init__(self, count: int, device: torch.device) -> None:
        self.count, self.device = count, device

    def uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(self.count, channels, 1, 1, device=self.device).uniform_(low, high)

    def log_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return self.uniform(math.log(low), math.log(high), channels).exp()

    def chance(self, probability: float) -> Tensor:
        return (self.uniform(0, 1) < probability).float()

    def sign(self, negative: float = 0.5) -> Tensor:
        return 1 - 2 * self.chance(negative)

    def field(self, cells: tuple[int, int], size: tuple[int, ...], channels: int = 1) -> Tensor:
        """Smooth noise with a deviation near 1."""
        coarse = torch.randn(self.count, channels, *cells, device=self.device)
        return functional.interpolate(coarse, size=size, mode="bicubic", align_corners=True)


def unit_grid(rows: int, columns: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The x and y of pixel centres, where the image spans -1 to 1."""
    x, y = ((torch.arange(n, device=device) * 2 + 1) / n - 1 for n in (columns, rows))
    return x.view(1, 1, 1, -1), y.view(1, 1, -1, 1)


def rotate(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    return x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()


def sample(maps: Tensor, x: Tensor, y: Tensor, padding: str, mode: str = "bilinear") -> Tensor:
    grid = torch.stack(torch.broadcast_tensors(x[:, 0], y[:, 0]), dim=-1)
    return functional.grid_sample(maps, grid, mode, padding, align_corners=False)


def blur(images: Tensor, sigma: Tensor, reach: int = 5) -> Tensor:
    """A Gaussian of each image's own width."""
    rows, columns = images.shape[2:]
    offsets = torch.arange(-reach, reach + 1, device=images.device).view(1, -1, 1, 1)
    taps = (-0.5 * (offsets / sigma) ** 2).softmax(dim=1).split(1, dim=1)
    padded = functional.pad(images, (reach,) * 4, mode="replicate")
    across = torch.zeros_like(padded[..., :columns])
    for n, tap in enumerate(taps):
        across.addcmul_(tap, padded[..., n : n + columns])
    blurred = torch.zeros_like(images)
    for n, tap in enumerate(taps):
        blurred.addcmul_(tap, across[:, :, n : n + rows])
    return blurred


def as_another_camera(images: Tensor, luck: Luck) -> Tensor:
    """Other optics, flash, sensor and processing; the anatomy stays where it is."""
    size = tuple(images.shape[2:])
    strength = luck.uniform(0.1, 1.3).clamp(max=1)
    images = images / (images.amax(dim=(1, 2, 3), keepdim=True) + 1e-3)
    gamma = luck.log_uniform(0.55, 1.8) * luck.log_uniform(0.75, 1.33, 3)
    images = images.clamp(min=1e-4) ** (gamma**strength)
    for shift in (1, 2):
        images = torch.lerp(images, images.roll(shift, 1), strength * luck.uniform(-0.1, 0.25, 3))
    ripple = torch.sin(images * luck.uniform(3, 9, 3) + luck.uniform(0, 6.3, 3))
    images = (images + 0.05 * strength * luck.chance(0.5) * ripple).clamp(min=0)
    light = luck.field((3, 3), size) * luck.uniform(0, 0.3) + luck.field((4, 4), size, 3) * 0.04
    images = images * (strength * light).exp() * luck.log_uniform(0.6, 1.6, 3) ** strength
    haze = luck.uniform(0.4, 1, 3) * (1 + 0.25 * luck.field((3, 3), size))
    images = torch.lerp(images, haze, luck.chance(0.35) * strength * luck.uniform(0, 0.6))
    soft = blur(images, luck.log_uniform(0.5, 2.6))
    images = torch.lerp(images, soft, luck.chance(0.4) - luck.chance(0.25) * luck.uniform(0, 1.5))
    exposure = 0.9 + strength * luck.uniform(-0.7, 0.55)
    images = images * exposure / (soft.amax(dim=(1, 2, 3), keepdim=True) + 1e-3)
    blotches = luck.field((size[0] // 3, size[1] // 3), size, 3) * luck.uniform(0, 1)
    noise = (torch.randn_like(images) + blotches) * luck.log_uniform(0.01, 0.16) * strength
    noise = noise * images[:, 1:2].std(dim=(2, 3), keepdim=True).clamp(max=0.12)
    return ((images + noise).clamp(0, 1) * 255).round() / 255


def spot(images: Tensor, luck: Luck, smallest: float, largest: float, within: float = 1) -> Tensor:
    """From 1 at its middle to 0. Its radius and place are in halves of the image's side."""
    x, y = unit_grid(images.shape[2], images.shape[3], luck.device)
    reach = torch.hypot(x - luck.uniform(-within, within), y - luck.uniform(-within, within))
    return (-((reach / luck.log_uniform(smallest, largest)) ** luck.uniform(2, 6))).exp()


def with_flare_and_shadow(images: Tensor, luck: Luck) -> Tensor:
    peak = images.amax(dim=(1, 2, 3), keepdim=True)
    shadow = luck.chance(0.3) * luck.uniform(0.3, 0.85) * spot(images, luck, 0.3, 0.9)
    flare = luck.chance(0.35) * luck.uniform(0.2, 0.8) * spot(images, luck, 0.04, 0.5)
    return images * (1 - shadow) + flare * peak * luck.uniform(0.6, 1, 3)
