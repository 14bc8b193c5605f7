"""Trains the networks for photographs: the locator, a teacher if asked for, then FEDS-Net."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from dicom_worker.analysis.fundus.feds_net import FedsNet
from dicom_worker.analysis.fundus.locator import DiscLocator
from dicom_worker.analysis.records import Kind
from dicom_worker.analysis.weights import Network
from dicom_worker.errors import DicomWorkerError
from dicom_worker.training.calibration import calibrate
from dicom_worker.training.crops import Crops
from dicom_worker.training.datasets import Row, Split, read_rows
from dicom_worker.training.locator import train_locator
from dicom_worker.training.loop import Run, fit, starting_network
from dicom_worker.training.losses import outline_loss
from dicom_worker.training.teacher import Teacher, fill_in_outlines

_TEACHER_SHARE = 0.25
"""A pretrained network needs fewer steps, and with more it learns the graders by heart."""


def train_fundus(run: Run, teacher: str | None = None) -> None:
    rows = read_rows(run.data, Kind.FUNDUS, Split.TRAIN)
    if not any("mask" in row.cells for row in rows):
        raise DicomWorkerError(f"{run.data} has no photograph with split 'train' and a 'mask'")
    locator = train_locator(run, rows)
    locator.save(run.out)
    feds_net = train_feds_net(run, rows, locator, teacher)
    calibrate(feds_net, locator, read_rows(run.data, Kind.FUNDUS, Split.VALIDATION))
    feds_net.save(run.out)


def train_feds_net(run: Run, rows: list[Row], locator: DiscLocator, teacher: str | None) -> FedsNet:
    feds_net = starting_network(FedsNet, run)
    crops = Crops(rows, locator, feds_net.spec, run)
    if teacher:
        network = Teacher(feds_net.spec, teacher)
        lesson = replace(
            run, steps=max(round(run.steps * _TEACHER_SHARE), 1), minutes=run.minutes / 2
        )
        _fit_segmenter(network, crops, lesson, rows, network.parameter_groups())
        fill_in_outlines(crops, network)
        feds_net.provenance["teacher"] = teacher
    _fit_segmenter(feds_net, crops, run, rows)
    return feds_net


def _fit_segmenter(
    network: Network,
    crops: Crops,
    run: Run,
    rows: list[Row],
    parameter_groups: list[dict[str, Any]] | None = None,
) -> None:
    def batch_loss() -> Tensor:
        with torch.autocast(run.device.type, enabled=False):
            images, outlines, known = crops.draw(run.batch_size)
        return outline_loss(network(images), outlines, known)

    fit(network, batch_loss, run, rows, parameter_groups)
