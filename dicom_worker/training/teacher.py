"""A large pretrained segmenter that outlines the photographs no expert outlined.

It is used in training only: FEDS-Net learns from its outlines, and FEDS-Net alone is shipped.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dicom_worker.analysis.fundus.feds_net import CropSpec, disc_and_cup
from dicom_worker.analysis.layers import conv, down, standardise, stretch
from dicom_worker.analysis.weights import Network
from dicom_worker.errors import DicomWorkerError
from dicom_worker.training.augment import sample, unit_grid
from dicom_worker.training.crops import Crops

_PATCH, _PATCHES = 14, 20
_BACKBONE_RATE = 4e-5


class Teacher(Network):
    """DINOv2 for what things are, and a few convolutions for exactly where their edges lie."""

    name = "teacher"

    def __init__(self, spec: CropSpec, backbone: str) -> None:
        super().__init__(spec)
        try:
            from transformers import Dinov2Model
        except ImportError as error:
            raise DicomWorkerError(
                "--teacher needs the 'teacher' extra: pip install '.[teacher]'"
            ) from error
        self.backbone = Dinov2Model.from_pretrained(backbone, drop_path_rate=0.1).float()
        self.gather = conv(4 * self.backbone.config.hidden_size, 192, 1)
        self.half_stem = nn.Sequential(down(3, 24), conv(24, 24))
        self.quarter_stem = nn.Sequential(down(24, 48), conv(48, 48))
        self.quarter_merge = nn.Sequential(conv(192 + 48, 96), conv(96, 48))
        self.half_merge = nn.Sequential(conv(48 + 24, 32), nn.Conv2d(32, 3, 3, padding=1))

    def parameter_groups(self) -> list[dict[str, object]]:
        head = [p for name, p in self.named_parameters() if not name.startswith("backbone.")]
        return [{"params": head}, {"params": self.backbone.parameters(), "lr": _BACKBONE_RATE}]

    def forward(self, crops: Tensor) -> Tensor:
        crops = standardise(crops)
        states = self.backbone(
            stretch(crops, (_PATCH * _PATCHES,) * 2), output_hidden_states=True
        ).hidden_states
        step = len(states) // 4
        tokens = torch.cat([self.backbone.layernorm(s[:, 1:]) for s in states[step::step]], dim=2)
        features = self.gather(tokens.unflatten(1, (_PATCHES, _PATCHES)).permute(0, 3, 1, 2))
        half = self.half_stem(crops)
        for merge, finer in (
            (self.quarter_merge, self.quarter_stem(half)),
            (self.half_merge, half),
        ):
            features = merge(torch.cat([stretch(features, finer.shape[2:]), finer], dim=1))
        return disc_and_cup(stretch(features, crops.shape[2:]))


@torch.no_grad()
def fill_in_outlines(crops: Crops, teacher: Network) -> None:
    """Give each crop the disc and cup that it lacks. Experts' outlines stay as they are."""
    size = crops.spec.input_size
    margin = (crops.pictures.shape[2] - size) // 2
    middle = slice(margin, margin + size)
    mirrors: tuple[list[int], ...] = ([], [2], [3], [2, 3])
    for n in (crops.known.amin(dim=1) == 0).nonzero().flatten().tolist():
        crop = crops.pictures[n : n + 1, :3, middle, middle] / 255
        views = teacher(torch.cat([crop.flip(axes) for axes in mirrors])).sigmoid().split(1)
        outlines = torch.cat([v.flip(axes) for v, axes in zip(views, mirrors, strict=True)]).mean(0)
        disc, cup = functional.pad(outlines, (margin,) * 4)
        if crops.known[n, 0]:
            disc = crops.pictures[n, 3] / 255
        if (disc > 0.5).float().mean() < 0.05 or cup.max() < 0.5:
            continue  # the teacher sees no disc or no cup here either
        if not crops.graded_cdrs[n].isnan():
            cup = _towards_grade(cup, disc, crops.graded_cdrs[n])
        crops.pictures[n, 3:] = (torch.stack([disc, cup.minimum(disc)]) * 255).round().byte()
        crops.known[n] = 1
        crops.weights[n] = crops.full_weights[n] / 2


def _towards_grade(cup: Tensor, disc: Tensor, graded_cdr: Tensor) -> Tensor:
    """Scale the cup about its centre to halfway between the teacher's ratio and the grader's."""
    cup_height, disc_height = ((part > 0.5).any(dim=1).sum() for part in (cup, disc))
    scale = (1 + graded_cdr * disc_height / cup_height) / 2
    x, y = unit_grid(cup.shape[0], cup.shape[1], cup.device)
    centre_x, centre_y = ((axis * cup).sum() / cup.sum() for axis in (x, y))
    x, y = centre_x + (x - centre_x) / scale, centre_y + (y - centre_y) / scale
    return sample(cup[None, None], x, y, "zeros")[0, 0]
