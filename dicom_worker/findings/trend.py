"""How an eye has changed since the patient's earlier studies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dicom_worker.analysis.records import Kind, Result
from dicom_worker.measurements import CUP_AREA, DISC_AREA

CDR_NOISE = {Kind.FUNDUS: 0.05, Kind.OCT: 0.1}
"""For photographs, what 19 in 20 pairs of one eye stay within. For OCT there were no pairs."""
CUP_AREA_NOISE = 0.12
"""As a share of the disc's area: what 0.1 of CDR amounts to around a CDR of 0.6."""


@dataclass(frozen=True, kw_only=True)
class Earlier:
    """The same eye, on the same device, with the same scan pattern and model version."""

    date: str
    result: Result


def changes(now: Result, history: Sequence[Earlier]) -> Iterator[str]:
    """Against the latest study, and against the first, which shows a slow drift."""
    area_noise = CUP_AREA_NOISE * (now.value(DISC_AREA) or 0)
    for date, then in {each.date: each.result for each in (*history[-1:], *history[:1])}.items():
        parts = [
            f"{words} {before:.2f} to {after:.2f}{unit}, {_verdict(before, after, noise)}"
            for words, before, after, unit, noise in (
                ("CDR", then.cdr, now.cdr, "", CDR_NOISE[now.kind or Kind.OCT]),
                ("cup area", then.value(CUP_AREA), now.value(CUP_AREA), " mm2", area_noise),
            )
            if before is not None and after is not None
        ]
        if parts:
            yield f"Since {date}: {'; '.join(parts)}"


def _verdict(before: float, after: float, noise: float) -> str:
    change = round(round(after, 2) - round(before, 2), 2)
    if abs(change) <= noise:
        return "within measurement noise"
    return "an increase" if change > 0 else "a decrease"
