"""`/health` and `/metrics`. They need no login, so they hold no patient data."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
    SummaryMetricFamily,
)
from prometheus_client.registry import Collector
from sqlalchemy import Row
from sqlalchemy.exc import SQLAlchemyError

from dicom_worker import __version__
from dicom_worker.analysis.records import Status
from dicom_worker.errors import OutageError
from dicom_worker.jobs.broker import check_broker
from dicom_worker.jobs.context import Context
from dicom_worker.store.counters import totals
from dicom_worker.store.status import faults, overview, queues
from dicom_worker.store.tables import now
from dicom_worker.web.access import Service

router = APIRouter()


@router.get("/health")
def health(request: Request, context: Service) -> Response:
    checks = {name: is_well() for name, is_well in request.app.state.parts.items()}
    checks["disk"] = _free_bytes(context) >= context.settings.min_free_disk_mb * 2**20
    checks["images"] = context.files.fault is None
    checks["broker"] = _broker_answers(context)
    try:
        with context.database.read() as session:
            waiting = {queue.stage: queue.waiting for queue in queues(session)}
            checks["analysis"] = not faults(session)
    except SQLAlchemyError:
        waiting = None
    checks["database"] = waiting is not None
    is_well = all(checks.values())
    body = {
        "status": "ok" if is_well else "failing",
        "version": __version__,
        "checks": checks,
        "waiting": waiting,
    }
    return JSONResponse(body, 200 if is_well else 503)


@router.get("/metrics")
def metrics(context: Service) -> Response:
    return Response(generate_latest(_FromDatabase(context)), media_type=CONTENT_TYPE_LATEST)


@dataclass
class _FromDatabase(Collector):
    """So that any one web process speaks for every listener and worker."""

    context: Context

    def collect(self) -> Iterator[Metric]:
        with self.context.database.read() as session:
            state = overview(session, [each.address for each in self.context.settings.destination])
            yield from _totals(totals(session))
        ages = {
            q.stage: (now() - q.oldest).total_seconds() if q.oldest else 0 for q in state.queues
        }
        for name, about, label, values in (
            ("queue_length", "Work waiting.", "stage", {q.stage: q.waiting for q in state.queues}),
            (
                "queue_workers",
                "Workers that take it.",
                "queue",
                {q.queue: q.workers for q in state.queues},
            ),
            ("queue_age_seconds", "Age of the oldest waiting work.", "stage", ages),
            (
                "delivery_backlog",
                "Objects not yet delivered.",
                "destination",
                {o.destination: o.waiting for o in state.outboxes},
            ),
        ):
            gauge = GaugeMetricFamily(f"dicom_worker_{name}", about, labels=[label])
            for key, value in values.items():
                gauge.add_metric([key], value)
            yield gauge
        yield GaugeMetricFamily("dicom_worker_workers", "Workers seen lately.", len(state.workers))
        faulty = len(state.faults) + (not _broker_answers(self.context))
        yield GaugeMetricFamily("dicom_worker_faults", "Things of ours that are missing.", faulty)
        yield GaugeMetricFamily(
            "dicom_worker_disk_free_bytes", "In the data folder.", _free_bytes(self.context)
        )


def _totals(counters: Sequence[Row[str, str, int, float, datetime]]) -> Iterator[Metric]:
    received = CounterMetricFamily("dicom_worker_received", "Objects stored.", labels=["device"])
    last = GaugeMetricFamily(
        "dicom_worker_last_received_timestamp_seconds", "Latest object.", labels=["device"]
    )
    outcomes = {
        status.value: CounterMetricFamily(
            f"dicom_worker_{status}", f"Scans that ended as {status}.", labels=["device"]
        )
        for status in Status
    }
    stages = SummaryMetricFamily(
        "dicom_worker_stage_seconds", "Time in each stage.", labels=["stage"]
    )
    cdr = SummaryMetricFamily("dicom_worker_cdr", "CDRs of live scans.", labels=["device", "kind"])
    for name, device, count, total, updated_at in counters:
        family, _, member = name.partition(" ")
        if family == "received":
            received.add_metric([device], count)
            last.add_metric([device], updated_at.timestamp())
        elif family == "status":
            outcomes[member].add_metric([device], count)
        elif family == "stage":
            stages.add_metric([member], count, total)
        else:
            cdr.add_metric([device, member], count, total)
    yield from (received, last, *outcomes.values(), stages, cdr)


def _broker_answers(context: Context) -> bool:
    try:
        return not context.settings.broker_url or bool(check_broker(context.settings))
    except OutageError:
        return False


def _free_bytes(context: Context) -> int:
    try:
        return shutil.disk_usage(context.files.images).free
    except OSError:
        return 0
