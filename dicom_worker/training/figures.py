"""Summary figures with bootstrap intervals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from dicom_worker.analysis.arrays import Floats
from dicom_worker.analysis.flags import reaches
from dicom_worker.analysis.records import Flag, Result
from dicom_worker.measurements import VERTICAL_CDR
from dicom_worker.training.datasets import Row

_RESAMPLES = 1000
THRESHOLDS = tuple(n / 100 for n in range(30, 91, 5))
_WANTED_SENSITIVITY = 0.9


@dataclass(frozen=True, kw_only=True)
class Case:
    row: Row
    result: Result
    scores: Mapping[str, float]
    badness: float
    """Orders the overlay sheets."""
    flagging_cdr: float
    """NaN if the image was refused."""
    fold: int
    """The one that the weights left out."""
    picture: bytes


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    interval: tuple[float, float] | None = None

    def cells(self) -> tuple[str, str, str]:
        if self.interval is None:
            return self.name, f"{self.value:g}", ""
        digits = 0 if self.name.endswith("_um") else 2 if self.name.endswith("_px") else 3
        value, low, high = (f"{number:.{digits}f}" for number in (self.value, *self.interval))
        return self.name, value, f"{low} to {high}"

    def as_json(self) -> dict[str, object]:
        return {"value": self.value, "interval": self.interval}


def figures_of(cases: Sequence[Case]) -> Iterator[Figure]:
    yield Figure("images", len(cases))
    yield Figure("refused", sum(not case.result.is_measured for case in cases))
    for name in dict.fromkeys(name for case in cases for name in case.scores):
        scored = [case for case in cases if name in case.scores]
        values = np.array([case.scores[name] for case in scored])
        if name == "wrong_place":
            yield Figure(name, int(values.sum()))
        else:
            yield _bootstrap(name, scored, values, _mean)
    judged = [case for case in cases if case.row.glaucoma is not None]
    if len({case.row.glaucoma for case in judged}) == 2:
        table = np.array([(case.row.glaucoma, case.flagging_cdr) for case in judged])
        yield _bootstrap("auc", judged, table, _auc)
    flags = [c.result.flag is Flag.GLAUCOMA_SUSPECT if c.result.flag else None for c in judged]
    yield from _flag_figures("flag", judged, flags)
    if len(folds := sorted({case.fold for case in judged})) > 1:
        chosen = {
            n: best_threshold([(c.row.glaucoma, c.flagging_cdr) for c in judged if c.fold != n])
            for n in folds
        }
        yield from (Figure(f"threshold_for_fold_{n}", chosen[n]) for n in folds)
        flags = [is_flagged(case, chosen[case.fold]) for case in judged]
        yield from _flag_figures("in_fold_flag", judged, flags)


def is_flagged(case: Case, threshold: float) -> bool | None:
    return _reaches(case.flagging_cdr, threshold)


def _reaches(cdr: float, threshold: float) -> bool | None:
    return None if np.isnan(cdr) else reaches(VERTICAL_CDR, cdr, threshold)


def best_threshold(ratios: Sequence[tuple[bool | None, float]]) -> float:
    """From diagnoses and CDRs: the lowest of the most accurate that are sensitive enough."""

    def merit(threshold: float) -> tuple[float, int]:
        right = [ill for ill, cdr in ratios if _reaches(cdr, threshold) is ill]
        wanted = _WANTED_SENSITIVITY * sum(bool(ill) for ill, _ in ratios)
        return min(sum(map(bool, right)), wanted), len(right)

    return max(THRESHOLDS, key=merit)


def _flag_figures(
    prefix: str, cases: Sequence[Case], flags: Sequence[bool | None]
) -> Iterator[Figure]:
    """A refusal has no flag, and counts as a wrong answer."""
    right = np.array([flag is case.row.glaucoma for case, flag in zip(cases, flags, strict=True)])
    for name, truths in (
        ("sensitivity", {True}),
        ("specificity", {False}),
        ("accuracy", {True, False}),
    ):
        if group := [n for n, case in enumerate(cases) if case.row.glaucoma in truths]:
            yield _bootstrap(f"{prefix}_{name}", [cases[n] for n in group], right[group], _mean)


def _mean(values: Floats) -> float:
    return float(values.mean())


def _auc(table: Floats) -> float:
    """A pair with a refusal in it counts as a tie."""
    ill, answered = table[:, 0] == 1, ~np.isnan(table[:, 1])
    pairs = ill.sum() * (~ill).sum()
    positives, negatives = (ill & answered).sum(), (~ill & answered).sum()
    wins = rankdata(table[answered, 1])[ill[answered]].sum() - positives * (positives + 1) / 2
    return float((wins + (pairs - positives * negatives) / 2) / pairs) if pairs else np.nan


def _bootstrap(
    name: str, cases: Sequence[Case], values: Floats, statistic: Callable[[Floats], float]
) -> Figure:
    """Subjects are resampled whole, since two images of one person are not independent."""
    subjects, members = np.unique([case.row.subject for case in cases], return_inverse=True)
    draws = np.random.default_rng(0).multinomial(
        len(subjects), [1 / len(subjects)] * len(subjects), _RESAMPLES
    )
    estimates = [statistic(np.repeat(values, counts[members], axis=0)) for counts in draws]
    low, high = np.nanpercentile(estimates, (2.5, 97.5))
    return Figure(name, statistic(values), (float(low), float(high)))
