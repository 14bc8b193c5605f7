"""The task that measures one scan."""

import logging
import time

from sqlalchemy.orm import Session

from dicom_worker.analysis.records import Result, headline_ratio
from dicom_worker.dicom.header import Header
from dicom_worker.dicom.request import Request
from dicom_worker.errors import DicomWorkerError
from dicom_worker.jobs.analysis_process import AnalysisProcess, InterruptedAnalysisError
from dicom_worker.jobs.broker import COMPOSE
from dicom_worker.jobs.context import Context
from dicom_worker.store.counters import count
from dicom_worker.store.leases import Lease
from dicom_worker.store.results import save_result
from dicom_worker.store.settling import schedule_report
from dicom_worker.store.tables import Scan, Study

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 4


def analyse(context: Context, process: AnalysisProcess, lease: Lease) -> None:
    with context.database.read() as session:
        scan = session.get_one(Scan, lease.id)
        paths = [context.files.path(each.file) for each in scan.instances if each.file]
    request = Request(paths=paths)
    if profiles := context.settings.profile:
        profile = Header.read(paths[0]).profile(profiles, scan.calling_ae_title)
        request = request.completed_by(profile)
    error, started = None, time.monotonic()
    if lease.attempt > MAX_ATTEMPTS:
        error = (
            f"gave up after {MAX_ATTEMPTS} attempts: {scan.error or 'each one killed its worker'}"
        )
        examined = request.refused(DicomWorkerError(error))
    else:
        try:
            examined = process.examine(request)
        except InterruptedAnalysisError as interruption:
            log.warning("scan %d, attempt %d: %s", scan.id, lease.attempt, interruption)
            with context.database.write() as session:
                lease.retry_later(session, str(interruption))
            return
    with context.database.write() as session:
        study = session.get_one(Study, scan.study_id, with_for_update=True)
        lease.finish(session, error)
        save_result(session, scan.id, examined)
        is_due = schedule_report(session, study)
        _count(session, scan, examined.result, time.monotonic() - started)
    log.info("scan %d of study %d: %s", scan.id, study.id, examined.result.status)
    if is_due:
        context.waker.wake(COMPOSE, study.id)


def _count(session: Session, scan: Scan, result: Result, seconds: float) -> None:
    count(session, "stage analysis", amount=seconds)
    count(session, f"status {result.status}", scan.device)
    if result.flag and not scan.is_backfill:
        count(
            session,
            f"cdr {result.kind}",
            scan.device,
            result.measurements[headline_ratio(result.measurements)],
        )
