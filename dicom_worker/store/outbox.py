"""Deliveries: in order to each destination, and never one that has been retracted."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import ColumnElement, Select, bindparam, delete, func, or_, select, update
from sqlalchemy.orm import Session, joinedload

from dicom_worker.findings.headline import Headline
from dicom_worker.peers import Destination
from dicom_worker.store.database import lock_rows, upsert
from dicom_worker.store.leases import Lease, start_over
from dicom_worker.store.tables import (
    Delivery,
    DestinationState,
    Report,
    ReportObject,
    State,
    Study,
    now,
)

_BEHIND_ITS_PREDECESSOR = timedelta(seconds=10)
"""A fallback: a delivery that succeeds makes the others to its destination due at once."""
_RETRACTED = "withdrawn before its delivery was confirmed"

# Built once: every object that is sent needs each, and building one costs more than running it.
_WITH_REPORT = (
    select(Delivery)
    .filter_by(id=bindparam("delivery"))
    .options(
        joinedload(Delivery.object).undefer(ReportObject.content).joinedload(ReportObject.report)
    )
)
_LOCK_STUDY = select(Study.id).filter_by(id=bindparam("study")).with_for_update()
_FORGET_IF_SENT = (
    update(ReportObject)
    .where(
        ReportObject.id.in_(select(Delivery.object_id).filter_by(id=bindparam("delivery"))),
        ~ReportObject.deliveries.any(
            Delivery.due_at.is_not(None) | (Delivery.state == State.PARKED)
        ),
    )
    .values(content=None)
)
_BACKING_OFF = (
    select(Delivery.id)
    .filter_by(destination=bindparam("to"), state=State.WAITING, was_refused=False)
    .where(Delivery.due_at > bindparam("now"))
    .with_for_update(skip_locked=True)
)
_HURRY = (
    update(Delivery)
    .where(Delivery.id.in_(_BACKING_OFF))
    .values(due_at=bindparam("now"))
    .returning(Delivery)
    .execution_options(synchronize_session=False)
)
_FREE_STATE = select(DestinationState.address).filter_by(address=bindparam("to"))
_NOTE = update(DestinationState).where(
    DestinationState.address.in_(_FREE_STATE.with_for_update(skip_locked=True))
)


def retract(session: Session, study: Study) -> None:
    """One that is on its way is left to end, so that the retraction arrives after it."""
    wrong = (Report.study_id == study.id, Report.headline != Headline.WITHDRAWN)
    session.execute(update(Report).where(*wrong).values(is_retracted=True))
    objects = select(ReportObject.id).join(Report).where(*wrong)
    _cancel(session, Delivery.object_id.in_(objects), _RETRACTED)


def with_its_report(session: Session, delivery_id: int) -> Delivery:
    return session.scalars(_WITH_REPORT, {"delivery": delivery_id}).one()


def has_clear_way(session: Session, delivery: Delivery) -> bool:
    report = delivery.object.report
    return not report.is_retracted and (
        report.revision == 1 or not session.scalar(_ahead(delivery).limit(1))
    )


def clear_way(session: Session, lease: Lease, study_id: int) -> bool:
    """False if it was cancelled, or must wait. A failed revision gives way to the next."""
    session.get_one(Study, study_id, with_for_update=True)
    delivery = session.get_one(Delivery, lease.id)
    if delivery.object.report.is_retracted:
        lease.cancel(session, _RETRACTED)
        return False
    given_up = _ahead(delivery).where(or_(Delivery.was_refused, Report.is_retracted))
    _cancel(session, Delivery.id.in_(given_up), "not taken, then replaced by a later revision")
    if not (is_clear := has_clear_way(session, delivery)):
        lease.put_off(session, now() + _BEHIND_ITS_PREDECESSOR)
    return is_clear


def record_success(
    session: Session, lease: Lease, address: str, study_id: int
) -> Sequence[Delivery]:
    """Returns the deliveries that need wait no longer."""
    # Deliveries of one study commit in turn, so that the last one knows that it is the last.
    lock_rows(session, _LOCK_STUDY, {"study": study_id})
    lease.finish(session, was_refused=False)
    session.connection().execute(_FORGET_IF_SENT, {"delivery": lease.id})
    _note(session, address, last_success_at=now())
    return session.scalars(_HURRY, {"to": address, "now": now()}).all()


def record_failure(
    session: Session, lease: Lease, address: str, error: str, *, was_refused: bool
) -> None:
    lease.retry_later(session, error, was_refused=was_refused)
    _note(session, address, last_error_at=now(), last_error=error)


def hurry(session: Session, which: Sequence[ColumnElement[bool]]) -> int:
    waiting = update(Delivery).where(Delivery.state == State.WAITING)
    if which:
        objects = select(ReportObject.id).join(Report).join(Study).where(*which)
        waiting = waiting.where(Delivery.object_id.in_(objects))
    return len(session.execute(waiting.values(due_at=now()).returning(Delivery.id)).all())


def readdress(session: Session, destinations: Sequence[Destination]) -> set[str]:
    """What waits for a destination follows its AE title to a new host or port. With none to follow
    it is parked, until one comes or its images expire. Returns the addresses of what is parked."""
    addresses = [each.address for each in destinations]
    session.execute(delete(DestinationState).where(DestinationState.address.not_in(addresses)))
    for address in addresses:
        upsert(session, DestinationState, address=address)
    stranded = Delivery.due_at.is_not(None) & Delivery.destination.not_in(addresses)
    parked = set()
    for delivery in session.scalars(
        select(Delivery).where(or_(stranded, Delivery.state == State.PARKED)).with_for_update()
    ).all():
        heir, report = _heir(delivery, destinations), delivery.object.report
        if heir is None:
            parked.add(delivery.destination)
            delivery.state, delivery.due_at, delivery.holder = State.PARKED, None, None
            delivery.error = f"not sent: {delivery.destination} is not a destination any more"
        elif delivery.state == State.PARKED and report.study.last_sent is not report:
            _cancel(session, Delivery.id == delivery.id, "replaced while its destination was away")
        else:
            delivery.destination = heir
            start_over(delivery, now())
    return parked


def newcomers(session: Session, destinations: Sequence[Destination]) -> list[str]:
    known = set(session.scalars(select(DestinationState.address)))
    return [each.address for each in destinations if each.address not in known]


def studies_missed_by(address: str) -> Select[int]:
    """It was to get one of their reports, and not the latest."""
    is_for_it = Report.objects.any(ReportObject.deliveries.any(Delivery.destination == address))
    its_latest = func.max(Report.revision).filter(is_for_it)
    sent = select(Report.study_id).filter_by(is_sent=True).group_by(Report.study_id)
    return sent.having(its_latest < func.max(Report.revision))


def drop_parked(session: Session, study_id: int) -> None:
    objects = select(ReportObject.id).join(Report).filter_by(study_id=study_id)
    parked = update(Delivery).where(Delivery.state == State.PARKED, Delivery.object_id.in_(objects))
    session.execute(parked.values(state=State.CANCELLED, finished_at=now()))


def recipients_of(study_id: int) -> Select[str]:
    """Those that have, or may have, a report of it."""
    return select(Delivery.destination).join(ReportObject).join(Report).filter_by(study_id=study_id)


def _heir(delivery: Delivery, destinations: Sequence[Destination]) -> str | None:
    served = {other.destination for other in delivery.object.deliveries if other is not delivery}
    heirs = [
        d.address
        for d in destinations
        if d.address not in served and d.succeeds(delivery.destination)
    ]
    if delivery.destination in heirs:
        return delivery.destination
    return heirs[0] if len(heirs) == 1 else None


def _ahead(delivery: Delivery) -> Select[int]:
    """Unfinished earlier revisions: of its own form, and of any that is on its way."""
    report = delivery.object.report
    return (
        select(Delivery.id)
        .join(ReportObject)
        .join(Report)
        .where(
            Report.study_id == report.study_id,
            Report.revision < report.revision,
            Delivery.destination == delivery.destination,
            Delivery.due_at.is_not(None),
            or_(ReportObject.form == delivery.object.form, Delivery.state == State.RUNNING),
        )
    )


def _cancel(session: Session, which: ColumnElement[bool], reason: str) -> None:
    session.execute(
        update(Delivery)
        .where(which, Delivery.state.in_([State.WAITING, State.PARKED]))
        .values(state=State.CANCELLED, due_at=None, finished_at=now(), error=reason)
    )


def _note(session: Session, address: str, **values: object) -> None:
    """Every worker wants this row, so one that cannot have it at once does without."""
    session.connection().execute(_NOTE, {"to": address, **values})
