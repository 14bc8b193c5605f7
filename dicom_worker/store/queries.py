"""What became of each scan."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, case, column, func, select, table
from sqlalchemy.orm import Session

from dicom_worker.measurements import CATALOGUE, COLUMNS
from dicom_worker.store.tables import Instance, Scan, StoredResult, Study
from dicom_worker.text import csv_chunks

PENDING, WITHDRAWN = "pending", "withdrawn"
STUDY_STATUS = table("study_status", column("study_id"), column("report"))
"""The view, which is the one place that words a report's state."""
_KIND = func.coalesce(StoredResult.kind, Scan.kind)
_EYE = case((StoredResult.id.is_(None), Scan.laterality), else_=StoredResult.laterality)


@dataclass(frozen=True, kw_only=True)
class ResultFilter:
    study_id: int | None = None
    study_uid: str | None = None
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
    before: int | None = None
    """A `scan_id`, to page by."""

    def on_studies(self) -> list[ColumnElement[bool]]:
        return _given(
            (Study.id.__eq__, self.study_id),
            (Study.study_uid.__eq__, self.study_uid),
            (Study.patient_id.__eq__, self.patient),
            (Study.accession_number.__eq__, self.accession),
            (Study.study_date.__ge__, self.since and str(self.since)),
            (Study.study_date.__le__, self.until and str(self.until)),
        )

    def on_results(self) -> list[ColumnElement[bool]]:
        return _given(
            (StoredResult.flag.__eq__, self.flag),
            (
                StoredResult.status.__eq__,
                None if self.status in (PENDING, WITHDRAWN) else self.status,
            ),
            (StoredResult.cdr.__ge__, self.min_cdr),
            (StoredResult.cdr.__le__, self.max_cdr),
        )

    def on_scans(self) -> list[ColumnElement[bool]]:
        unfinished = {
            PENDING: [Scan.due_at.is_not(None), Scan.withdrawn_at.is_(None)],
            WITHDRAWN: [Scan.withdrawn_at.is_not(None)],
        }
        given = _given(
            (_EYE.__eq__, self.eye), (_KIND.__eq__, self.kind), (Scan.id.__lt__, self.before)
        )
        return [*given, *unfinished.get(self.status or "", [])]


def _given(*tests: tuple[Any, object]) -> list[ColumnElement[bool]]:
    return [test(value) for test, value in tests if value is not None]


def report_state() -> ColumnElement[str]:
    return (
        select(STUDY_STATUS.c.report).where(STUDY_STATUS.c.study_id == Study.id).scalar_subquery()
    )


def _results(wanted: ResultFilter) -> Select[*tuple[Any, ...]]:
    first_instance = (
        select(Instance.sop_instance_uid)
        .where(Instance.scan_id == Scan.id)
        .order_by(Instance.id)
        .limit(1)
    )
    # A result is out of date from the moment that more slices of its scan arrive.
    stands = and_(
        StoredResult.scan_id == Scan.id,
        StoredResult.is_current,
        Scan.due_at.is_(None),
        Scan.withdrawn_at.is_(None),
    )
    on_results = wanted.on_results()
    return (
        select(
            Study.patient_id,
            Study.patient_name,
            Study.accession_number,
            Study.study_date,
            _EYE.label("laterality"),
            _KIND.label("kind"),
            case(
                (Scan.withdrawn_at.is_not(None), WITHDRAWN),
                else_=func.coalesce(StoredResult.status, PENDING),
            ).label("status"),
            func.coalesce(StoredResult.reason, Scan.error).label("reason"),
            StoredResult.cdr,
            StoredResult.flag,
            StoredResult.flag_reasons,
            StoredResult.measurements,
            StoredResult.model_version,
            StoredResult.speaks_for_eye,
            Study.headline,
            report_state().label("report"),
            func.coalesce(Scan.conflict, Study.conflict).label("conflict"),
            Scan.device,
            Scan.received_at,
            Study.study_uid,
            first_instance.scalar_subquery().label("sop_instance_uid"),
            Scan.study_id,
            Scan.id.label("scan_id"),
            StoredResult.scan_type,
            StoredResult.author,
        )
        .select_from(Scan)
        .join(Study)
        .join(StoredResult, stands, isouter=not on_results)
        .where(*wanted.on_studies(), *wanted.on_scans(), *on_results)
        # The same order either way; this lets an index on the results give it.
        .order_by((StoredResult.scan_id if on_results else Scan.id).desc())
    )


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


def results_as_csv(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    columns = list(_results(ResultFilter()).selected_columns.keys())
    at = columns.index("measurements")
    columns[at : at + 1] = (each.name for each in COLUMNS)
    columns += [name for name in CATALOGUE if name not in columns]
    return csv_chunks(columns, (row["measurements"] | row for row in rows))
