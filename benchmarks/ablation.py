"""What the structure tensor and the graph search each buy, on the labelled B-scans' test rows."""

import time

import numpy as np
import torch

from dicom_worker.analysis.analyzer import Analyzer
from dicom_worker.analysis.arrays import Floats, Points, rescale_points
from dicom_worker.analysis.oct import tracing
from dicom_worker.analysis.oct.evidence import classify
from dicom_worker.analysis.oct.grid import to_grid
from dicom_worker.analysis.oct.structure_tensor import candidates
from dicom_worker.analysis.records import Kind
from dicom_worker.cli.output import print_table
from dicom_worker.training.b_scans import LabelledBScan
from dicom_worker.training.datasets import Split, read_rows
from dicom_worker.training.scores import line_error
from tests.support.needs import labelled_images


def main() -> None:
    network = Analyzer(device="cpu").vgg
    figures: dict[tuple[str, str], list[tuple[float, ...]]] = {}
    for row in read_rows(labelled_images(), Kind.OCT, Split.TEST, network.provenance["fold"]):
        if "lines" not in row.cells:
            continue
        labelled = LabelledBScan.read(row)
        grid = to_grid(labelled.scan, network.spec)
        scale = np.divide(labelled.ilm.shape, grid.shape)[::-1]
        for variant in ("whole pipeline", "no structure tensor", "no graph search"):
            choose = torch.ones_like if variant == "no structure tensor" else candidates
            share = float(choose(network.as_batch(grid)).float().mean())
            started = time.perf_counter()
            (evidence,) = classify(network, [grid], choose)
            if variant == "no graph search":
                ilm, rpe = (
                    rescale_points(_likeliest(each), scale) for each in (evidence.ilm, evidence.rpe)
                )
            else:
                layers = tracing.trace(evidence, labelled.scan)
                ilm, rpe = layers.ilm, np.vstack(layers.rpe)
            seconds = time.perf_counter() - started
            errors = (
                line_error(name, line.clip(0, np.array(truth.shape[::-1]) - 1).tolist(), truth)
                for name, line, truth in (("ilm", ilm, labelled.ilm), ("rpe", rpe, labelled.rpe))
            )
            figures.setdefault((row.set_name, variant), []).append(
                (*errors, 100 * share, 1000 * seconds)
            )
    rows = [
        (*names, *(f"{value:.2f}" for value in np.mean(values, axis=0)))
        for names, values in figures.items()
    ]
    print_table(("Set", "", "ILM, px", "RPE, px", "Classified, %", "ms"), rows, "Ablation")


def _likeliest(probability: Floats) -> Points:
    """Each column's likeliest row, where the layer is seen at all."""
    points = np.column_stack([np.arange(probability.shape[1]), probability.argmax(axis=0)])
    return points[probability.max(axis=0) > 0.25].astype(float)
