"""A large pretrained segmenter that outlines the photographs no expert outlined.

It is used in training only: FEDS-Net learns from its outlines, and FEDS-Net alone is shipped.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from dicom_worker.analysis.fundus.feds_net import CropSpec, Segmenter, disc_and_cup
from dicom_worker.analysis.layers import conv, down, standardise, stretch
from dicom_worker.errors import DicomWorkerError

_PATCH, _PATCHES = 14, 16
_BLOCKS = 9
"""Of 12. The last ones say what a picture is of, more than where its parts lie."""
_BACKBONE_RATE = 6e-5


class Committee(Segmenter):
    """The mean of networks that err in different ways, on the first one's size of crop."""

    def __init__(self, *members: Segmenter) -> None:
        super().__init__(replace(members[0].spec, cup_offset=0))
        self.members = nn.ModuleList(members)

    def forward(self, crops: Tensor) -> Tensor:
        votes = []
        for member in self.members:
            assert isinstance(member, Segmenter)
            size = member.spec.input_size
            shrunk = functional.interpolate(crops, size, mode="bilinear", antialias=True)
            votes.append(stretch(member(shrunk), crops.shape[2:]))
        return torch.stack(votes).mean(dim=0)


class Teacher(Segmenter):
    """DINOv2 for what things are, and a few convolutions for exactly where their edges lie."""

    name = "teacher"

    def __init__(self, backbone: str) -> None:
        super().__init__(CropSpec(input_size=_PATCH * _PATCHES))
        try:
            from transformers import Dinov2Model
        except ImportError as error:
            raise DicomWorkerError(
                "--teacher needs the 'teacher' extra: pip install '.[teacher]'"
            ) from error
        self.backbone = Dinov2Model.from_pretrained(backbone, num_hidden_layers=_BLOCKS).float()
        self.gather = conv(3 * self.backbone.config.hidden_size, 96, 1)
        self.half_stem = nn.Sequential(down(3, 24), conv(24, 24))
        self.quarter_stem = nn.Sequential(down(24, 48), conv(48, 48))
        self.quarter_merge = nn.Sequential(conv(96 + 48, 64), conv(64, 32))
        self.half_merge = nn.Sequential(conv(32 + 24, 16), nn.Conv2d(16, 3, 3, padding=1))

    def parameter_groups(self) -> list[dict[str, object]]:
        head = [p for name, p in self.named_parameters() if not name.startswith("backbone.")]
        return [{"params": head}, {"params": self.backbone.parameters(), "lr": _BACKBONE_RATE}]

    def forward(self, crops: Tensor) -> Tensor:
        crops = standardise(crops)
        states = self.backbone(crops, output_hidden_states=True).hidden_states
        step = len(states) // 3
        tokens = torch.cat([self.backbone.layernorm(s[:, 1:]) for s in states[step::step]], dim=2)
        features = self.gather(tokens.unflatten(1, (_PATCHES, _PATCHES)).permute(0, 3, 1, 2))
        half = self.half_stem(crops)
        for merge, finer in (
            (self.quarter_merge, self.quarter_stem(half)),
            (self.half_merge, half),
        ):
            features = merge(torch.cat([stretch(features, finer.shape[2:]), finer], dim=1))
        return disc_and_cup(stretch(features, crops.shape[2:]))
