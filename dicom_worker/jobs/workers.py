"""The Celery workers of one process: one for analysis, one for reports, one a destination."""

import logging
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from sqlalchemy import delete
from sqlalchemy.exc import SQLAlchemyError

from dicom_worker.jobs.analyse import analyse
from dicom_worker.jobs.analysis_process import AnalysisProcess
from dicom_worker.jobs.attempts import Job, attempt
from dicom_worker.jobs.broker import TASKS, celery_app, queue_of
from dicom_worker.jobs.compare import compare
from dicom_worker.jobs.compose import compose
from dicom_worker.jobs.context import Context
from dicom_worker.jobs.deliver import deliver, take_up_destinations
from dicom_worker.jobs.housekeeping import (
    WORKER_NAME,
    Heartbeat,
    repeat,
    seconds_between_tidying,
    tidy,
)
from dicom_worker.jobs.sweeper import SWEEP_SECONDS, Sweeper
from dicom_worker.network.sender import hang_up
from dicom_worker.store.leases import Lease, LeaseLostError
from dicom_worker.store.tables import Delivery, Rival, Scan, Study, Work, Worker, now

log = logging.getLogger(__name__)

_GRACE_SECONDS = {Scan: 8, Rival: 8, Study: 8, Delivery: 3}


class Workers:
    def __init__(self, context: Context, process: AnalysisProcess) -> None:
        self._context = context
        self._stopping = threading.Event()
        self._in_hand: set[Lease] = set()
        take_up_destinations(context)
        analysis = {Scan: analyse, Rival: compare}
        self._threads = [
            self._consumer({t: partial(job, context, process) for t, job in analysis.items()}),
            self._consumer({Study: partial(compose, context)}),
            *(
                self._consumer({Delivery: partial(deliver, context, each)}, each.address)
                for each in context.settings.destination
            ),
            *(
                threading.Thread(target=repeat, args=(chore, seconds, self._stopping), daemon=True)
                for chore, seconds in (
                    (Sweeper(context).sweep, SWEEP_SECONDS),
                    (Heartbeat(context, process).beat, 0.5),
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
        started = time.monotonic()
        while any(time.monotonic() - started < _GRACE_SECONDS[e.table] for e in [*self._in_hand]):
            time.sleep(0.02)
        for lease in list(self._in_hand):
            with (
                suppress(LeaseLostError, SQLAlchemyError),
                self._context.database.write() as session,
            ):
                lease.put_off(session, now())
        hang_up()
        with suppress(SQLAlchemyError), self._context.database.write() as session:
            session.execute(delete(Worker).filter_by(name=WORKER_NAME))

    def _consumer(self, jobs: Mapping[type[Work], Job], destination: str = "") -> threading.Thread:
        # An app of its own, because a Celery worker narrows its whole app to its queues.
        app = celery_app(self._context.settings)
        (queue,) = {queue_of(table, destination) for table in jobs}

        def register(table: type[Work]) -> None:
            @app.task(name=TASKS[table], shared=False)  # type: ignore[untyped-decorator]
            def task(work_id: int) -> None:
                self._attempt(table, work_id, jobs[table])

        for table in jobs:
            register(table)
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

    def _attempt(self, table: type[Work], work_id: int, job: Job) -> None:
        if not self._stopping.is_set():
            attempt(self._context.database, table, work_id, job, self._in_hand)
