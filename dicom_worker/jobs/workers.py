"""The Celery workers of one process: one for analysis, one for reports, one a destination."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sqlalchemy import delete
from sqlalchemy.exc import NoResultFound, SQLAlchemyError

from dicom_worker.jobs.analyse import analyse
from dicom_worker.jobs.analysis_process import AnalysisProcess
from dicom_worker.jobs.broker import ANALYSE, COMPOSE, celery_app, delivery_queue
from dicom_worker.jobs.compose import compose
from dicom_worker.jobs.context import Context
from dicom_worker.jobs.deliver import deliver, readdress_outbox
from dicom_worker.jobs.housekeeping import WORKER_NAME, beat, repeat, seconds_between_tidying, tidy
from dicom_worker.jobs.sweeper import SWEEP_SECONDS, Sweeper
from dicom_worker.store.leases import Lease, LeaseLostError, claim
from dicom_worker.store.tables import HEARTBEAT, Delivery, Scan, Study, Work, Worker, now

log = logging.getLogger(__name__)

_GRACE_SECONDS = 8


class Workers:
    def __init__(self, context: Context, process: AnalysisProcess) -> None:
        self._context = context
        self._stopping = threading.Event()
        self._in_hand: set[Lease] = set()
        readdress_outbox(context)
        self._threads = [
            self._consumer(ANALYSE, Scan, partial(analyse, context, process)),
            self._consumer(COMPOSE, Study, partial(compose, context)),
            *(
                self._consumer(
                    delivery_queue(each.address), Delivery, partial(deliver, context, each)
                )
                for each in context.settings.destination
            ),
            *(
                threading.Thread(target=repeat, args=(chore, seconds, self._stopping), daemon=True)
                for chore, seconds in (
                    (Sweeper(context).sweep, SWEEP_SECONDS),
                    (partial(beat, context), HEARTBEAT.total_seconds()),
                    (partial(tidy, context), seconds_between_tidying(context)),
                )
            ),
        ]
        for thread in self._threads:
            thread.start()

    @property
    def are_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def close(self) -> None:
        """Finishes the work in hand, or hands it back for another worker to take at once."""
        self._stopping.set()
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._in_hand and time.monotonic() < deadline:
            time.sleep(0.02)
        for lease in list(self._in_hand):
            with (
                suppress(LeaseLostError, SQLAlchemyError),
                self._context.database.write() as session,
            ):
                lease.put_off(session, now())
        with suppress(SQLAlchemyError), self._context.database.write() as session:
            session.execute(delete(Worker).filter_by(name=WORKER_NAME))

    def _consumer(
        self, queue: str, table: type[Work], job: Callable[[Lease], None]
    ) -> threading.Thread:
        # An app of its own, because a Celery worker narrows its whole app to its queues.
        app = celery_app(self._context.settings)

        def task(work_id: int) -> None:
            self._attempt(table, work_id, job)

        app.task(task, name=queue.partition(".")[0], shared=False)
        worker = app.WorkController(
            hostname=f"{queue}@{socket.gethostname()}".replace("%", ""),
            queues=[queue],
            pool="solo",
            concurrency=1,
            use_eventloop=False,  # kombu has one event loop a process
            without_heartbeat=True,
            without_mingle=True,
            without_gossip=True,
        )

        def consume() -> None:
            app.set_current()  # for this thread: it is where Celery looks its tasks up
            worker.start()

        return threading.Thread(target=consume, name=queue, daemon=True)

    def _attempt(self, table: type[Work], work_id: int, job: Callable[[Lease], None]) -> None:
        if self._stopping.is_set():
            return
        try:
            with claim(self._context.database, table, work_id) as lease:
                if lease:
                    self._hold(lease, job)
        except (LeaseLostError, NoResultFound):
            pass  # the work changed, or was erased, while it was being done
        except SQLAlchemyError:
            log.warning("%s %d: the database does not answer", table.__tablename__, work_id)

    def _hold(self, lease: Lease, job: Callable[[Lease], None]) -> None:
        self._in_hand.add(lease)
        try:
            job(lease)
        except (LeaseLostError, NoResultFound):
            raise
        except Exception as error:
            log.exception("%s %d, attempt %d", lease.table.__tablename__, lease.id, lease.attempt)
            with self._context.database.write() as session:
                lease.retry_later(session, f"internal error ({type(error).__name__})")
        finally:
            self._in_hand.discard(lease)
