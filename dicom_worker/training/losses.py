"""The loss that both photograph networks learn from."""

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
