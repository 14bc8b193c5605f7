"""What admins do to studies. Each only changes rows; a running worker does the rest."""

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.orm import Session

from dicom_worker.errors import DicomWorkerError
from dicom_worker.store.leases import start_over
from dicom_worker.store.tables import Delivery, Report, ReportObject, State, Study, now


def one_study(
    session: Session, *, study_uid: str | None, accession: str | None, patient: str | None
) -> Study:
    if not (study_uid or accession):
        raise DicomWorkerError("name the study by its UID or by --accession")
    given = {"study_uid": study_uid, "accession_number": accession, "patient_id": patient}
    query = select(Study).filter_by(
        **{column: value for column, value in given.items() if value is not None}
    )
    studies = session.scalars(query.order_by(Study.id).with_for_update()).all()
    if len(studies) != 1:
        advice = "; add the study's UID or --patient" if studies else ""
        raise DicomWorkerError(f"{len(studies) or 'no'} studies match{advice}")
    return studies[0]


def withdraw(session: Session, study: Study) -> None:
    """Its scans so far leave the record. Images that arrive for it later are reported as usual."""
    for scan in study.scans:
        scan.withdrawn_at = scan.withdrawn_at or now()
        scan.gather_key = None
    of_study = (
        select(ReportObject.id)
        .join(Report)
        .where(Report.study_id == study.id, Report.headline != "withdrawn")
    )
    cancel_deliveries(
        session, Delivery.object_id.in_(of_study), "withdrawn before it was delivered"
    )
    study.may_send = any(report.is_sent for report in study.reports)
    start_over(study, now())


def cancel_deliveries(session: Session, which: ColumnElement[bool], reason: str) -> None:
    session.execute(
        update(Delivery)
        .where(which, Delivery.due_at.is_not(None))
        .values(state=State.CANCELLED, due_at=None, holder=None, finished_at=now(), error=reason)
    )
