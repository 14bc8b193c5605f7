"""What a worker does on a timer: says that it is alive, and enforces retention."""

import logging
import os
import socket
import threading
from collections.abc import Callable
from datetime import timedelta

from sqlalchemy import delete

from dicom_worker.jobs.context import Context
from dicom_worker.store.retention import expire_images, sweep_leftovers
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


def beat(context: Context) -> None:
    with context.database.write() as session:
        session.merge(Worker(name=WORKER_NAME, seen_at=now()))
        session.execute(delete(Worker).where(Worker.seen_at < now() - 3 * HEARTBEAT))


def tidy(context: Context) -> None:
    retention = timedelta(days=context.settings.retention_days)
    if count := expire_images(context.database, context.files, retention):
        log.info("deleted the source images of %d studies", count)
    idle = timedelta(seconds=context.settings.idle_seconds)
    sweep_leftovers(context.database, context.files, idle, retention)


def seconds_between_tidying(context: Context) -> float:
    return min(max(context.settings.retention_days * 86_400 / 10, 2), 3600)
