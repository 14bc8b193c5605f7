"""Building blocks that the networks share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval


class Unit(nn.Sequential):
    """Convolution, batch norm, ReLU."""

    def __init__(self, convolution: nn.Conv2d | nn.ConvTranspose2d) -> None:
        super().__init__(
            convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)
        )

    def fold_batch_norm(self) -> None:
        convolution, norm, _ = self
        assert isinstance(convolution, nn.Conv2d | nn.ConvTranspose2d)
        assert isinstance(norm, nn.BatchNorm2d)
        self[0] = fuse_conv_bn_eval(convolution, norm, transpose=convolution.transposed)
        self[1] = nn.Identity()


def conv(
    inputs: int,
    outputs: int,
    kernel: int = 3,
    *,
    dilation: int = 1,
    groups: int = 1,
    bias: bool = False,
) -> Unit:
    padding = dilation * (kernel // 2)
    return Unit(nn.Conv2d(inputs, outputs, kernel, 1, padding, dilation, groups, bias))


def down(inputs: int, outputs: int, stride: int = 2) -> Unit:
    """An even kernel keeps the output centred, so mirroring an image mirrors its features."""
    return Unit(nn.Conv2d(inputs, outputs, stride + 2, stride, 1, bias=False))


def up(inputs: int, outputs: int) -> Unit:
    return Unit(nn.ConvTranspose2d(inputs, outputs, 4, 2, 1, bias=False))


def stretch(features: Tensor, size: Sequence[int]) -> Tensor:
    with torch.autocast(features.device.type, enabled=False):  # it would force float32
        return functional.interpolate(features, size=tuple(size), mode="bilinear")


def standardise(images: Tensor) -> Tensor:
    """Each channel of each image to mean 0 and deviation 1: exposure and white balance go."""
    deviation, mean = torch.std_mean(images, dim=(2, 3), keepdim=True)
    return ((images - mean) / (deviation + 0.01)).contiguous(memory_format=torch.channels_last)
