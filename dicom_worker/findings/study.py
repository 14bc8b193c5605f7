"""From the results of a study's scans to what its report says."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from dicom_worker.analysis.flags import Thresholds
from dicom_worker.analysis.records import Examined, Flag, Kind, Laterality, Result, Source, Status
from dicom_worker.findings.trend import Earlier, changes
from dicom_worker.findings.wording import EYE_NAMES, KIND_NAMES, describe
from dicom_worker.measurements import DISC_CHORD, FRAMES_LEFT_OUT, QUALITY, ScanType

DISCLAIMER = (
    "Automated and unverified. For research use only; this is not a medical device. "
    "An eye that is not flagged may still have glaucoma."
)
_WITHDRAWAL = (
    "Earlier revisions of this report are WITHDRAWN: they were made from images that were "
    "filed wrongly, as under another patient. Disregard their measurements and flags."
)


class Headline(StrEnum):
    GLAUCOMA_SUSPECT = "glaucoma_suspect"
    INCOMPLETE = "incomplete"
    NOT_FLAGGED = "not_flagged"
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True, kw_only=True)
class EyeFinding:
    """Every scan of one kind of one eye. The first speaks for the eye."""

    scans: Sequence[Examined]
    date: str | None = None
    history: Sequence[Earlier] = ()

    @property
    def result(self) -> Result:
        return self.scans[0].result

    @property
    def title(self) -> str:
        return describe(self.result)

    @property
    def cdr_history(self) -> list[tuple[str, float]]:
        """Dates and CDRs of the earlier studies that this one's CDR is set against."""
        earlier = ((each.date, each.result.cdr) for each in self.history)
        return [
            (day, cdr) for day, cdr in earlier if cdr is not None and self.result.cdr is not None
        ]

    @property
    def caveats(self) -> Iterator[str]:
        result = self.result
        if result.scan_type is ScanType.B_SCAN:
            yield "One B-scan was measured. A cut off the disc's centre underestimates the CDR."
        if result.calibration:
            yield f"The cup is drawn to this camera's calibration, {result.calibration}."
        if result.laterality is None:
            yield "Laterality is unknown: the image does not state one side."
        flagged = [s.result for s in self.scans if s.result.flag is Flag.GLAUCOMA_SUSPECT]
        if result.flag is Flag.NOT_FLAGGED and flagged:
            yield f"Another image of this eye would have been flagged: {flagged[0].flag_reasons[0]}"
        yield from changes(result, self.history)


@dataclass(frozen=True, kw_only=True)
class Asymmetry:
    kind: Kind
    right_minus_left: float | None
    is_flagged: bool
    reason: str


@dataclass(frozen=True, kw_only=True)
class StudyFindings:
    eyes: Sequence[EyeFinding]
    unsupported: Sequence[Examined]
    asymmetries: Sequence[Asymmetry]
    headline: Headline
    reasons: Sequence[str]
    withdrawn: Sequence[Source] = ()

    @property
    def remarks(self) -> Iterator[str]:
        if self.withdrawn:
            yield _WITHDRAWAL
        yield from self.reasons
        yield from (each.reason for each in self.asymmetries if not each.is_flagged)


def summarise(
    scans: Sequence[Examined], thresholds: Thresholds, withdrawn: Sequence[Source] = ()
) -> StudyFindings:
    groups: dict[object, list[Examined]] = {}
    for n, scan in enumerate(scans):
        if scan.result.status is not Status.UNSUPPORTED:
            # Two images of unknown laterality may be two eyes, so neither speaks for the other.
            groups.setdefault((scan.result.laterality or n, scan.result.kind), []).append(scan)
    eyes = [EyeFinding(scans=best_first(group)) for group in groups.values()]
    sides = (Laterality.RIGHT, Laterality.LEFT, None)
    eyes.sort(key=lambda eye: (sides.index(eye.result.laterality), eye.result.kind or "~"))
    asymmetries = [found for kind in Kind if (found := _asymmetry(eyes, kind, thresholds))]
    headline, reasons = (
        (Headline.WITHDRAWN, []) if withdrawn and not eyes else _headline(eyes, asymmetries)
    )
    return StudyFindings(
        eyes=eyes,
        unsupported=[scan for scan in scans if scan.result.status is Status.UNSUPPORTED],
        asymmetries=asymmetries,
        headline=headline,
        reasons=reasons,
        withdrawn=withdrawn,
    )


