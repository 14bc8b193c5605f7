"""One worker process: a Celery consumer for each task that it may do at once, and its chores.

A consumer takes a message only when it is free, so a fast machine takes more than a slow one, and a
destination that hangs holds up only its own consumer. To Celery's tools they are all one node.
"""

import ctypes
import os
import socket
import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from celery.worker.control import inspect_command

from dicom_worker.jobs.analysis_process import AnalysisProcess
from dicom_worker.jobs.attempts import Attempts
from dicom_worker.jobs.broker import celery_app, delivery_queue
from dicom_worker.jobs.context import Context
from dicom_worker.jobs.deliver import take_up_destinations
from dicom_worker.jobs.housekeeping import Heartbeat, repeat, seconds_between_tidying, tidy
from dicom_worker.jobs.sweeper import SWEEP_SECONDS, Sweeper
from dicom_worker.network.sender import hang_up
from dicom_worker.settings import Queue
from dicom_worker.tasks import Station

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_IDLE = "idle"
"""Nothing is sent to this queue, so its consumer is always free to answer Celery's tools."""


class Workers:
    def __init__(
        self,
        context: Context,
        queues: Collection[Queue],
        processes: Sequence[AnalysisProcess],
        composers: int,
    ) -> None:
        self._context, self._stopping = context, threading.Event()
        self._attempts = Attempts(context.database)
        self._heartbeat = Heartbeat(context, queues, processes)
        station = partial(Station, context=context, attempts=self._attempts)
        self._stations = [(str(Queue.ANALYSE), station(process=each)) for each in processes]
        if not processes:
            _return_large_blocks()
        if Queue.COMPOSE in queues:
            self._stations += [(Queue.COMPOSE, station())] * composers
        for process in processes:  # it raises here if the weights or the GPU are missing
            process.wait_until_ready()
        if Queue.DELIVER in queues:
            take_up_destinations(context)
            self._stations += [
                (delivery_queue(each.address), station(destination=each))
                for each in context.settings.destination
            ]
        chores: list[tuple[Callable[[], None], float]] = [
            (Sweeper(context, queues, len(processes)).sweep, SWEEP_SECONDS),
            (self._heartbeat.beat, 0.5),
        ]
        if processes:  # other workers need not have the image folder
            chores.append((partial(tidy, context), seconds_between_tidying(context)))
        self._threads = [
            *(self._consumer(*each) for each in self._stations),
            *([self._consumer(_IDLE, station())] if context.settings.broker_url else []),
            *(
                threading.Thread(target=repeat, args=(*chore, self._stopping), daemon=True)
                for chore in chores
            ),
        ]
        self._heartbeat.beat()
        for thread in self._threads:
            thread.start()

    @property
    def are_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def close(self) -> None:
        self._stopping.set()
        self._attempts.close()
        hang_up()
        self._heartbeat.sign_off()

    def _consumer(self, queue: str, station: Station) -> threading.Thread:
        # An app of its own, because a Celery worker narrows its whole app to its queues.
        app, speaks_for_all = celery_app(self._context.settings), queue == _IDLE
        app.station, app.all_queues = station, sorted({name for name, _ in self._stations})
        app.conf.worker_enable_remote_control = speaks_for_all
        worker = app.WorkController(
            hostname=f"dicom-worker-{os.getpid()}@{socket.gethostname()}",
            queues=[queue],
            pool="solo",
            concurrency=1,
            use_eventloop=False,  # kombu has one event loop a process
            without_heartbeat=not speaks_for_all,
            without_mingle=True,
            without_gossip=True,
        )

        def consume() -> None:
            app.set_current()  # for this thread: it is where Celery looks its tasks up
            worker.start()

        return threading.Thread(target=consume, name=queue, daemon=True)


def _return_large_blocks() -> None:
    """glibc would keep the memory of each page that was drawn or sent, in every thread."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 2**20)
        mallopt(_M_ARENA_MAX, 1)


@inspect_command()  # type: ignore[untyped-decorator]
def active_queues(state: Any) -> list[dict[str, Any]]:
    """Those of every consumer, in place of Celery's own answer for the one that is asked."""
    return [state.app.amqp.queues[name].as_dict(recurse=True) for name in state.app.all_queues]
