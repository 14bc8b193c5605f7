"""How an eye has changed since the patient's earlier studies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dicom_worker.analysis.records import headline_ratio

CDR_NOISE = 0.1
CUP_AREA_NOISE = 0.12
"""As a share of the disc's area: what 0.1 of CDR amounts to around a CDR of 0.6."""


@dataclass(frozen=True, kw_only=True)
class Earlier:
    """The same eye, on the same device, with the same scan pattern and model version."""

    date: str
    measurements: Mapping[str, float]


def changes(now: Mapping[str, float], history: Sequence[Earlier]) -> Iterator[str]:
    """Against the latest study, and against the first, which shows a slow drift."""
    for earlier in {each.date: each for each in (*history[-1:], *history[:1])}.values():
        measures = [(headline_ratio(now), "CDR", "", CDR_NOISE)]
        if "cup_area_mm2" in now.keys() & earlier.measurements.keys():
            measures.append(
                ("cup_area_mm2", "cup area", " mm2", CUP_AREA_NOISE * now["disc_area_mm2"])
            )
        parts = []
        for key, words, unit, noise in measures:
            before, after = round(earlier.measurements[key], 2), round(now[key], 2)
            verdict = "within measurement noise"
            if round(abs(after - before), 2) > noise:
                verdict = "an increase" if after > before else "a decrease"
            parts.append(f"{words} {before:.2f} to {after:.2f}{unit}, {verdict}")
        yield f"Since {earlier.date}: {'; '.join(parts)}"
