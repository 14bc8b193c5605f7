"""The worklist, a study, and a patient over time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Field

from dicom_worker.analysis.records import Kind
from dicom_worker.findings.study import Headline
from dicom_worker.findings.trend import CDR_NOISE
from dicom_worker.findings.wording import EYE_NAMES, KIND_NAMES
from dicom_worker.store import worklist
from dicom_worker.store.findings import findings_of
from dicom_worker.store.reviews import reviews_of
from dicom_worker.store.tables import AuditEntry, Review, Study
from dicom_worker.web.access import Poster, RowId, Viewer
from dicom_worker.web.api import Parameters, Text
from dicom_worker.web.rendering import render

router = APIRouter()


class Search(Parameters):
    search: Text = ""
    headline: Headline | None = None
    since: date | None = None
    until: date | None = None
    after: Annotated[str, Field(pattern=r"^[01]-[0-9]{1,9}$")] | None = None


@router.get("/")
def worklist_page(
    request: Request, visitor: Viewer, wanted: Annotated[Search, Query()]
) -> Response:
    urgency, _, study_id = (wanted.after or "").partition("-")
    with visitor.context.database.read() as session:
        listed = worklist.worklist(
            session,
            search=wanted.search.strip(),
            headline=wanted.headline or "",
            since=wanted.since,
            until=wanted.until,
            after=(int(urgency), int(study_id)) if wanted.after else None,
        )
    visitor.audit("viewed the worklist")
    return render(
        request,
        "worklist.html",
        listed=listed,
        wanted=wanted,
        headlines=list(Headline),
        has_more=len(listed) == worklist.PAGE,
    )


@router.get("/studies/{study_id}")
def study_page(request: Request, visitor: Viewer, study_id: RowId) -> Response:
    with visitor.context.database.read() as session:
        study = session.get_one(Study, study_id)
        findings = findings_of(session, study, visitor.context.settings.thresholds)
        speakers = [eye.scans[0].result_id for eye in findings.eyes]
        page = render(
            request,
            "study.html",
            study=study,
            findings=findings,
            reviews={each: reviews_of(session, each) for each in speakers},
            deliveries=worklist.deliveries_of(session, study),
        )
    visitor.audit("viewed", study_id)
    return page


@router.post("/results/{result_id}/review")
def review(
    visitor: Poster,
    result_id: RowId,
    agrees: Annotated[bool, Form()],
    comment: Annotated[Text, Form()] = "",
) -> Response:
    said = Review(result_id=result_id, user_name=visitor.name, agrees=agrees, comment=comment)
    with visitor.context.transition() as life:
        study = life.review(said, visitor.context.settings.thresholds)
        action = f"{'agreed' if agrees else 'disagreed'} with the flag of result {result_id}"
        life.session.add(AuditEntry(user_name=visitor.name, action=action, study_id=study.id))
    return RedirectResponse(f"/studies/{study.id}", 303)


@router.get("/studies/{study_id}/patient")
def patient_page(request: Request, visitor: Viewer, study_id: RowId) -> Response:
    with visitor.context.database.read() as session:
        study = session.get_one(Study, study_id)
        listed = worklist.studies_of_patient(session, study)
    visitor.audit("viewed the patient's trend", study_id)
    return render(request, "patient.html", study=study, listed=listed, plots=list(_plots(listed)))


@dataclass(frozen=True, kw_only=True)
class Plot:
    title: str
    lines: dict[str, list[tuple[float, float, str]]]
    """For each eye: how far along the time axis, the CDR, and the date."""
    first: str
    last: str
    noise: float


def _plots(listed: Sequence[worklist.Listed]) -> Iterator[Plot]:
    """One for each way of measuring: results of two devices or two models are never joined."""
    series: dict[tuple[str, Kind], list[tuple[str, str, float]]] = {}
    for each in reversed(listed):
        for row in each.results:
            if each.study.study_date and row.cdr is not None and row.laterality:
                pattern = "" if row.pattern == row.kind else f" ({row.pattern})"
                title = (
                    f"{KIND_NAMES[row.kind]}{pattern} on {row.device}, model {row.model_version}"
                )
                series.setdefault((title, Kind(row.kind)), []).append(
                    (each.study.study_date, EYE_NAMES[row.laterality], row.cdr)
                )
    for (title, kind), points in sorted(series.items()):
        first, last = (date.fromisoformat(points[n][0]) for n in (0, -1))
        lines: dict[str, list[tuple[float, float, str]]] = {}
        for day, eye, cdr in points:
            along = (date.fromisoformat(day) - first) / (last - first) if last > first else 0.5
            lines.setdefault(eye, []).append((along, cdr, day))
        yield Plot(
            title=title, lines=lines, first=str(first), last=str(last), noise=CDR_NOISE[kind]
        )
