"""The state of the queue at a glance, for `status`, the web page and the metrics."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from dicom_worker.analysis.records import Status
from dicom_worker.settings import Queue
from dicom_worker.store.tables import (
    HEARTBEAT,
    Delivery,
    DestinationState,
    Report,
    ReportObject,
    Rival,
    Scan,
    State,
    StoredResult,
    Study,
    Worker,
    now,
)

_MOST_PROBLEMS = 20
_STAGES = {Queue.ANALYSE: "analysis", Queue.COMPOSE: "reports", Queue.DELIVER: "deliveries"}


@dataclass(frozen=True, kw_only=True)
class Backlog:
    stage: str
    queue: Queue
    workers: int
    waiting: int
    oldest: datetime | None


@dataclass(frozen=True, kw_only=True)
class Outbox:
    destination: str
    waiting: int
    last_success_at: datetime | None
    last_error_at: datetime | None
    last_error: str | None


@dataclass(frozen=True, kw_only=True)
class Problem:
    study_id: int
    study_uid: str
    patient_id: str
    received_at: datetime
    reason: str


@dataclass(frozen=True, kw_only=True)
class Overview:
    queues: list[Backlog]
    workers: list[str]
    faults: list[str]
    """What of ours the workers are waiting for."""
    outboxes: list[Outbox]
    problems: list[Problem]
    """The newest failures and UID conflicts."""


def queues(session: Session) -> list[Backlog]:
    found, taken = [], session.scalars(select(Worker.queues).where(is_alive())).all()
    for queue, stage in _STAGES.items():
        tables = [table for table in (Scan, Rival, Study, Delivery) if table.queue is queue]
        pending = (
            select(func.count(), func.min(t.queued_at)).where(t.due_at.is_not(None)) for t in tables
        )
        counts, times = zip(*(session.execute(each).one() for each in pending), strict=True)
        oldest = min(filter(None, times), default=None)
        workers = sum(queue in each for each in taken)
        found.append(
            Backlog(stage=stage, queue=queue, workers=workers, waiting=sum(counts), oldest=oldest)
        )
    return found


def is_alive() -> ColumnElement[bool]:
    return Worker.seen_at.between(now() - 3 * HEARTBEAT, now() + 3 * HEARTBEAT)


def faults(session: Session) -> list[str]:
    return sorted(set(filter(None, session.scalars(select(Worker.fault).where(is_alive())))))


def overview(session: Session, configured: list[str]) -> Overview:
    return Overview(
        queues=queues(session),
        workers=list(session.scalars(select(Worker.name).where(is_alive()).order_by(Worker.name))),
        faults=faults(session),
        outboxes=_outboxes(session, configured),
        problems=_problems(session),
    )


def _outboxes(session: Session, configured: list[str]) -> list[Outbox]:
    pending = select(Delivery.destination, func.count()).where(Delivery.due_at.is_not(None))
    waiting = dict(session.execute(pending.group_by(Delivery.destination)).all())
    states = {state.address: state for state in session.scalars(select(DestinationState))}
    return [
        Outbox(
            destination=address,
            waiting=waiting.get(address, 0),
            last_success_at=state.last_success_at,
            last_error_at=state.last_error_at,
            last_error=state.last_error,
        )
        for address in sorted({*configured, *waiting, *states})
        for state in [states.get(address, DestinationState())]
    ]


def _problems(session: Session) -> list[Problem]:
    about = (Study.id, Study.study_uid, Study.patient_id, Study.received_at)
    failed = (StoredResult.status == Status.FAILED, StoredResult.is_current)
    queries = (
        select(*about, StoredResult.reason)
        .join_from(StoredResult, Scan)
        .join(Study)
        .where(*failed, Scan.withdrawn_at.is_(None))
        .order_by(StoredResult.scan_id.desc()),
        select(*about, Study.error).where(Study.state == State.FAILED).order_by(Study.id.desc()),
        select(*about, Scan.error)
        .join_from(Scan, Study)
        .where(Scan.error.is_not(None))
        .order_by(Scan.error.desc()),
        select(*about, Rival.error).join_from(Rival, Study).where(Rival.error.is_not(None)),
        select(*about, Delivery.error)
        .join_from(Delivery, ReportObject)
        .join(Report)
        .join(Study)
        .where(Delivery.state == State.PARKED)
        .distinct(),
        select(*about, Study.conflict)
        .where(Study.conflict > "")
        .order_by(Study.conflict.desc(), Study.id.desc()),
        select(*about, Scan.conflict)
        .join_from(Scan, Study)
        .where(Scan.conflict > "")
        .order_by(Scan.conflict.desc(), Scan.id.desc()),
    )
    problems = [
        Problem(
            study_id=study_id,
            study_uid=study_uid,
            patient_id=patient_id,
            received_at=received_at,
            reason=str(reason),
        )
        for query in queries
        for study_id, study_uid, patient_id, received_at, reason in session.execute(
            query.limit(_MOST_PROBLEMS)
        )
    ]
    return sorted(dict.fromkeys(problems), key=lambda problem: -problem.study_id)[:_MOST_PROBLEMS]
