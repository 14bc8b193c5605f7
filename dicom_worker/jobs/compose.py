"""The task that writes a study's report once the study is quiet."""

import hashlib
import json
import logging
import time
from collections.abc import Sequence

from imagecodecs import zlibng_encode
from sqlalchemy.orm import Session

from dicom_worker.findings.study import StudyFindings
from dicom_worker.jobs.context import Context
from dicom_worker.reports.derived import Revision, to_bytes
from dicom_worker.reports.outputs import report_objects
from dicom_worker.settings import Destination, Form, Settings
from dicom_worker.store.counters import count
from dicom_worker.store.findings import findings_of
from dicom_worker.store.leases import Lease
from dicom_worker.store.lifecycle import must_send
from dicom_worker.store.results import source_of
from dicom_worker.store.settling import busy_until
from dicom_worker.store.tables import Delivery, Report, ReportObject, Study

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 6


def compose(context: Context, lease: Lease) -> None:
    database, settings, started = context.database, context.settings, time.monotonic()
    if lease.attempt > MAX_ATTEMPTS:
        log.error("study %d: gave up composing its report", lease.id)
        lease.trouble = f"the report could not be composed in {MAX_ATTEMPTS} attempts"
        with database.write() as session:
            lease.finish(session, lease.trouble)
        return
    with database.read() as session:
        study = session.get_one(Study, lease.id)
        not_before = busy_until(session, study)
        if not_before is None:
            findings = findings_of(session, study, settings.thresholds)
            reports = _reports_due(session, settings, study, findings)
    # Anything that changed the study meanwhile took the lease away, so none of this commits.
    with context.transition() as life:
        if not_before:
            lease.put_off(life.session, not_before)
            return
        life.record_reports(lease, findings, reports, can_send=bool(settings.destination))
        if reports:
            count(life.session, "stage report", amount=time.monotonic() - started)
    for report in reports:
        log.info("study %d: revision %d composed", study.id, report.revision)


def _reports_due(
    session: Session, settings: Settings, study: Study, findings: StudyFindings
) -> list[Report]:
    """One to send, if one is owed and would say something new. And one to keep, if the latest does
    not give the present results."""
    if not study.attributes:  # nothing could be parsed, so there is no patient to report to
        return []
    reports, sent = list(study.reports), study.last_sent
    if settings.destination and must_send(study):
        released = findings
        if any(scan.result and scan.result.is_withheld for scan in study.scans):
            released = findings_of(session, study, settings.thresholds, to_send=True)
        is_known = sent and _gives(sent, study, released) and sent.quoted == _quoted(released)
        if (released.eyes or (sent and released.withdrawn)) and not is_known:
            reports.append(_report(study, released, reports, sent, settings.destination))
    latest = reports[-1] if reports else None
    if (findings.eyes or findings.withdrawn) and not (latest and _gives(latest, study, findings)):
        reports.append(_report(study, findings, reports, latest, ()))
    return reports[len(study.reports) :]


def _gives(report: Report, study: Study, findings: StudyFindings) -> bool:
    return (
        not report.is_retracted
        and report.attributes == study.attributes
        and report.fingerprint == _fingerprint(findings)
    )


def _report(
    study: Study,
    findings: StudyFindings,
    earlier: Sequence[Report],
    predecessor: Report | None,
    destinations: Sequence[Destination],
) -> Report:
    revision = Revision(
        study_uid=study.study_uid,
        attributes=study.attributes,
        number=earlier[-1].revision + 1 if earlier else 1,
        predecessor=source_of(predecessor.objects[0]) if predecessor else None,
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
        fingerprint=_fingerprint(findings),
        attributes=study.attributes,
        quoted=_quoted(findings),
        objects=objects,
    )


def _quoted(findings: StudyFindings) -> list[list[object]]:
    return [[eye.title, *earlier] for eye in findings.eyes for earlier in eye.cdr_history]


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
