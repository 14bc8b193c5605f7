"""Records an object that has arrived, and the work that it brings."""

import logging
from collections import defaultdict
from datetime import datetime, timedelta

from sqlalchemy import String, bindparam, delete, select, update
from sqlalchemy.exc import IntegrityError, SQLAlchemyError
from sqlalchemy.orm import Session

from dicom_worker.dicom.header import Header
from dicom_worker.jobs.broker import ANALYSE, COMPOSE
from dicom_worker.jobs.context import Context
from dicom_worker.network.listener import Arrival
from dicom_worker.store.counters import count
from dicom_worker.store.database import upsert
from dicom_worker.store.leases import start_over
from dicom_worker.store.settling import schedule_report
from dicom_worker.store.tables import Fetch, Instance, Scan, Sender, State, Study, now
from dicom_worker.text import searchable

log = logging.getLogger(__name__)

STILL_SENDING = timedelta(seconds=30)
"""How long an open connection holds a study's report back after its last object."""
_OTHER_PATIENT = "this study's UID was also received with another patient"
_OTHER_CONTENT = "this instance's UID was already received with other content"

# Built once: a device waits for each of these, and building one costs more than running it.
_UID = bindparam("uid", type_=String)
_LOCKED_STUDY = select(Study).filter_by(key=bindparam("key")).with_for_update()
_NAMESAKES = select(Study).filter_by(study_uid=_UID).order_by(Study.id)
_COPIES = select(Instance.sha256, Scan.study_id).join(Scan).where(Instance.sop_instance_uid == _UID)
_RUNNING_FETCH = select(Fetch).filter_by(series_uid=_UID, finished_at=None)


class Intake:
    def __init__(self, context: Context) -> None:
        self._settings, self._database = context.settings, context.database
        self._files, self._waker = context.files, context.waker
        self._studies_of: defaultdict[str, set[int]] = defaultdict(set)

    def accept(self, arrival: Arrival) -> None:
        """Returns only once the file and its row are both on disk."""
        header = Header.read(arrival.path, arrival.sop_class_uid, arrival.sop_instance_uid)
        if header.is_our_own:
            return
        file = self._files.keep(arrival.path)
        # If recording fails the file stays: a commit can succeed and its answer be lost.
        try:
            scan = self._record(arrival, header, file)
        except IntegrityError:  # another listener made the study's row at the same moment
            scan = self._record(arrival, header, file)
        if scan is None:
            self._files.path(file).unlink()
            return
        self._studies_of[arrival.connection].add(scan.study_id)
        if scan.gather_key is None and not scan.is_backfill:
            self._waker.wake(ANALYSE, scan.id)

    def connection_closed(self, connection: str) -> None:
        for study_id in sorted(self._studies_of.pop(connection, ())):
            try:
                self._stop_waiting(connection, study_id)
            except SQLAlchemyError:
                log.warning("study %d: could not record the end of a connection", study_id)

    def _stop_waiting(self, connection: str, study_id: int) -> None:
        with self._database.write() as session:
            study = session.get(Study, study_id, with_for_update=True)
            session.execute(delete(Sender).filter_by(connection=connection, study_id=study_id))
            if study is None or study.due_at is None:
                return
            is_due = schedule_report(session, study)
            gathering = update(Scan).filter_by(study_id=study_id, state=State.WAITING, attempts=0)
            gathered = gathering.where(Scan.gather_key.is_not(None)).values(due_at=study.quiet_at)
            released = session.execute(gathered.returning(Scan.id, Scan.is_backfill))
            scan_ids = [scan_id for scan_id, is_backfill in released if not is_backfill]
        if study.quiet_at <= now():
            for scan_id in scan_ids:
                self._waker.wake(ANALYSE, scan_id)
        if is_due:
            self._waker.wake(COMPOSE, study_id)

    def _record(self, arrival: Arrival, header: Header, file: str) -> Scan | None:
        """None for an exact resend."""
        profile = header.profile(self._settings.profile, arrival.calling_ae_title)
        settle = profile.settle_seconds if profile else None
        quiet_at = now() + timedelta(
            seconds=self._settings.settle_seconds if settle is None else settle
        )
        with self._database.write() as session:
            study = _locked_study(session, header, quiet_at)
            copies = session.execute(_COPIES, {"uid": header.sop_instance_uid}).all()
            if (arrival.digest, study.id) in copies:
                return None
            fetch = session.scalar(_RUNNING_FETCH, {"uid": header.series_uid})
            study.may_send |= fetch is None or fetch.may_send
            # A second copy never joins the first one's volume.
            earlier_here = sum(study_id == study.id for _, study_id in copies)
            gather_key = header.gather_key and f"{header.gather_key}/{earlier_here}"
            scan = (
                session.scalar(select(Scan).filter_by(study_id=study.id, gather_key=gather_key))
                if gather_key
                else None
            )
            scan = scan or Scan(
                study_id=study.id,
                gather_key=gather_key,
                kind=header.kind,
                laterality=header.laterality,
                device=header.device or arrival.calling_ae_title,
                is_backfill=fetch is not None,
                calling_ae_title=arrival.calling_ae_title,
            )
            if copies:
                scan.conflict = _OTHER_CONTENT
                log.warning("study %d: %s", study.id, _OTHER_CONTENT)
            session.add(scan)
            session.add(
                Instance(
                    scan=scan,
                    sop_instance_uid=header.sop_instance_uid,
                    sop_class_uid=header.sop_class_uid,
                    series_uid=header.series_uid,
                    sha256=arrival.digest,
                    size=arrival.size,
                    file=file,
                )
            )
            study.quiet_at = max(study.quiet_at, quiet_at)
            sending_until = max(now() + STILL_SENDING, study.quiet_at)
            start_over(scan, sending_until if gather_key else now())
            start_over(study, sending_until)
            upsert(
                session,
                Sender,
                connection=arrival.connection,
                study_id=study.id,
                until=sending_until,
            )
            count(session, "received", scan.device)
        return scan


def _locked_study(session: Session, header: Header, quiet_at: datetime) -> Study:
    """Whoever changes a study or its scans locks the study first, so there is no deadlock."""
    study = session.scalar(_LOCKED_STUDY, {"key": header.study_key})
    if study:
        # A later object may carry what the first one left out.
        known = {keyword: value for keyword, value in study.attributes.items() if value}
        _describe(study, {**header.attributes, **known})
        return study
    namesakes = session.scalars(_NAMESAKES, {"uid": header.study_uid}).all()
    study = Study(
        key=header.study_key,
        study_uid=header.study_uid,
        patient_key=header.patient_key,
        quiet_at=quiet_at,
    )
    _describe(study, dict(header.attributes))
    session.add(study)
    session.flush()
    if namesakes:
        log.warning("study %d: %s", study.id, _OTHER_PATIENT)
        for each in (*namesakes, study):
            each.conflict = _OTHER_PATIENT
    return study


def _describe(study: Study, attributes: dict[str, str]) -> None:
    day = attributes.get("StudyDate")
    study.attributes = attributes
    study.patient_id = attributes.get("PatientID", "")
    study.patient_name = attributes.get("PatientName", "")
    study.search_name = searchable(study.patient_name)
    study.accession_number = attributes.get("AccessionNumber", "")
    study.study_date = f"{day[:4]}-{day[4:6]}-{day[6:]}" if day else None
