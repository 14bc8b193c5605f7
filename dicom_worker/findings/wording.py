"""Results in the words that the summary page, the web page and the manual show."""

from collections.abc import Iterator

from dicom_worker.analysis.records import Kind, Laterality, Result
from dicom_worker.measurements import CATALOGUE, CDR_OF, ScanType, catalogued

EYE_NAMES = {Laterality.RIGHT: "right eye", Laterality.LEFT: "left eye", None: "unknown eye"}
KIND_NAMES = {Kind.FUNDUS: "photograph", Kind.OCT: "OCT", None: "image"}
_SCAN_NAMES = {
    ScanType.PHOTOGRAPH: "photograph",
    ScanType.B_SCAN: "B-scan",
    ScanType.VOLUME: "volume",
}


def describe(result: Result) -> str:
    return f"{EYE_NAMES[result.laterality].capitalize()}, {KIND_NAMES[result.kind]}"


def explain(result: Result) -> list[str]:
    """Why it has its flag, or no number."""
    return [result.reason] if result.reason else list(result.flag_reasons)


def figures(result: Result) -> Iterator[tuple[str, str]]:
    """Labels and values, with the one that stands for the scan first."""
    for measurement, value in catalogued(result.measurements):
        label, shown = measurement.label, measurement.shown(value)
        if result.kind is Kind.OCT and measurement in CDR_OF.values():
            label += f" at {measurement.plane_um} µm"
        if measurement.then:
            word, second = measurement.then
            shown += f" {word} {second.shown(result.measurements[second.name])}"
        if measurement.on_page:
            yield label, shown


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:].rstrip(".") + "."


def manual_table() -> str:
    """For docs/measurements.md; `make docs` writes it there."""
    rows = [("Name", "Meaning", "Unit", "Scans", "Needs", "Code in the SR"), ("---",) * 6]
    rows += [
        (
            f"`{each.name}`",
            each.code.meaning,
            each.unit.suffix.strip() or each.unit.name,
            ", ".join(_SCAN_NAMES[scan_type] for scan_type in each.scan_types),
            each.needs,
            f"{'DCM ' if each.code.scheme == 'DCM' else ''}`{each.code.value}`",
        )
        for each in CATALOGUE.values()
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
