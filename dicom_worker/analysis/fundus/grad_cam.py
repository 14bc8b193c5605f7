"""Grad-CAM: which parts of the crop FEDS-Net's decoder leaned on for the disc and for the cup."""

import torch
from torch import Tensor

from dicom_worker.analysis.arrays import Floats, Pixels
from dicom_worker.analysis.fundus.feds_net import FedsNet
from dicom_worker.analysis.layers import stretch


def grad_cam(feds_net: FedsNet, crop: Pixels) -> dict[str, Floats]:
    """A map from 0 to 1, of the crop's size, for each of `disc` and `cup`."""
    captured: list[Tensor] = []
    with feds_net.rise.register_forward_hook(lambda _, __, output: captured.append(output)):
        logits = feds_net(feds_net.as_batch(crop).requires_grad_())[0]
    (features,) = captured
    maps = {}
    for name, structure in zip(("disc", "cup"), logits, strict=True):
        (gradient,) = torch.autograd.grad(
            structure[structure > 0].sum(), features, retain_graph=True
        )
        heat = (gradient.mean(dim=(2, 3), keepdim=True) * features).sum(dim=1, keepdim=True).relu()
        maps[name] = (
            stretch(heat / (heat.max() + 1e-9), crop.shape[:2])[0, 0].detach().cpu().numpy()
        )
    return maps
