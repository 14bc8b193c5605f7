"""The broker only wakes workers. A message names a task and carries a row's id, nothing more."""

import logging
import queue
import ssl
import threading
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from celery import Celery
from kombu.exceptions import OperationalError

from dicom_worker.errors import DicomWorkerError, OutageError
from dicom_worker.settings import Queue, Settings
from dicom_worker.store.tables import Delivery, Rival, Scan, Study, Work, now

log = logging.getLogger(__name__)

MESSAGE_SECONDS = 15
"""After this a message is dropped; if its work is still due, the sweeper sends another."""
TASK_NAMES: dict[type[Work], str] = {
    Scan: "dicom_worker.analyse",
    Rival: "dicom_worker.compare",
    Study: "dicom_worker.compose",
    Delivery: "dicom_worker.deliver",
}


def delivery_queue(address: str) -> str:
    """Each destination has its own, so that a dead one delays no other."""
    return f"{Queue.DELIVER}.{address}"


class Call(NamedTuple):
    table: type[Work]
    work_id: int
    destination: str = ""


def celery_app(settings: Settings) -> Celery:
    app = Celery("dicom_worker", set_as_current=False, fixups=[])
    app.conf.update(celery_configuration(settings))
    return app


def celery_configuration(settings: Settings) -> dict[str, Any]:
    url = settings.broker_url.get_secret_value() if settings.broker_url else "memory://localhost"
    if not url.startswith(("memory://", "redis://", "rediss://", "redis+socket://")):
        raise DicomWorkerError("broker_url must be redis://... or rediss://...")
    # Left to itself, kombu accepts any certificate. `ssl_` options in the URL replace these.
    tls = {
        "ssl_cert_reqs": ssl.CERT_REQUIRED,
        "ssl_check_hostname": True,
        "ssl_ca_certs": settings.tls_ca_file and str(settings.tls_ca_file),
    }
    redis = {"global_keyprefix": "dicom-worker:", "socket_timeout": 10, "socket_connect_timeout": 3}
    is_shared = not url.startswith("memory")
    return {
        "broker_url": url,
        "broker_use_ssl": url.startswith("rediss://") and tls,
        "broker_transport_options": redis if is_shared else {"polling_interval": 0.01},
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "broker_channel_error_retry": True,
        "task_publish_retry": False,
        "task_serializer": "json",
        "accept_content": ["json"],
        "task_ignore_result": True,
        "worker_prefetch_multiplier": 1,
        "worker_send_task_events": is_shared,
    }


def check_broker(settings: Settings) -> str:
    with celery_app(settings).connection_for_write() as connection:
        try:
            connection.ensure_connection(max_retries=0)
        except OperationalError as error:
            raise OutageError(f"{connection.as_uri()} does not answer: {error}") from error
        return str(connection.as_uri()) if settings.broker_url else "none needed"


class Waker:
    """Sends from its own thread, so that a slow or dead broker holds nobody up."""

    def __init__(self, settings: Settings, own_queues: Collection[Queue] = ()) -> None:
        self._app = celery_app(settings)
        # With no broker a message stays in this process, where only its own workers can take it.
        self._heard = set(Queue if settings.broker_url else own_queues)
        self._outgoing: queue.Queue[Call] = queue.Queue(1000)
        threading.Thread(target=self._send_all, name="waker", daemon=True).start()

    def wake_due(self, rows: Iterable[Work]) -> None:
        """Past scans are left to the sweeper, which lets live ones go first."""
        for row in sorted(rows, key=lambda row: row.id):
            if row.due_at and row.due_at <= now() and not getattr(row, "is_backfill", False):
                self.wake(Call(type(row), row.id, getattr(row, "destination", "")))

    def wake(self, call: Call) -> None:
        if call.table.queue in self._heard:
            with suppress(queue.Full):
                self._outgoing.put_nowait(call)

    def _send_all(self) -> None:
        was_up = True
        while True:
            table, work_id, destination = self._outgoing.get()
            try:
                self._app.send_task(
                    TASK_NAMES[table],
                    (work_id,),
                    queue=delivery_queue(destination) if destination else table.queue,
                    expires=MESSAGE_SECONDS,
                )
                was_up = True
            except Exception:
                if was_up:
                    log.warning("the broker does not answer; work waits in the database")
                was_up = False
