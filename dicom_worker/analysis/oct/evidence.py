"""Runs the structure tensor and VGG-16 over scans, in batches."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor

from dicom_worker.analysis.arrays import Floats, Pixels
from dicom_worker.analysis.oct import structure_tensor
from dicom_worker.analysis.oct.vgg import ILM, RPE, Vgg16

_BATCH = 32


@dataclass(frozen=True)
class Evidence:
    """What the network made of one scan, on its grid."""

    ilm: Floats
    rpe: Floats
    tissue: Floats
    opening: Floats
    """A logit for each column."""
    end_depth: Floats
    """Logits at half resolution."""


def classify(
    network: Vgg16,
    grids: list[Pixels],
    candidates: Callable[[Tensor], Tensor] = structure_tensor.candidates,
) -> list[Evidence]:
    evidence: list[Evidence] = []
    for _, alike in groupby(range(len(grids)), lambda n: (n // _BATCH, grids[n].shape)):
        scans = torch.cat([network.as_batch(grids[n]) for n in alike])
        chosen = candidates(scans).flatten().nonzero()[:, 0]
        with network.inferring():
            features = network(scans)
            logits = network.classify(features.hidden.flatten(0, 2).index_select(0, chosen))
            classes = scans.new_zeros((3, scans.numel()))
            classes[:, chosen] = logits.float().T.contiguous().softmax(dim=0)
        layers = classes.unflatten(1, features.tissue.shape)
        outputs = [layers[ILM], layers[RPE], features.tissue.sigmoid(), features.opening]
        outputs.append(features.end_depth)
        evidence += map(Evidence, *(each.float().cpu().numpy() for each in outputs))
    return evidence
