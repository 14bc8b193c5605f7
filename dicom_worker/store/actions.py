"""What admins do to studies. Each only changes rows; a running worker does the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, select, union, update
from sqlalchemy.orm import Session

from dicom_worker.analysis.records import Status
from dicom_worker.analysis.study import Headline
from dicom_worker.errors import DicomWorkerError
from dicom_worker.store.database import Database
from dicom_worker.store.leases import start_over
from dicom_worker.store.tables import (
    AuditEntry,
    Delivery,
    Report,
    ReportObject,
    Scan,
    State,
    StoredResult,
    Study,
    now,
)

Conditions = Sequence[ColumnElement[bool]]
_STUDIES_A_TRANSACTION = 50


@dataclass(kw_only=True)
class Outcome:
    studies: int = 0
    scans: int = 0
    deliveries: int = 0
    expired: list[str] = field(default_factory=list)

    def requeue(self, scans: Sequence[Scan], *, is_backfill: bool) -> bool:
        before = self.scans
        for scan in (each for each in scans if each.withdrawn_at is None and each.due_at is None):
            if all(instance.file for instance in scan.instances):
                scan.is_backfill = is_backfill
                start_over(scan, now())
                self.scans += 1
            else:
                self.expired.append(scan.instances[0].sop_instance_uid)
        return self.scans > before


def retry(database: Database, which: Conditions, user_name: str) -> Outcome:
    outcome = Outcome()
    failed_scans = (
        select(Scan.study_id).join(StoredResult).filter_by(status=Status.FAILED, is_current=True)
    )
    troubled = Study.id.in_(union(failed_scans, select(Study.id).filter_by(state=State.FAILED)))
    for session, study in _each_locked(database, [*which, troubled]):
        failed = [
            scan for scan in study.scans if scan.result and scan.result.status == Status.FAILED
        ]
        if outcome.requeue(failed, is_backfill=False) or study.state == State.FAILED:
            _recompose(session, study, user_name, "retried")
            outcome.studies += 1
    with database.write() as session:
        waiting = update(Delivery).where(
            Delivery.state == State.WAITING, Delivery.due_at.is_not(None)
        )
        if which:
            waiting = waiting.where(
                Delivery.object_id.in_(
                    select(ReportObject.id).join(Report).join(Study).where(*which)
                )
            )
        outcome.deliveries = len(
            session.execute(waiting.values(due_at=now()).returning(Delivery.id)).all()
        )
        if outcome.deliveries:
            session.add(AuditEntry(user_name=user_name, action="retried deliveries"))
    return outcome


def reprocess(database: Database, which: Conditions, user_name: str, *, send: bool) -> Outcome:
    outcome = Outcome()
    for session, study in _each_locked(database, which):
        if outcome.requeue(study.scans, is_backfill=True):
            # A report that is still owed stays owed.
            study.may_send = send or (study.may_send and study.state != State.DONE)
            _recompose(session, study, user_name, "reprocessed")
            outcome.studies += 1
    return outcome


def withdraw(database: Database, which: Conditions, user_name: str) -> Study:
    """Its scans so far leave the record. Images that arrive for it later are reported as usual."""
    with database.write() as session:
        studies = session.scalars(
            select(Study).where(*which).order_by(Study.id).with_for_update()
        ).all()
        if len(studies) != 1:
            advice = "; add the study's UID or --patient" if studies else ""
            raise DicomWorkerError(f"{len(studies) or 'no'} studies match{advice}")
        (study,) = studies
        for scan in study.scans:
            scan.withdrawn_at = scan.withdrawn_at or now()
            scan.gather_key = None
        wrong = (
            select(ReportObject.id)
            .join(Report)
            .where(Report.study_id == study.id, Report.headline != Headline.WITHDRAWN)
        )
        cancel_deliveries(
            session, Delivery.object_id.in_(wrong), "withdrawn before it was delivered"
        )
        study.may_send = any(report.is_sent for report in study.reports)
        _recompose(session, study, user_name, "withdrew")
    return study


def cancel_deliveries(session: Session, which: ColumnElement[bool], reason: str) -> None:
    session.execute(
        update(Delivery)
        .where(which, Delivery.due_at.is_not(None))
        .values(state=State.CANCELLED, due_at=None, holder=None, finished_at=now(), error=reason)
    )


def _recompose(session: Session, study: Study, user_name: str, action: str) -> None:
    start_over(study, now())
    session.add(AuditEntry(user_name=user_name, action=action, study_id=study.id))


def _each_locked(database: Database, which: Conditions) -> Iterator[tuple[Session, Study]]:
    """A few to a transaction, so that the listener is never kept waiting."""
    with database.read() as session:
        ids = session.scalars(select(Study.id).where(*which).order_by(Study.id)).all()
    for start in range(0, len(ids), _STUDIES_A_TRANSACTION):
        with database.write() as session:
            some = select(Study).where(Study.id.in_(ids[start : start + _STUDIES_A_TRANSACTION]))
            for study in session.scalars(some.order_by(Study.id).with_for_update()).all():
                yield session, study
