"""Studies as the web page lists them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import Row, and_, select, tuple_, union
from sqlalchemy.orm import Session

from dicom_worker.store.patients import record_of
from dicom_worker.store.queries import ResultFilter, report_state
from dicom_worker.store.tables import (
    Delivery,
    Report,
    ReportObject,
    Scan,
    StoredResult,
    Study,
)
from dicom_worker.text import searchable

PAGE = 50


@dataclass(frozen=True, kw_only=True)
class Listed:
    study: Study
    report: str
    results: Sequence[Row[*tuple[Any, ...]]]
    """The result that speaks for each eye and kind."""


def worklist(
    session: Session,
    *,
    search: str = "",
    headline: str = "",
    since: date | None = None,
    until: date | None = None,
    after: tuple[int, int] | None = None,
) -> list[Listed]:
    """Unreviewed suspects first, then the newest. `after` is the last row's urgency and id."""
    query = select(Study, report_state()).where(
        *ResultFilter(since=since, until=until).on_studies()
    )
    if search:
        name = searchable(search)
        tests = (
            Study.patient_id == search,
            Study.accession_number == search,
            and_(Study.search_name >= name, Study.search_name < name + "\U0010ffff"),
        )
        query = query.where(Study.id.in_(union(*(select(Study.id).where(test) for test in tests))))
    if headline:
        query = query.where(Study.headline == headline)
    if after:
        query = query.where(tuple_(Study.urgency, Study.id) < after)
    return _listed(
        session,
        session.execute(query.order_by(Study.urgency.desc(), Study.id.desc()).limit(PAGE)).all(),
    )


def studies_of_patient(session: Session, study: Study) -> list[Listed]:
    same = Study.id.in_([each.id for each in record_of(session, study)])
    return _listed(
        session,
        session.execute(
            select(Study, report_state()).where(same).order_by(Study.study_date.desc())
        ).all(),
    )


def _listed(session: Session, studies: Sequence[Row[Study, str]]) -> list[Listed]:
    result = StoredResult
    speaking = session.execute(
        select(
            Scan.study_id,
            Scan.device,
            result.laterality,
            result.kind,
            result.status,
            result.cdr,
            result.flag,
            result.pattern,
            result.model_version,
        )
        .join(result)
        .where(
            Scan.study_id.in_([study.id for study, _ in studies]),
            result.speaks_for_eye,
            Scan.withdrawn_at.is_(None),
        )
        .order_by(result.kind)
    ).all()
    return [
        Listed(
            study=study,
            report=report,
            results=[row for row in speaking if row.study_id == study.id],
        )
        for study, report in studies
    ]


def deliveries_of(session: Session, study: Study) -> Sequence[Row[int, str, Delivery]]:
    query = (
        select(Report.revision, ReportObject.form, Delivery)
        .select_from(Report)
        .join(ReportObject)
        .join(Delivery)
    )
    return session.execute(
        query.where(Report.study_id == study.id).order_by(Report.revision.desc(), Delivery.id)
    ).all()
