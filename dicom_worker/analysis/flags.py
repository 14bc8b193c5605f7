"""Decides whether measurements make an eye a glaucoma suspect, and says why in words."""

from collections.abc import Mapping
from dataclasses import dataclass

from dicom_worker.analysis.records import Flag, Kind


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """docs/accuracy.md gives the sensitivity and specificity of each default."""

    fundus_cdr: float = 0.6
    oct_cdr: float = 0.6
    oct_plane_um: int = 0
    """0, the level of the RPE's ends, or 150, the OCT paper's plane."""
    asymmetry: float = 0.2


def flagging_ratio(kind: Kind, measurements: Mapping[str, float], plane_um: int) -> tuple[str, str]:
    """The measurement that decides the flag, and its name in words."""
    is_b_scan = "cdr" in measurements
    key, words = ("cdr", "CDR") if is_b_scan else ("vertical_cdr", "vertical CDR")
    if kind is Kind.FUNDUS:
        return key, words
    if plane_um:
        return key, f"{words} {plane_um} um above the RPE ends"
    return f"{key}_at_rpe_level", f"{words} at the level of the RPE ends"


def reaches(ratio: float, threshold: float) -> bool:
    """Judged as it is shown, so that no report says "0.65 is below 0.65"."""
    return round(ratio, 2) >= threshold


def decide(
    kind: Kind, measurements: Mapping[str, float], thresholds: Thresholds
) -> tuple[Flag, tuple[str, ...]]:
    key, words = flagging_ratio(kind, measurements, thresholds.oct_plane_um)
    threshold = thresholds.fundus_cdr if kind is Kind.FUNDUS else thresholds.oct_cdr
    value = measurements[key]
    if reaches(value, threshold):
        return Flag.GLAUCOMA_SUSPECT, (f"{words} {value:.2f} is at least {threshold:g}",)
    return Flag.NOT_FLAGGED, (f"{words} {value:.2f} is below {threshold:g}",)
