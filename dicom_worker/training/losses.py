"""The losses that the photograph networks learn from."""

from torch import Tensor
from torch.nn import functional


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
    return (errors * known[:, 1] * (disc > target.shape[2] / 4)).mean()
