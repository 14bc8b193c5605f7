"""Removes a patient entirely."""

from contextlib import closing

from sqlalchemy import delete, select

from dicom_worker.errors import DicomWorkerError
from dicom_worker.store.database import Database
from dicom_worker.store.files import FileStore
from dicom_worker.store.retention import files_of
from dicom_worker.store.tables import AuditEntry, Fetch, Instance, Scan, Study


def studies_of(database: Database, patient_id: str, issuer: str | None) -> list[int]:
    with database.read() as session:
        rows = session.execute(select(Study.id, Study.attributes).filter_by(patient_id=patient_id))
        issuers = {
            study_id: attributes.get("IssuerOfPatientID", "") for study_id, attributes in rows
        }
    if issuer is None and len(set(issuers.values())) > 1:
        raise DicomWorkerError(
            f"several patients have that id; give --issuer, one of {sorted({*issuers.values()})}"
        )
    if found := [study_id for study_id, its in issuers.items() if issuer in (None, its)]:
        return found
    raise DicomWorkerError("there is no such patient")


def erase(database: Database, files: FileStore, study_ids: list[int], user_name: str) -> None:
    """The files go before the commit, so that a crash leaves rows by which to erase again."""
    with database.write() as session:
        session.execute(
            select(Study.id).where(Study.id.in_(study_ids)).order_by(Study.id).with_for_update()
        )
        names = session.scalars(files_of(study_ids)).all()
        if names and not files.images.is_dir():
            raise DicomWorkerError(f"the images are not in {files.images}; check --data-dir")
        files.delete(names)
        series = select(Instance.series_uid).join(Scan).where(Scan.study_id.in_(study_ids))
        session.execute(delete(Fetch).where(Fetch.series_uid.in_(series)))
        session.execute(delete(Study).where(Study.id.in_(study_ids)))
        session.add_all(
            AuditEntry(user_name=user_name, action="erased", study_id=each) for each in study_ids
        )
    if database.is_sqlite:  # the write-ahead log still holds the old pages
        with closing(database.engine.raw_connection()) as connection:
            connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
