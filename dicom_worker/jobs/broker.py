"""The broker only wakes workers. A message names a task and carries a row's id, nothing more."""

import logging
import queue
import threading
from contextlib import suppress

from celery import Celery

from dicom_worker.errors import DicomWorkerError
from dicom_worker.settings import Settings

log = logging.getLogger(__name__)

ANALYSE, COMPOSE, DELIVER = "analyse", "compose", "deliver"
MESSAGE_SECONDS = 15
"""After this a message is dropped; if its work is still due, the sweeper sends another."""


def delivery_queue(address: str) -> str:
    """Each destination has its own, so that a dead one delays no other."""
    return f"{DELIVER}.{address}"


def celery_app(settings: Settings) -> Celery:
    url = settings.broker_url.get_secret_value() if settings.broker_url else "memory://localhost"
    if not url.startswith(("memory://", "redis://", "rediss://", "redis+socket://")):
        raise DicomWorkerError("broker_url must be redis://... or rediss://...")
    app = Celery("dicom_worker", set_as_current=False, fixups=[])
    app.conf.update(
        broker_url=url,
        broker_transport_options=(
            {"polling_interval": 0.01}
            if url.startswith("memory")
            else {
                "global_keyprefix": "dicom-worker:",
                "socket_timeout": 10,
                "socket_connect_timeout": 3,
            }
        ),
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        task_publish_retry=False,
        task_serializer="json",
        accept_content=["json"],
        task_ignore_result=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
    )
    return app


class Waker:
    """Sends from its own thread, so that a slow or dead broker holds nobody up."""

    def __init__(self, settings: Settings) -> None:
        self._app = celery_app(settings)
        self._outgoing: queue.Queue[tuple[str, int]] = queue.Queue(1000)
        threading.Thread(target=self._send_all, name="waker", daemon=True).start()

    def wake(self, queue_name: str, work_id: int) -> None:
        with suppress(queue.Full):
            self._outgoing.put_nowait((queue_name, work_id))

    def _send_all(self) -> None:
        was_up = True
        while True:
            queue_name, work_id = self._outgoing.get()
            try:
                task = queue_name.partition(".")[0]
                self._app.send_task(task, (work_id,), queue=queue_name, expires=MESSAGE_SECONDS)
                was_up = True
            except Exception:
                if was_up:
                    log.warning("the broker does not answer; work waits in the database")
                was_up = False
