"""The Celery app and its tasks. Each task carries the id of a row, and no patient data.

`dicom-worker worker` runs them. `app` is for Celery's own tools, such as
`celery -A dicom_worker.tasks inspect ping`; it reads the same settings as every command.
"""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from celery import Celery, Task, bootsteps, shared_task

from dicom_worker.errors import DicomWorkerError
from dicom_worker.jobs.analyse import analyse as analyse_scan
from dicom_worker.jobs.analysis_process import AnalysisProcess
from dicom_worker.jobs.attempts import Attempts
from dicom_worker.jobs.broker import TASK_NAMES, celery_configuration
from dicom_worker.jobs.compare import compare as compare_rival
from dicom_worker.jobs.compose import compose as compose_report
from dicom_worker.jobs.context import Context
from dicom_worker.jobs.deliver import Courier
from dicom_worker.jobs.deliver import deliver as deliver_object
from dicom_worker.peers import Destination
from dicom_worker.settings import CONFIG_VARIABLE, load_settings
from dicom_worker.store.tables import Delivery, Rival, Scan, Study, Work


@dataclass(frozen=True, kw_only=True)
class Station:
    """What one consumer works with."""

    context: Context
    attempts: Attempts
    process: AnalysisProcess | None = None
    destination: Destination | None = None


class AttemptFailedError(DicomWorkerError):
    """Tells Celery's tools of a failure. The database decides whether it is tried again."""


def _task(table: type[Work]) -> Callable[[Callable[[Task, int], str]], Any]:
    decorate: Callable[..., Any] = shared_task(
        name=TASK_NAMES[table], bind=True, throws=(AttemptFailedError,)
    )
    return decorate


@_task(Scan)
def analyse(task: Task, scan_id: int) -> str:
    return _attempt(task, Scan, scan_id, analyse_scan, task.app.station.process)


@_task(Rival)
def compare(task: Task, rival_id: int) -> str:
    return _attempt(task, Rival, rival_id, compare_rival, task.app.station.process)


@_task(Study)
def compose(task: Task, study_id: int) -> str:
    return _attempt(task, Study, study_id, compose_report)


@_task(Delivery)
def deliver(task: Task, delivery_id: int) -> str:
    station = task.app.station
    with closing(Courier(station.context, station.destination)) as courier:
        outcome = _attempt(task, Delivery, delivery_id, deliver_object, courier)
        for other in courier.also_due():
            _attempt(task, Delivery, other, deliver_object, courier)
    return outcome


def _attempt(
    task: Task, table: type[Work], work_id: int, job: Callable[..., None], *tools: object
) -> str:
    station: Station = task.app.station
    lease = station.attempts.make(table, work_id, partial(job, station.context, *tools))
    if lease and lease.trouble:
        raise AttemptFailedError(lease.trouble)
    return "done" if lease else "nothing to do"


def _configuration_for_tools() -> dict[str, Any]:
    config = os.environ.get(CONFIG_VARIABLE)
    try:
        settings = load_settings(
            Path(config) if config else None, broker_url=os.environ.get("CELERY_BROKER_URL")
        )
        if settings.broker_url is None:
            raise DicomWorkerError(f"set {CONFIG_VARIABLE} to a file with the workers' broker_url")
        return celery_configuration(settings)
    except DicomWorkerError as error:
        raise SystemExit(f"error: {error}") from None


class _NoPlainWorker(bootsteps.Step):  # type: ignore[misc]
    def __init__(self, *_: object, **__: object) -> None:
        raise SystemExit("error: start a worker with `dicom-worker worker`")


app = Celery("dicom_worker", set_as_current=False, fixups=[])
app.add_defaults(_configuration_for_tools)
app.steps["worker"].add(_NoPlainWorker)
