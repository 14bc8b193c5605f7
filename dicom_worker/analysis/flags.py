"""The rules that make an eye a glaucoma suspect. Each says why, in words."""

from dataclasses import dataclass, replace

from dicom_worker import measurements as m
from dicom_worker.analysis.records import Flag, Result
from dicom_worker.measurements import Measurement, ScanType

_SECOND_PHOTOGRAPH = 0.03
"""A second photograph of an eye moves its CDR further in one given direction one time in twenty."""
_BORDERLINE = " (borderline: a second image could well fall on the other side)"


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """docs/accuracy.md gives the sensitivity and specificity of each default."""

    fundus_cdr: float = 0.6
    oct_cdr: float = 0.6
    oct_plane_um: int = 0
    """0, the level of the RPE's ends, or 150, the OCT paper's plane."""
    asymmetry: float = 0.2


def reaches(measurement: Measurement, value: float, limit: float) -> bool:
    """Judged as it is shown, so that no report says "0.65 is below 0.65"."""
    return round(value, measurement.decimals) >= limit


@dataclass(frozen=True)
class Rule:
    scan_type: ScanType
    measurement: Measurement
    words: str
    limit: float
    borderline_within: float | None = None
    """Where it is known how far a second scan of the eye could well move the value."""

    def is_met(self, value: float) -> bool:
        return reaches(self.measurement, value, self.limit)

    def reason(self, value: float) -> str:
        relation = "at least" if self.is_met(value) else "below"
        reason = f"{self.words} {self.measurement.shown(value)} is {relation} {self.limit:g}"
        return reason + (_BORDERLINE if self.is_borderline(value) else "")

    def is_borderline(self, value: float) -> bool:
        nearby = (value + way * (self.borderline_within or 0) for way in (-1, 1))
        return len({self.is_met(each) for each in nearby}) > 1


def rules(thresholds: Thresholds) -> list[Rule]:
    if thresholds.oct_plane_um:
        b_scan, volume = m.B_SCAN_CDR, m.VERTICAL_CDR
        plane = f"{thresholds.oct_plane_um} um above the RPE ends"
    else:
        b_scan, volume = m.B_SCAN_CDR_AT_RPE, m.VERTICAL_CDR_AT_RPE
        plane = "at the level of the RPE ends"
    return [
        Rule(
            ScanType.PHOTOGRAPH,
            m.VERTICAL_CDR,
            "vertical CDR",
            thresholds.fundus_cdr,
            _SECOND_PHOTOGRAPH,
        ),
        Rule(ScanType.B_SCAN, b_scan, f"CDR {plane}", thresholds.oct_cdr),
        Rule(ScanType.VOLUME, volume, f"vertical CDR {plane}", thresholds.oct_cdr),
    ]


def rules_for(result: Result, thresholds: Thresholds) -> list[tuple[Rule, float]]:
    """Those that apply, each with the value that it judges."""
    return [
        (rule, value)
        for rule in rules(thresholds)
        if rule.scan_type is result.scan_type
        and (value := result.value(rule.measurement)) is not None
    ]


def flagged(result: Result, thresholds: Thresholds) -> Result:
    """Any one rule flags it. If none applies it has no flag, which must not reassure."""
    judged = rules_for(result, thresholds)
    met = [(rule, value) for rule, value in judged if rule.is_met(value)]
    known = [rule.is_borderline(value) for rule, value in judged if rule.borderline_within]
    return replace(
        result,
        measurements={**result.measurements, **({m.BORDERLINE.name: any(known)} if known else {})},
        flag=Flag.GLAUCOMA_SUSPECT if met else Flag.NOT_FLAGGED if judged else None,
        flag_reasons=tuple(rule.reason(value) for rule, value in met or judged),
    )
