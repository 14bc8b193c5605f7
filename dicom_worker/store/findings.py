"""What a study's rows add up to, with the patient's earlier results that compare with them."""

from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicom_worker.analysis.flags import Thresholds
from dicom_worker.analysis.records import Status
from dicom_worker.analysis.study import (
    Examined,
    EyeFinding,
    Source,
    StudyFindings,
    best_first,
    summarise,
)
from dicom_worker.analysis.trend import Earlier
from dicom_worker.store.results import load_examined
from dicom_worker.store.tables import Scan, StoredResult, Study


def findings_of(session: Session, study: Study, thresholds: Thresholds) -> StudyFindings:
    standing: dict[int, Examined] = {}
    holder: dict[Source, int] = {}
    withdrawn: list[Source] = []
    for scan in (each for each in study.scans if each.result):
        examined = load_examined(scan)
        if scan.withdrawn_at:
            withdrawn += (
                examined.sources if examined.result.status is not Status.UNSUPPORTED else ()
            )
            continue
        # Where one UID came with two contents, the first copy that could be read stands.
        twins = {
            holder[source] for source in examined.sources if source in holder
        } & standing.keys()
        if all(standing[twin].result.status is Status.FAILED for twin in twins):
            for twin in twins:
                del standing[twin]
            standing[scan.id] = examined
            holder |= dict.fromkeys(examined.sources, scan.id)
    findings = summarise(list(standing.values()), thresholds, withdrawn)
    eyes = [
        replace(eye, date=study.study_date, history=_history(session, study, eye))
        for eye in findings.eyes
    ]
    return replace(findings, eyes=eyes)


def _history(session: Session, study: Study, eye: EyeFinding) -> list[Earlier]:
    """Oldest first, one for each earlier day."""
    scan = eye.scans[0]
    if not (study.patient_key and study.study_date and scan.result.laterality and scan.result.flag):
        return []
    comparable = (
        select(Scan, Study.study_date, Study.attributes)
        .join(Study)
        .join(StoredResult)
        .where(
            Study.patient_key == study.patient_key,
            Study.study_date < study.study_date,
            Scan.device == scan.device,
            Scan.withdrawn_at.is_(None),
            Scan.conflict.is_(None),
            StoredResult.is_current,
            StoredResult.status == Status.MEASURED,
            StoredResult.laterality == scan.result.laterality,
            StoredResult.pattern == scan.pattern,
            StoredResult.model_version == scan.result.model_version,
        )
        .order_by(Study.study_date)
    )
    days: dict[str, list[Examined]] = {}
    for earlier, day, attributes in session.execute(comparable):
        # An id that was mistyped, or is used for anyone, shows in the birth dates.
        if len({each["PatientBirthDate"] for each in (attributes, study.attributes)} - {""}) < 2:
            days.setdefault(str(day), []).append(load_examined(earlier, with_views=False))
    return [
        Earlier(date=day, measurements=best_first(scans)[0].result.measurements)
        for day, scans in days.items()
    ]
