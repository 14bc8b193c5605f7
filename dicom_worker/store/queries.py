"""What admins ask of the database."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, case, exists, func, select
from sqlalchemy.orm import Session

from dicom_worker.store.tables import (
    Delivery,
    Instance,
    Report,
    ReportObject,
    Scan,
    State,
    StoredResult,
    Study,
)

PENDING, WITHDRAWN = "pending", "withdrawn"


@dataclass(frozen=True, kw_only=True)
class ResultFilter:
    patient: str | None = None
    accession: str | None = None
    since: date | None = None
    until: date | None = None
    eye: str | None = None
    kind: str | None = None
    flag: str | None = None
    status: str | None = None
    min_cdr: float | None = None
    max_cdr: float | None = None


def _report_state() -> ColumnElement[str]:
    of_study = select(Report.id).where(Report.study_id == Study.id).correlate(Study)
    deliveries = of_study.join(ReportObject).join(Delivery)
    return case(
        (Study.state == State.FAILED, "failed"),
        (Study.state != State.DONE, PENDING),
        (~exists(of_study), "none: nothing to measure"),
        (exists(deliveries.where(Delivery.due_at.is_not(None))), "undelivered"),
        (exists(deliveries.where(Delivery.state == State.DONE)), "delivered"),
        else_="not sent",
    )


def _results(wanted: ResultFilter) -> Select[*tuple[Any, ...]]:
    kind = func.coalesce(StoredResult.kind, Scan.kind)
    eye = case((StoredResult.id.is_(None), Scan.laterality), else_=StoredResult.laterality)
    status = case(
        (Scan.withdrawn_at.is_not(None), WITHDRAWN),
        else_=func.coalesce(StoredResult.status, PENDING),
    )
    first_instance = (
        select(Instance.sop_instance_uid)
        .where(Instance.scan_id == Scan.id)
        .order_by(Instance.id)
        .limit(1)
    )
    query = (
        select(
            Study.patient_id,
            Study.patient_name,
            Study.accession_number,
            Study.study_date,
            eye.label("laterality"),
            kind.label("kind"),
            status.label("status"),
            StoredResult.reason,
            StoredResult.cdr,
            StoredResult.flag,
            StoredResult.flag_reasons,
            StoredResult.measurements,
            StoredResult.model_version,
            Study.headline,
            _report_state().label("report"),
            func.coalesce(Scan.conflict, Study.conflict).label("conflict"),
            Scan.device,
            Scan.received_at,
            Study.study_uid,
            first_instance.scalar_subquery().label("sop_instance_uid"),
        )
        .select_from(Scan)
        .join(Study)
        # A result is out of date from the moment that more slices of its scan arrive.
        .outerjoin(
            StoredResult,
            and_(
                StoredResult.scan_id == Scan.id,
                StoredResult.is_current,
                Scan.due_at.is_(None),
                Scan.withdrawn_at.is_(None),
            ),
        )
        .order_by(Scan.id.desc())
    )
    for column, value in (
        (Study.patient_id, wanted.patient),
        (Study.accession_number, wanted.accession),
        (eye, wanted.eye),
        (kind, wanted.kind),
        (StoredResult.flag, wanted.flag),
        (status, wanted.status),
    ):
        if value is not None:
            query = query.where(column == value)
    for bounded, low, high in (
        (Study.study_date, wanted.since and str(wanted.since), wanted.until and str(wanted.until)),
        (StoredResult.cdr, wanted.min_cdr, wanted.max_cdr),
    ):
        if low is not None:
            query = query.where(bounded >= low)
        if high is not None:
            query = query.where(bounded <= high)
    return query


RESULT_COLUMNS = tuple(_results(ResultFilter()).selected_columns.keys())


def find_results(
    session: Session, wanted: ResultFilter, limit: int | None = None
) -> Iterator[dict[str, Any]]:
    """One row a scan, newest first, streamed."""
    rows = session.execute(_results(wanted).limit(limit).execution_options(yield_per=500))
    for row in rows.mappings():
        yield {
            **row,
            "measurements": row["measurements"] or {},
            "flag_reasons": row["flag_reasons"] or [],
        }


def backlog(session: Session) -> dict[str, int]:
    names = {"analysis": Scan, "reports": Study, "deliveries": Delivery}
    return {
        name: session.scalar(
            select(func.count()).select_from(table).where(table.due_at.is_not(None))
        )
        or 0
        for name, table in names.items()
    }
