"""Picks the pixels that are worth classifying: those on or beside a coherent edge."""

import torch
from torch import Tensor
from torch.nn import functional

_KEPT_SHARE = 0.3


def candidates(scans: Tensor) -> Tensor:
    """For a batch, on its own device. Half resolution is enough, and quiets the speckle."""
    rows, columns = scans.shape[2:]
    small = functional.avg_pool2d(scans, 2, ceil_mode=True)[:, 0]
    dy, dx = torch.gradient(_smooth(small), dim=(1, 2))
    # The difference of the tensor's eigenvalues: speckle is strong too, but points nowhere.
    coherence = torch.hypot(_smooth(dx**2 - dy**2), 2 * _smooth(dx * dy))
    # Judged against its own column, so that a dim side or a shadow keeps its share.
    coherence /= _smooth(coherence.mean(dim=1, keepdim=True)) + 1e-6
    sample = coherence[:, ::2, ::2].flatten(1)
    bar = sample.kthvalue(round(sample.shape[1] * (1 - _KEPT_SHARE)), dim=1).values
    # The middle of a bright band has no gradient; it lies between two edges that have.
    near_strong = _smooth((coherence >= bar[:, None, None]).float()) > 0
    return near_strong.repeat_interleave(2, 1).repeat_interleave(2, 2)[:, :rows, :columns]


def _smooth(maps: Tensor) -> Tensor:
    """Weights of 1, 2, 1, both ways."""
    padded = functional.pad(maps, (1, 1, 1, 1), mode="replicate")
    across = padded[..., :-2] + 2 * padded[..., 1:-1] + padded[..., 2:]
    return (across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]) / 16
