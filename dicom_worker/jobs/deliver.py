"""The task that takes one object out of the outbox. It backs off, but never gives up."""

import io
import logging
import zlib
from datetime import timedelta

from pydicom import dcmread
from sqlalchemy import Select, exists, select, update

from dicom_worker.jobs.broker import delivery_queue
from dicom_worker.jobs.context import Context
from dicom_worker.network.sender import RefusedError, UnreachableError, send
from dicom_worker.settings import Destination
from dicom_worker.store.actions import cancel_deliveries
from dicom_worker.store.counters import count
from dicom_worker.store.database import upsert
from dicom_worker.store.leases import Lease
from dicom_worker.store.tables import (
    Delivery,
    DestinationState,
    Report,
    ReportObject,
    State,
    Study,
    now,
)

log = logging.getLogger(__name__)

_BEHIND_ITS_PREDECESSOR = timedelta(seconds=10)
"""A fallback: a delivery that succeeds makes the others to its destination due at once."""


def deliver(context: Context, destination: Destination, lease: Lease) -> None:
    database = context.database
    with database.read() as session:
        sending = session.get_one(Delivery, lease.id).object
        content, study_id = sending.content, sending.report.study_id
        earlier = _undelivered_earlier_revisions(sending, destination)
        # One that the destination refuses must not keep its replacement out.
        blocking = earlier.where(~Delivery.was_refused | (Delivery.state == State.RUNNING))
        is_blocked = session.scalar(blocking.limit(1)) is not None
    if is_blocked:
        with database.write() as session:
            lease.put_off(session, now() + _BEHIND_ITS_PREDECESSOR)
        return
    assert content
    try:
        send(context.settings, destination, [dcmread(io.BytesIO(zlib.decompress(content)))])
    except (UnreachableError, RefusedError) as error:
        log.warning("study %d, attempt %d: %s", study_id, lease.attempt, error)
        with database.write() as session:
            lease.retry_later(session, str(error), was_refused=isinstance(error, RefusedError))
            upsert(
                session,
                DestinationState,
                address=destination.address,
                last_error_at=now(),
                last_error=str(error),
            )
        return
    with database.write() as session:
        # Deliveries of one study commit in turn, so that the last one knows that it is the last.
        session.get_one(Study, study_id, with_for_update=True)
        lease.finish(session, was_refused=False)
        still_wanted = exists().where(
            Delivery.object_id == sending.id, Delivery.due_at.is_not(None)
        )
        session.execute(
            update(ReportObject)
            .where(ReportObject.id == sending.id, ~still_wanted)
            .values(content=None)
        )
        cancel_deliveries(
            session, Delivery.id.in_(earlier), "refused, then replaced by a later revision"
        )
        backing_off = (
            select(Delivery.id)
            .filter_by(destination=destination.address, state=State.WAITING, was_refused=False)
            .where(Delivery.due_at > now())
            .with_for_update(skip_locked=True)
        )
        hurried = update(Delivery).where(Delivery.id.in_(backing_off)).values(due_at=now())
        released = session.scalars(hurried.returning(Delivery.id)).all()
        upsert(session, DestinationState, address=destination.address, last_success_at=now())
        count(session, "stage delivery", amount=(now() - sending.report.created_at).total_seconds())
    log.info("study %d: %s delivered to %s", study_id, sending.form, destination.address)
    for delivery_id in sorted(released):
        context.waker.wake(delivery_queue(destination.address), delivery_id)


def _undelivered_earlier_revisions(sending: ReportObject, destination: Destination) -> Select[int]:
    return (
        select(Delivery.id)
        .join(ReportObject)
        .join(Report)
        .where(
            Report.study_id == sending.report.study_id,
            Report.revision < sending.report.revision,
            ReportObject.form == sending.form,
            Delivery.destination == destination.address,
            Delivery.due_at.is_not(None),
        )
    )


def readdress_outbox(context: Context) -> None:
    """When a destination's host or port is corrected, what waits for it follows by AE title."""
    destinations = context.settings.destination
    with context.database.write() as session:
        for each in destinations:
            upsert(session, DestinationState, address=each.address)
        waiting = select(Delivery).where(Delivery.due_at.is_not(None))
        stranded = waiting.where(
            Delivery.destination.not_in([each.address for each in destinations])
        )
        unclaimed = set()
        for delivery in session.scalars(stranded).all():
            title = delivery.destination.rpartition("@")[0]
            served = {other.destination for other in delivery.object.deliveries}
            heirs = [
                d.address for d in destinations if d.ae_title == title and d.address not in served
            ]
            if len(heirs) == 1:
                delivery.destination, delivery.due_at = heirs[0], now()
            else:
                unclaimed.add(delivery.destination)
    for address in sorted(unclaimed):
        log.warning("reports are waiting for %s, which is not a destination any more", address)
