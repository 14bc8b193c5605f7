"""Sets FEDS-Net's two output constants on validation rows, through the worker's own pipeline."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from dicom_worker.analysis.arrays import Floats
from dicom_worker.analysis.fundus import interval
from dicom_worker.analysis.fundus.feds_net import FedsNet
from dicom_worker.analysis.fundus.locator import DiscLocator
from dicom_worker.analysis.fundus.pipeline import FundusPipeline
from dicom_worker.analysis.records import Photograph
from dicom_worker.errors import DicomWorkerError
from dicom_worker.training.datasets import Row, balanced_weights
from dicom_worker.training.photographs import read_photographs

COVERAGE, _OF_EACH_SET = 0.9, 0.85
_FEWEST_ROWS, _FEWEST_OF_A_SET = 20, 10
_AS_GOOD = 0.003
_OFFSETS = np.arange(-2, 2.01, 0.25)
_SCALES = np.arange(0.3, 5, 0.02)


def set_output_constants(feds_net: FedsNet, locator: DiscLocator, rows: list[Row]) -> None:
    """With too few validation rows the constants stay as they are."""
    rows = [row for row in rows if "mask" in row.cells or row.graded_cdr is not None]
    plain = copy.deepcopy(feds_net).for_inference(feds_net.device)
    plain.spec = replace(plain.spec, cup_offset=0)
    pipeline = FundusPipeline(locator, plain)
    found, references, weights, sets = [], [], [], []
    for row, photograph, weight in zip(
        rows, read_photographs(rows), balanced_weights(rows), strict=True
    ):
        with suppress(DicomWorkerError):
            found.append(pipeline.segment(Photograph(pixels=photograph.image)))
            references.append(photograph.cdr if photograph.has_cup_label else row.graded_cdr or 0)
            weights.append(weight)
            sets.append(row.set_name)
    if len(found) < _FEWEST_ROWS:
        return

    def errors(offset: float) -> Floats:
        cdrs = [each.with_cup_offset(offset).vertical_cdr() for each in found]
        return np.asarray(np.abs(np.array(cdrs) - references))

    # Clinicians grade cups smaller than these experts do, so of equals the smallest cup is best.
    means = np.array([np.average(errors(each), weights=weights) for each in _OFFSETS])
    offset = float(_OFFSETS[means <= means.min() + _AS_GOOD][0])
    drawn = [each.with_cup_offset(offset) for each in found]
    needs = [
        _scale_that_holds(each.vertical_cdr(), each.doubt(), reference)
        for each, reference in zip(drawn, references, strict=True)
    ]
    scale, when_left_out = scale_for_every_set(needs, sets)
    feds_net.spec = replace(feds_net.spec, cup_offset=offset, interval_scale=round(scale, 2))
    feds_net.provenance["within_interval_when_left_out"] = when_left_out


def _scale_that_holds(cdr: float, doubt: float, reference: float) -> float:
    for scale in _SCALES.tolist():
        below, above = interval.reach(cdr, scale * doubt)
        if cdr - below <= reference <= cdr + above:
            break
    return float(scale)


def scale_for_every_set(
    needs: Sequence[float], sets: Sequence[str]
) -> tuple[float, dict[str, float]]:
    """The scale that the hardest set needs. And for each set, the share of its rows that the scale
    chosen without it would have held, which is what a new camera can expect."""
    needed, names = np.array(needs), np.array(sets)
    large = sorted(name for name in set(sets) if sets.count(name) >= _FEWEST_OF_A_SET)

    def scale_without(left_out: str | None) -> float:
        shares = [(names != left_out, COVERAGE)]
        shares += ((names == name, _OF_EACH_SET) for name in large if name != left_out)
        return max(float(np.quantile(needed[rows], q, method="nearest")) for rows, q in shares)

    held = {
        name: round(float(np.mean(needed[names == name] <= scale_without(name))), 2)
        for name in (sorted(set(sets)) if len(set(sets)) > 1 else ())
    }
    return scale_without(None), held
