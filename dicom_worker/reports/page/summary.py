"""Lays the page out: who, the headline, then the two eyes side by side."""

from collections.abc import Sequence
from itertools import zip_longest

from PIL import Image

from dicom_worker.analysis.records import Flag, Laterality
from dicom_worker.findings import wording
from dicom_worker.findings.study import DISCLAIMER, EyeFinding, Headline, StudyFindings
from dicom_worker.findings.wording import EYE_NAMES
from dicom_worker.reports.derived import Revision
from dicom_worker.reports.fonts import can_draw
from dicom_worker.reports.page import plots
from dicom_worker.reports.page.column import ALERT, CALM, CAUTION, FAINT, PAPER, Column
from dicom_worker.reports.pictures import outlined
from dicom_worker.text import display_name, iso_day

WIDTH, _MARGIN, _GUTTER = 1500, 36, 36
_PHOTOGRAPH, _B_SCAN_HEIGHT, _MAP = 340, 290, 190
_MOST_UNKNOWN_EYES = 4
_LEGEND = "Green: disc, or the plane 150 µm above the RPE ends. Blue: cup. Yellow: ILM. Red: RPE."
_HEADLINES = {
    Headline.GLAUCOMA_SUSPECT: ("GLAUCOMA SUSPECT", ALERT),
    Headline.INCOMPLETE: ("INCOMPLETE", CAUTION),
    Headline.NOT_FLAGGED: ("NOT FLAGGED", CALM),
    Headline.WITHDRAWN: ("WITHDRAWN", CAUTION),
}
_FLAGS = {
    Flag.GLAUCOMA_SUSPECT: ("Glaucoma suspect", ALERT),
    Flag.NOT_FLAGGED: ("Not flagged", CALM),
    None: ("No flag applies", CAUTION),
}


def summary_page(findings: StudyFindings, revision: Revision) -> tuple[Image.Image, int]:
    """The sheet, and how many of its rows the page fills. Cropping it would copy it."""
    by_side = {
        side: [e for e in findings.eyes if e.result.laterality is side]
        for side in (*Laterality, None)
    }
    unknown = by_side[None][:_MOST_UNKNOWN_EYES]
    tallest = max(len(by_side[side]) for side in Laterality) + (len(unknown) + 1) // 2
    page = Image.new("RGB", (WIDTH, 700 + 30 * len(findings.reasons) + 1300 * tallest), PAPER)
    whole = Column(page, _MARGIN, _MARGIN, WIDTH - 2 * _MARGIN)
    _heading(whole, revision)
    words, fill = _HEADLINES[findings.headline]
    whole.band(words, "", fill, 30)
    for reason in findings.remarks:
        whole.text(reason, 21)
    whole.y += 14

    # The right eye is on the left, as the patient faces the reader.
    rows: list[Sequence[EyeFinding | Laterality | None]] = []
    if any(by_side[side] for side in Laterality):
        sides: list[Sequence[EyeFinding | Laterality]] = [
            by_side[side] if by_side[side] else (side,) for side in Laterality
        ]
        rows += zip_longest(*sides)
    rows += [unknown[n : n + 2] for n in range(0, len(unknown), 2)]
    half = (whole.width - _GUTTER) // 2
    for row in rows:
        columns = [whole.beside(n * (half + _GUTTER), half) for n in range(len(row))]
        for column, eye in zip(columns, row, strict=True):
            if isinstance(eye, EyeFinding):
                _eye(column, eye)
            elif eye:
                column.band(EYE_NAMES[eye].capitalize(), "Not received", CALM, 22)
        whole.y = max(column.y for column in columns) + 14
    if more := len(by_side[None]) - len(unknown):
        whole.text(f"{more} more images of unknown laterality are in the structured report.")
    whole.rule()
    whole.text(DISCLAIMER, 18, bold=True)
    if versions := sorted(
        {e.result.model_version for e in findings.eyes if e.result.model_version}
    ):
        whole.text(f"{_LEGEND} dicom-worker model {', '.join(versions)}", 16, FAINT)
    return page, whole.y + _MARGIN


def _heading(column: Column, revision: Revision) -> None:
    column.beside(0).pair("", revision.label.capitalize())
    column.text("Optic disc report", 20, FAINT)
    shown = display_name(revision.attributes["PatientName"])
    column.text(shown[:80] if shown and can_draw(shown) else "Name: see the record", 30, bold=True)
    facts = {
        "Patient id": revision.attributes["PatientID"][:64] or "none",
        "Born": iso_day(revision.attributes["PatientBirthDate"]) or "unknown",
        "Study": iso_day(revision.attributes["StudyDate"]) or "unknown",
        "Accession": revision.attributes["AccessionNumber"][:64] or "none",
    }
    column.text("  ·  ".join(f"{name} {value}" for name, value in facts.items()), 20)
    column.y += 12


def _eye(column: Column, eye: EyeFinding) -> None:
    result, views = eye.result, {view.name: view for view in eye.scans[0].views}
    column.band(
        eye.title, *_FLAGS[result.flag] if result.is_measured else ("Not measured", CAUTION), 22
    )
    inset, picture = 0, None
    if "b_scan" in views:
        column.image(outlined(views["b_scan"], result.outlines, (column.width, _B_SCAN_HEIGHT)))
        picture = plots.disc_map(result.outlines, _MAP) if "disc" in result.outlines else None
    elif view := views.get("disc") or views.get("whole"):
        width, height = view.box[2] - view.box[0], view.box[3] - view.box[1]
        size = [max(_PHOTOGRAPH * side // max(width, height), 1) for side in (width, height)]
        picture = outlined(view, result.outlines, (size[0], size[1]))
    if picture:
        inset = picture.width + 24
    figures = column.beside(inset)
    if picture:
        column.image(picture)
    for line, figure in enumerate(wording.figures(result)):
        figures.pair(*figure, 19 if line else 34, bold=not line)
    if not result.is_measured:
        figures.text(wording.sentence(result.reason or ""), 21)
    column.y = max(column.y, figures.y + 6)
    if result.rim_profile:
        plots.rim_profile(column, result)
    if eye.cdr_history and eye.date and result.cdr is not None:
        plots.trend(column, [*eye.cdr_history, (eye.date, result.cdr)])
    others = [f"The best of {len(eye.scans)} images is shown."] if len(eye.scans) > 1 else []
    for remark in (*result.flag_reasons, *eye.caveats, *others):
        column.text(wording.sentence(remark), 18)
