"""VGG-16, run once over a B-scan instead of once for each candidate pixel's patch."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dicom_worker.analysis.layers import conv, standardise, stretch
from dicom_worker.analysis.weights import Network

ILM, RPE, OTHER = range(3)
STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
"""Filters and convolutions of each stage: the paper's Table 2."""
STRIDE = 16
HIDDEN = 32


@dataclass(frozen=True, kw_only=True)
class VggSpec:
    width: float = 0.25
    axial_um: float = 10.0
    lateral_um: float = 15.0

    def grid_shape(self, depth_um: float, width_um: float) -> tuple[int, int]:
        """The rows and columns that the network sees of a scan this deep and wide."""
        return round(depth_um / self.axial_um), round(width_um / self.lateral_um)


class ScanFeatures(NamedTuple):
    hidden: Tensor
    """The first fully connected layer's output at each pixel: batch, rows, columns, features."""
    tissue: Tensor
    """Logits of each pixel lying under the ILM."""
    opening: Tensor
    """Logits of each column lying between the two ends of the RPE."""
    end_depth: Tensor
    """At half resolution: logits, down each column, of the row of the RPE's nearer end."""


def three_channels(scans: Tensor) -> Tensor:
    """The scan; the scan with shadows evened out; and the share of an A-scan above each pixel."""
    scans = standardise(scans)
    deviation, mean = torch.std_mean(scans, dim=2, keepdim=True)
    evened = (scans - mean) / (deviation + 0.3)
    signal = evened.clamp(min=0).square()
    above = signal.cumsum(dim=2) / (signal.sum(dim=2, keepdim=True) + 1)
    channels = torch.cat([scans, evened, 2 * above - 1], dim=1)
    return channels.contiguous(memory_format=torch.channels_last)


class Vgg16(Network):
    name = "oct-vgg16"
    spec_type = VggSpec
    spec: VggSpec

    def __init__(self, spec: VggSpec) -> None:
        super().__init__(spec)
        self.stages = nn.ModuleList()
        # The first fully connected layer is linear, so each stage's share of it is applied at
        # that stage's own resolution, and the shares are summed on the way back up.
        self.first_layer = nn.ModuleList()
        inputs = 3
        for filters, count in STAGES:
            outputs = round(filters * spec.width)
            units = (conv(outputs if n else inputs, outputs, bias=True) for n in range(count))
            self.stages.append(nn.Sequential(*units))
            self.first_layer.append(nn.Conv2d(outputs, HIDDEN, 1))
            inputs = outputs
        self.classify = nn.Sequential(
            nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 3)
        )
        self.tissue = nn.Sequential(nn.ReLU(), nn.Conv2d(HIDDEN, 1, 1))
        self.column_features = conv(HIDDEN, HIDDEN, 1)
        self.column_context = nn.ModuleList(
            nn.Conv1d(HIDDEN, HIDDEN, 3, padding=reach, dilation=reach)
            for reach in (1, 2, 4, 8, 16, 32, 1)
        )
        self.opening = nn.Conv1d(HIDDEN, 1, 1)
        self.end_depth = nn.Conv2d(HIDDEN, 1, 3, padding=1)

    def forward(self, scans: Tensor) -> ScanFeatures:
        rows, columns = scans.shape[2:]
        padding = (0, -columns % STRIDE, 0, -rows % STRIDE)
        features = three_channels(functional.pad(scans, padding, mode="reflect"))
        shares: list[Tensor] = []
        for stage, layer in zip(self.stages, self.first_layer, strict=True):
            features = stage(functional.max_pool2d(features, 2) if shares else features)
            shares.append(layer(features))
        finest, *coarser = shares
        half = coarser.pop()
        for share in reversed(coarser):
            half = share + stretch(half, share.shape[2:])
        size = finest.shape[2:]
        landmarks = self.column_features(half)
        # With the channels last in the shape, as in memory, this is many times faster.
        by_column = landmarks.permute(0, 2, 3, 1).amax(dim=1).mT
        for layer in self.column_context:
            by_column = by_column + layer(by_column).relu()
        opening = stretch(self.opening(by_column)[:, :, None], (1, size[1]))
        return ScanFeatures(
            hidden=(finest + stretch(half, size)).permute(0, 2, 3, 1)[:, :rows, :columns],
            tissue=stretch(self.tissue(half), size)[:, 0, :rows, :columns],
            opening=opening[:, 0, 0, :columns],
            end_depth=self.end_depth(landmarks)[:, 0, : rows // 2, : columns // 2],
        )
