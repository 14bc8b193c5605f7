"""Trains the networks for photographs: a teacher if asked for, then each that is shipped."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from dicom_worker.analysis.fundus.feds_net import FedsNet, Segmenter
from dicom_worker.analysis.fundus.locator import DiscLocator
from dicom_worker.analysis.fundus.pipeline import FundusPipeline
from dicom_worker.analysis.fundus.side import SideNet
from dicom_worker.analysis.model_files import shipped_models
from dicom_worker.analysis.records import Kind
from dicom_worker.errors import DicomWorkerError
from dicom_worker.training.crops import Crops
from dicom_worker.training.datasets import Row, Split
from dicom_worker.training.locator import train_locator
from dicom_worker.training.loop import Run, fit, starting_network
from dicom_worker.training.losses import cdr_loss, outline_loss
from dicom_worker.training.model_labels import with_model_labels
from dicom_worker.training.output_constants import set_output_constants
from dicom_worker.training.side import train_side
from dicom_worker.training.teacher import Committee, Teacher

_ITSELF = "self"
_TEACHER_SHARE = 0.25
"""A pretrained network needs fewer steps, and with more it learns the graders by heart."""


def train_fundus(run: Run, teacher: str | None = None) -> None:
    rows = run.rows(Kind.FUNDUS, Split.TRAIN)
    if not any("mask" in row.cells for row in rows):
        raise DicomWorkerError(f"{run.data} has no photograph with split 'train' and a 'mask'")
    if teacher:
        rows = _taught(run, rows, teacher)
    if run.trains(DiscLocator):
        locator = train_locator(run, rows)
        locator.save(run.out)
    else:
        locator = DiscLocator.load(run.start_from or shipped_models())
    if run.trains(SideNet) and (sided := [row for row in rows if row.eye]):
        train_side(run, sided, locator.place(run.device).eval())
    if run.trains(FedsNet):
        _train_feds_net(run, rows, locator, teacher)


def _train_feds_net(run: Run, rows: list[Row], locator: DiscLocator, teacher: str | None) -> None:
    feds_net = starting_network(FedsNet, run)
    feds_net.provenance |= {"teacher": teacher} if teacher else {}
    fit_segmenter(feds_net, run, rows)
    set_output_constants(feds_net, locator, run.rows(Kind.FUNDUS, Split.VALIDATION))
    feds_net.save(run.out)


def _taught(run: Run, rows: list[Row], backbone: str) -> list[Row]:
    if backbone == _ITSELF and not run.start_from:
        raise DicomWorkerError(f"--teacher {_ITSELF} needs --fine-tune, for weights to learn from")
    steps = max(round(run.steps * _TEACHER_SHARE), 1)
    lesson = replace(
        run, out=run.out / "teacher", steps=steps, start_from=None, learning_rate=None, blend=1
    )
    members: list[Segmenter] = []
    if backbone != _ITSELF:
        torch.manual_seed(run.seed)
        teacher = Teacher(backbone)
        fit_segmenter(teacher, lesson, rows, teacher.parameter_groups())
        members.append(teacher)
    if run.start_from:
        locator = DiscLocator.load(run.start_from)
        members.append(FedsNet.load(run.start_from))
    else:
        locator = train_locator(lesson, rows)
    committee = Committee(*members).for_inference(run.device)
    pipeline = FundusPipeline(locator.for_inference(run.device), committee)
    return with_model_labels(rows, pipeline, lesson.out / "model-labels")


def fit_segmenter(
    network: Segmenter,
    run: Run,
    rows: list[Row],
    parameter_groups: list[dict[str, Any]] | None = None,
) -> None:
    crops = Crops(rows, network.spec, run)

    def batch_loss() -> Tensor:
        with torch.autocast(run.device.type, enabled=False):
            images, outlines, known = crops.draw(run.batch_size)
        logits = network(images)
        return outline_loss(logits, outlines, known) + cdr_loss(logits, outlines, known)

    fit(network, batch_loss, run, rows, parameter_groups)