def best_first(scans: Sequence[Examined]) -> list[Examined]:
    return sorted(scans, key=_merit, reverse=True)


def _merit(scan: Examined) -> tuple[object, ...]:
    """A volume beats a B-scan, whose widest cut is best; a photograph's quality decides."""
    result = scan.result
    return (
        result.is_measured,
        result.status is Status.UNGRADABLE,
        result.flag is not None,
        result.scan_type is ScanType.VOLUME,
        -(result.value(FRAMES_LEFT_OUT) or 0),
        result.value(QUALITY) or 0,
        result.value(DISC_CHORD) or 0,
        scan.sources[0].sop_instance_uid,  # so that the order of arrival decides nothing
    )


def _asymmetry(eyes: Sequence[EyeFinding], kind: Kind, thresholds: Thresholds) -> Asymmetry | None:
    """Only like is compared with like: never OCT with a photograph, nor a cube with a B-scan."""
    results = [e.result for e in eyes if e.result.kind is kind and e.result.laterality]
    if len(results) != len(Laterality):
        return None
    right, left = results
    is_alike = right.scan_type is left.scan_type and (
        right.scan_type is not ScanType.B_SCAN or right.direction is left.direction
    )
    if right.cdr is None or left.cdr is None or not is_alike:
        return None
    if right.model_version != left.model_version:
        reason = (
            f"Between the eyes, {KIND_NAMES[kind]}: not compared, since different versions of the "
            "model measured them"
        )
        return Asymmetry(kind=kind, right_minus_left=None, is_flagged=False, reason=reason)
    difference = round(round(right.cdr, 2) - round(left.cdr, 2), 2)
    is_flagged = abs(difference) >= thresholds.asymmetry
    return Asymmetry(
        kind=kind,
        right_minus_left=difference,
        is_flagged=is_flagged,
        reason=f"Between the eyes, {KIND_NAMES[kind]}: the CDRs differ by {abs(difference):.2f}, "
        f"which is {'at least' if is_flagged else 'below'} {thresholds.asymmetry:g}",
    )


def _headline(
    eyes: Sequence[EyeFinding], asymmetries: Sequence[Asymmetry]
) -> tuple[Headline, list[str]]:
    suspicions = [
        f"{eye.title}: {'; '.join(eye.result.flag_reasons)}"
        for eye in eyes
        if eye.result.flag is Flag.GLAUCOMA_SUSPECT
    ] + [asymmetry.reason for asymmetry in asymmetries if asymmetry.is_flagged]
    gaps = []
    for side in Laterality:
        results = [eye.result for eye in eyes if eye.result.laterality is side]
        if not results:
            gaps.append(f"No measurable image marked as the {EYE_NAMES[side]} was received")
        elif all(result.status is Status.FAILED for result in results):
            gaps.append(
                f"The {EYE_NAMES[side]}'s image could not be processed; please send it again"
            )
        elif not any(result.is_measured for result in results):
            gaps.append(f"The {EYE_NAMES[side]} could not be measured; please retake it")
        elif all(result.flag is None for result in results):
            gaps.append(f"No rule for a flag applies to what was measured of the {EYE_NAMES[side]}")
    if suspicions:
        return Headline.GLAUCOMA_SUSPECT, suspicions + gaps
    if gaps:
        return Headline.INCOMPLETE, gaps
    return Headline.NOT_FLAGGED, ["Both eyes were measured, and neither was flagged"]
