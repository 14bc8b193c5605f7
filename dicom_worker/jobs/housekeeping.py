"""What a worker does on a timer: says that it is alive, and enforces retention."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.exc import SQLAlchemyError

from dicom_worker.jobs.analysis_process import AnalysisProcess
from dicom_worker.jobs.context import Context
from dicom_worker.settings import Queue
from dicom_worker.store.retention import expire_images, sweep_leftovers
from dicom_worker.store.status import is_alive
from dicom_worker.store.tables import HEARTBEAT, Worker, now

log = logging.getLogger(__name__)

WORKER_NAME = f"{socket.gethostname()}:{os.getpid()}"


def repeat(chore: Callable[[], None], seconds: float, stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            chore()
        except Exception as error:
            log.warning("a periodic job failed (%s); trying again", type(error).__name__)
            stopping.wait(2)
        else:
            stopping.wait(seconds)


class Heartbeat:
    """Says at once when the worker comes to lack something, or has it again."""

    def __init__(
        self, context: Context, queues: Collection[Queue], processes: Sequence[AnalysisProcess]
    ) -> None:
        self._context, self._queues, self._processes = context, sorted(queues), processes
        self._fault: str | None = None
        self._next = 0.0

    def beat(self) -> None:
        faults = (self._context.files.fault or each.check() for each in self._processes)
        fault = next(filter(None, faults), None)
        if fault == self._fault and time.monotonic() < self._next:
            return
        with self._context.database.write() as session:
            session.merge(Worker(name=WORKER_NAME, seen_at=now(), queues=self._queues, fault=fault))
            dead = select(Worker.name).where(~is_alive()).with_for_update(skip_locked=True)
            session.execute(delete(Worker).where(Worker.name.in_(dead)))
        if fault != self._fault:
            log.warning(fault or "what was missing is back")
        self._fault, self._next = fault, time.monotonic() + HEARTBEAT.total_seconds()

    def sign_off(self) -> None:
        with suppress(SQLAlchemyError), self._context.database.write() as session:
            session.execute(delete(Worker).filter_by(name=WORKER_NAME))


def tidy(context: Context) -> None:
    if context.files.fault:
        return
    retention = timedelta(days=context.settings.retention_days)
    if count := expire_images(context.database, context.files, retention):
        log.info("deleted the source images of %d studies", count)
    idle = timedelta(seconds=context.settings.idle_seconds)
    sweep_leftovers(context.database, context.files, idle, retention)


def seconds_between_tidying(context: Context) -> float:
    return min(max(context.settings.retention_days * 86_400 / 10, 2), 3600)
