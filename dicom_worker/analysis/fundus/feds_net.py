"""FEDS-Net: the paper's topology and parameter count, with channel widths of our choosing."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dicom_worker.analysis.layers import conv, down, standardise, up
from dicom_worker.analysis.weights import Network


@dataclass(frozen=True, kw_only=True)
class CropSpec:
    input_size: int = 128
    crop_diameters: float = 1.6
    """The side of the crop, in disc diameters."""
    cup_offset: float = 0.0
    """Added to the cup's logits. Like the next, it is set on validation rows after training."""
    interval_scale: float = 1.0
    """Turns the network's doubt into a 90% interval."""


def disc_and_cup(class_logits: Tensor) -> Tensor:
    """From logits of background, rim and cup to logits of disc (rim or cup) and cup."""
    background, rim, cup = class_logits.float().unbind(dim=1)
    return torch.stack([rim.logaddexp(cup) - background, cup - rim.logaddexp(background)], dim=1)


class Segmenter(Network):
    """From crops around the disc to logits of disc and cup at each pixel."""

    spec_type = CropSpec
    spec: CropSpec


class FedsNet(Segmenter):
    """IA-1 to IA-5 are the paper's information aggregation points, all concatenations."""

    name = "feds-net"

    def __init__(self, spec: CropSpec) -> None:
        super().__init__(spec)
        self.first = conv(3, 8)
        self.excitations = nn.ModuleList(
            [conv(8, 8, 1), conv(8, 8), nn.Sequential(conv(8, 8), conv(8, 8))]
        )
        self.bottleneck = conv(32, 16, 1)
        self.half_main = nn.Sequential(down(16, 24), *(conv(24, 24) for _ in range(4)))
        self.half_shortcut = down(16, 16)
        self.quarter_main = nn.Sequential(conv(40, 32, 1), down(32, 64), conv(64, 64), conv(64, 64))
        self.rapid_to_encoder = down(16, 32, stride=4)
        self.rapid_to_decoder = down(16, 32, stride=4)
        # Dilation lets the four grouped convolutions see the whole disc from any point on it.
        self.depth_main = nn.Sequential(
            down(96, 384),
            conv(384, 384, groups=4),
            conv(384, 384, dilation=2, groups=3),
            conv(384, 384, dilation=4, groups=4),
            conv(384, 384, dilation=3, groups=6),
        )
        self.depth_shortcut = nn.Sequential(down(32, 96), conv(96, 96), conv(96, 128))
        self.rise = nn.Sequential(conv(512, 192, 1), up(192, 64), conv(64, 64))
        self.finish = nn.Sequential(
            up(96, 32), up(32, 8), conv(8, 8), nn.Conv2d(8, 3, 3, padding=1)
        )

    def forward(self, crops: Tensor) -> Tensor:
        first = self.first(standardise(crops))
        ia_1 = torch.cat([first, *(branch(first) for branch in self.excitations)], dim=1)
        initial = self.bottleneck(ia_1)
        ia_2 = torch.cat([self.half_main(initial), self.half_shortcut(initial)], dim=1)
        rapid = self.rapid_to_encoder(initial)
        ia_3 = torch.cat([self.quarter_main(ia_2), rapid], dim=1)
        ia_4 = torch.cat([self.depth_main(ia_3), self.depth_shortcut(rapid)], dim=1)
        ia_5 = torch.cat([self.rise(ia_4), self.rapid_to_decoder(initial)], dim=1)
        return disc_and_cup(self.finish(ia_5))
