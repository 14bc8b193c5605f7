"""`serve`, and its three parts as processes of their own."""

import logging
import signal
import sys
import threading

from dicom_worker.cli.options import SERVICE, with_settings
from dicom_worker.errors import DicomWorkerError
from dicom_worker.logs import configure_logging
from dicom_worker.settings import Queue, Settings

log = logging.getLogger(__name__)


@with_settings(*SERVICE)
def serve(settings: Settings) -> None:
    """Run listener, worker, delivery and the web port together."""
    _run(settings, listen=True, work=True, web=True)


@with_settings(*SERVICE)
def listen(settings: Settings) -> None:
    """Run the DICOM listener alone."""
    _run(settings, listen=True)


@with_settings(*SERVICE)
def worker(settings: Settings) -> None:
    """Run analysis, reporting and delivery alone, or those that --queues names."""
    if Queue.ANALYSE not in settings.queues:
        # pydicom would load this decoder, of 17 MB, which only analysis has a use for.
        sys.modules["gdcm"] = None  # type: ignore[assignment]
    _run(settings, work=True)


@with_settings(*SERVICE)
def web(settings: Settings) -> None:
    """Run the web port alone."""
    _run(settings, web=True)


def _run(
    settings: Settings, *, listen: bool = False, work: bool = False, web: bool = False
) -> None:
    from dicom_worker.cli.node import Node

    configure_logging()
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with Node(settings, listen=listen, work=work, web=web) as node:
        if listen:
            log.info("listening as %s@%s:%d", settings.ae_title, settings.host, node.port)
        if web:
            log.info("web page at http://%s:%d/", settings.web_host, node.web_port)
        if work:
            log.info("taking the queues %s", ", ".join(sorted(settings.queues)))
        if work and settings.queues != {Queue.ANALYSE}:
            addresses = ", ".join(each.address for each in settings.destination)
            log.info("reports go to %s", addresses or "the database only: no --destination is set")
        log.info("ready")
        while not stopping.wait(1):
            if not node.is_alive:
                raise DicomWorkerError("a worker thread has stopped; restart the service")
        log.info("stopping")
