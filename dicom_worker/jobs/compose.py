"""The task that writes a study's report once the study is quiet."""

import hashlib
import json
import logging
import time

from imagecodecs import zlibng_encode
from sqlalchemy import select, update

from dicom_worker.analysis.study import Headline, Source, StudyFindings
from dicom_worker.dicom.derived import Revision, to_bytes
from dicom_worker.dicom.outputs import report_objects
from dicom_worker.jobs.broker import delivery_queue
from dicom_worker.jobs.context import Context
from dicom_worker.settings import Form
from dicom_worker.store.counters import count
from dicom_worker.store.findings import findings_of
from dicom_worker.store.leases import Lease
from dicom_worker.store.settling import busy_until
from dicom_worker.store.tables import (
    Delivery,
    Report,
    ReportObject,
    Scan,
    StoredResult,
    Study,
)

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 6


def compose(context: Context, lease: Lease) -> None:
    database, settings, started = context.database, context.settings, time.monotonic()
    if lease.attempt > MAX_ATTEMPTS:
        log.error("study %d: gave up composing its report", lease.id)
        with database.write() as session:
            lease.finish(session, f"the report could not be composed in {MAX_ATTEMPTS} attempts")
        return
    with database.read() as session:
        study = session.get_one(Study, lease.id)
        not_before = busy_until(session, study)
        if not_before is None:
            findings = findings_of(session, study, settings.thresholds)
            report = _new_report(context, study, findings)
    # Anything that changed the study meanwhile took the lease away, so none of this commits.
    with database.write() as session:
        if not_before:
            lease.put_off(session, not_before)
            return
        lease.finish(
            session, headline=findings.headline if findings.eyes or findings.withdrawn else None
        )
        of_study = StoredResult.scan_id.in_(select(Scan.id).filter_by(study_id=study.id))
        speaks = StoredResult.id.in_([eye.scans[0].result_id for eye in findings.eyes])
        session.execute(update(StoredResult).where(of_study).values(speaks_for_eye=speaks))
        if report is None:
            return
        is_suspect = findings.headline is Headline.GLAUCOMA_SUSPECT
        session.execute(update(Study).filter_by(id=study.id).values(urgency=int(is_suspect)))
        session.add(report)
        count(session, "stage report", amount=time.monotonic() - started)
    log.info("study %d: revision %d composed", study.id, report.revision)
    for each in report.objects:
        for delivery in each.deliveries:
            context.waker.wake(delivery_queue(delivery.destination), delivery.id)


def _new_report(context: Context, study: Study, findings: StudyFindings) -> Report | None:
    fingerprint = _fingerprint(findings)
    destinations = context.settings.destination if study.may_send else ()
    sent = [report for report in study.reports if report.is_sent]
    last = (sent if destinations else study.reports)[-1:]
    # Without attributes nothing could be parsed, so there is no patient to report to.
    if (
        not (findings.eyes or findings.withdrawn)
        or not study.attributes
        or (last and last[0].fingerprint == fingerprint)
    ):
        return None
    revision = Revision(
        study_uid=study.study_uid,
        attributes=study.attributes,
        number=len(study.reports) + 1,
        predecessor=_as_source(last[0].objects[0]) if last else None,
    )
    # A retraction must arrive even where only outlines are wanted, which cannot say it.
    wanted = {
        each.address: each.objects
        | ({Form.SR} if findings.withdrawn and each.objects == {Form.SEG} else set())
        for each in destinations
    }
    objects = [
        ReportObject(
            form=form,
            sop_class_uid=str(dataset.SOPClassUID),
            sop_instance_uid=str(dataset.SOPInstanceUID),
            series_uid=str(dataset.SeriesInstanceUID),
            content=bytes(zlibng_encode(to_bytes(dataset), level=1)),
            deliveries=[
                Delivery(destination=address) for address, forms in wanted.items() if form in forms
            ],
        )
        for form, dataset in report_objects(findings, revision, frozenset().union(*wanted.values()))
    ]
    return Report(
        study_id=study.id,
        revision=revision.number,
        headline=findings.headline,
        is_sent=bool(destinations),
        fingerprint=fingerprint,
        objects=objects,
    )


def _as_source(sent: ReportObject) -> Source:
    return Source(
        sop_class_uid=sent.sop_class_uid,
        sop_instance_uid=sent.sop_instance_uid,
        series_uid=sent.series_uid,
    )


def _fingerprint(findings: StudyFindings) -> str:
    scans = [
        (
            sorted(s.sop_instance_uid for s in scan.sources),
            scan.result.laterality,
            scan.result.status,
            scan.result.flag,
            scan.result.measurements,
        )
        for eye in findings.eyes
        for scan in eye.scans
    ]
    return hashlib.sha256(
        json.dumps([findings.headline, scans, len(findings.withdrawn)], sort_keys=True).encode()
    ).hexdigest()
