"""The task that takes one object out of the outbox. It backs off, but never gives up."""

import logging
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dicom_worker.jobs.context import Context
from dicom_worker.network import folder, mllp
from dicom_worker.network.errors import RefusedError, UnansweredError, UnreachableError
from dicom_worker.network.sender import Sender
from dicom_worker.peers import Destination, Transport
from dicom_worker.reports.derived import SOP_CLASSES, WRITTEN_AS
from dicom_worker.reports.hl7_message import addressed
from dicom_worker.store import outbox
from dicom_worker.store.counters import count
from dicom_worker.store.leases import Lease, longest_due
from dicom_worker.store.tables import Delivery, now

log = logging.getLogger(__name__)

_MOST_AT_ONCE = 50


class Courier:
    """Hands objects to one destination: over one association, where that speaks DICOM."""

    def __init__(self, context: Context, destination: Destination) -> None:
        self._context, self.destination = context, destination
        classes = (SOP_CLASSES[form] for form in destination.objects)
        expected = [(sop_class, WRITTEN_AS[sop_class]) for sop_class in classes]
        self._sender = Sender(context.settings, destination, expected)

    def close(self) -> None:
        self._sender.close()

    def also_due(self) -> Sequence[int]:
        """The deliveries that could share the association, if one is open."""
        if not self._sender.is_connected:
            return []
        with self._context.database.read() as session:
            address = self.destination.address
            due = longest_due(session, Delivery, _MOST_AT_ONCE, destination=address)
        return [delivery_id for delivery_id, _ in due]

    def hand_over(self, path: Path, is_still_ours: Callable[[], None]) -> None:
        settings, destination = self._context.settings, self.destination
        if destination.transport is Transport.DICOM:
            self._sender.send(path, is_still_ours)
            return
        is_still_ours()
        if destination.transport is Transport.FOLDER:
            folder.write(destination, path)
        elif destination.transport is Transport.MLLP:
            mllp.send(
                settings, destination, *addressed(path.read_bytes(), destination, settings.ae_title)
            )
        else:
            from dicom_worker.network import dicomweb  # its libraries cost a worker 10 MB

            dicomweb.store(destination, path)


def deliver(context: Context, courier: Courier, lease: Lease) -> None:
    database, destination = context.database, courier.destination
    with database.read() as session:
        delivery = outbox.with_its_report(session, lease.id)
        form, content, report = (
            delivery.object.form,
            delivery.object.content,
            delivery.object.report,
        )
        may_go = outbox.has_clear_way(session, delivery)
    if not may_go:
        with database.write() as session:
            may_go = outbox.clear_way(session, lease, report.study_id)
    if not may_go:
        return
    assert content
    try:
        with _as_file(content, context.files.spool) as path:
            courier.hand_over(path, lease.check)
    except (UnreachableError, RefusedError) as error:
        log.warning("study %d, attempt %d: %s", report.study_id, lease.attempt, error)
        was_refused = isinstance(error, RefusedError | UnansweredError)
        with database.write() as session:
            outbox.record_failure(
                session, lease, destination.address, str(error), was_refused=was_refused
            )
        return
    with database.write() as session:
        released = outbox.record_success(session, lease, destination.address, report.study_id)
        count(session, "stage delivery", amount=(now() - report.created_at).total_seconds())
    log.info("study %d: %s delivered to %s", report.study_id, form, destination.address)
    context.waker.wake_due(released)


@contextmanager
def _as_file(compressed: bytes, spool: Path) -> Iterator[Path]:
    """So that a worker's memory does not grow with its destinations."""
    inflater = zlib.decompressobj()
    with tempfile.NamedTemporaryFile(dir=spool) as file:
        while chunk := inflater.decompress(compressed, 2**20):
            file.write(chunk)
            compressed = inflater.unconsumed_tail
        file.flush()
        yield Path(file.name)


def take_up_destinations(context: Context) -> None:
    """At a worker's start, since the settings may have changed."""
    destinations = context.settings.destination
    with context.transition() as life:
        returned = outbox.newcomers(life.session, destinations)
        parked = outbox.readdress(life.session, destinations)
        if destinations:
            life.resume_corrections(returned)
    for address in sorted(parked):
        log.warning("reports for %s are parked: it is not a destination any more", address)
