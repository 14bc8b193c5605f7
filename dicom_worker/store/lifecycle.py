"""The life of a study: every transition by name, and with it every change to a schedule.

A report is sent for one of two reasons, and for no other. It was *promised*, by a live image or by
a command with `--send`. Or an earlier one was sent, and what that rested on was *corrected*.
Whoever changes a study or its scans locks the study first.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement, bindparam, delete, or_, select
from sqlalchemy.orm import Session

from dicom_worker.analysis.records import Examined, Status
from dicom_worker.analysis.thresholds import Thresholds
from dicom_worker.findings.study import StudyFindings
from dicom_worker.store import filing, outbox, patients, results, reviews, settling, signing
from dicom_worker.store.counters import count
from dicom_worker.store.database import Database, lock_names, lock_rows, upsert
from dicom_worker.store.files import FileStore
from dicom_worker.store.filing import Comparison, Received
from dicom_worker.store.findings import findings_of
from dicom_worker.store.identity import Attributes, Verdict
from dicom_worker.store.leases import LONGEST_WAIT, Lease, cancel, start_over
from dicom_worker.store.tables import (
    Instance,
    Report,
    Review,
    Rival,
    Scan,
    Sender,
    State,
    StoredResult,
    Study,
    Work,
    now,
)

_LOCK_ALL = (
    select(Study.id)
    .where(or_(Study.study_uid == bindparam("uid"), Study.id.in_(bindparam("holders"))))
    .order_by(Study.id)
    .with_for_update()
)
_CAME_BACK = "a withdrawn image was sent again; if it is this patient's, `restore` brings it back"


@dataclass(frozen=True, kw_only=True)
class Origin:
    """How an object came."""

    connection: str = ""
    settle: timedelta = timedelta(0)
    is_live: bool
    may_send: bool


@contextmanager
def transition(database: Database, files: FileStore) -> Iterator["Lifecycle"]:
    """One transaction. Files that it has no more use for go once it has committed."""
    with database.write() as session:
        yield (life := Lifecycle(session, files))
    files.delete(life.discarded)


class Lifecycle:
    def __init__(self, session: Session, files: FileStore) -> None:
        self.session, self._files = session, files
        self.scheduled: set[Work] = set()
        self.discarded: list[str | None] = []

    def lock(self, *which: ColumnElement[bool]) -> Sequence[Study]:
        studies = select(Study).where(*which).order_by(Study.id).with_for_update()
        return self.session.scalars(studies.execution_options(populate_existing=True)).all()

    # What devices and archives do

    def receive(self, received: Received, origin: Origin) -> None:
        copies = self._lock_copies(received)
        for copy in reversed(copies):
            if (copy.sha256, copy.attributes) == (received.sha256, received.attributes):
                self._resent(copy, received, origin)
                return
        if copies:
            study = copies[-1].scan.study
            rival = Rival(
                sop_instance_uid=received.sop_instance_uid,
                study_uid=received.study_uid,
                study_id=study.id,
                file=received.file,
                received=asdict(received),
                is_live=origin.is_live,
                may_send=origin.may_send,
            )
            self.session.add(rival)
            self.scheduled.add(rival)
        else:
            scan = filing.file_image(self.session, received).scan
            self._changed(scan, origin)
            study, scan.conflict = scan.study, _CAME_BACK if scan.withdrawn_at else scan.conflict
        self._hear(study, origin)
        count(self.session, "received", received.device)

    def hang_up(self, connection: str) -> None:
        sending = select(Sender.study_id).filter_by(connection=connection)
        studies = self.lock(Study.id.in_(sending))
        self.session.execute(delete(Sender).filter_by(connection=connection))
        for study in (each for each in studies if each.due_at):
            self._schedule(study)

    # What workers do

    def record_comparison(self, lease: Lease, comparison: Comparison) -> Verdict:
        received = comparison.received
        self._lock_copies(received)
        lease.renew(self.session)
        rival = self.session.get_one(Rival, lease.id)
        waiting = self.lock(or_(Study.id == rival.study_id, Study.study_uid == rival.study_uid))
        self.session.delete(rival)
        if behind := filing.next_rival(self.session, received.sop_instance_uid):
            start_over(behind, now())
            self.scheduled.add(behind)
        origin = Origin(is_live=rival.is_live, may_send=rival.may_send)
        filed = filing.file_copy(self.session, comparison)
        study = filed.copy.scan.study
        if filed.copy.file != received.file:
            self.discarded.append(received.file)
        if filed.replaced:
            self.discarded.append(filed.replaced.file)
            filed.replaced.file = None
        for scan in filed.changed:
            self._changed(scan, origin)
        if filed.is_stale:
            if filed.verdict is Verdict.CORRECTION and filed.copy.scan.is_corrected_by_hand:
                results.set_aside(self.session, filed.copy.scan)
            filed.copy.scan.may_send = origin.may_send or study.last_sent is not None
            self._remeasure(filed.copy.scan)
        if filed.left:
            self._left(filed.left)
        if filed.verdict is Verdict.CORRECTION and filed.replaced:
            study.is_corrected = True
            if filed.replaced.attributes != received.attributes:
                self._revise(Study.patient_id == filed.replaced.attributes.get("PatientID"))
        if filed.verdict in (Verdict.SAME, Verdict.CORRECTION):
            self._came_again(filed.copy.scan, origin)
        for other in waiting:
            if other.id == rival.study_id and other is not study:
                self._wait_like(study, other)
        for each in {study, *waiting}:
            self._schedule(each)
        return filed.verdict

    def record_result(self, lease: Lease, examined: Examined, thresholds: Thresholds) -> None:
        """A failure never replaces a result: it is kept as the scan's error. And nothing replaces
        a clinician's."""
        self.lock(Study.id.in_(select(Scan.study_id).filter_by(id=lease.id)))
        lease.renew(self.session)
        scan, result = self.session.get_one(Scan, lease.id), examined.result
        study = scan.study
        if result.status is Status.FAILED and scan.result and not scan.has_failed:
            lease.finish(self.session, f"not measured again: {result.reason}")
        elif scan.is_corrected_by_hand:
            lease.finish(self.session)
            results.add(self.session, scan, examined, is_current=False, withhold=True)
        else:
            lease.finish(self.session)
            is_on_record = scan.result and (study.is_promised or study.last_sent)
            results.save(
                self.session, scan, examined, withhold=bool(is_on_record and not scan.may_send)
            )
            study.is_promised |= scan.may_send and _is_reported(scan)
        study.asymmetry_threshold = thresholds.asymmetry
        self._schedule(study)

    def record_reports(
        self, lease: Lease, findings: StudyFindings, reports: Sequence[Report], *, can_send: bool
    ) -> None:
        lease.finish(self.session)
        study = self.session.get_one(Study, lease.id)
        if not signing.is_signed(study, findings):
            study.signed_by = study.signer_name = study.signed_at = study.signed_state = None
        if study.signed_by or not findings.eyes:
            study.awaits_signature = False
        elif reports and (study.is_promised or study.is_corrected):
            study.awaits_signature |= any(s.may_send for s in study.scans) or bool(study.last_sent)
        results.list_as(self.session, study, findings)
        reviews.triage(self.session, study, findings)
        if (study.is_promised or study.is_corrected) and study.study_date:
            self._revise(Study.patient_id == study.patient_id, Study.study_date > study.study_date)
        study.is_promised = False
        # With no destination a correction stays owed, to the one that may come back.
        study.is_corrected &= not can_send and study.last_sent is not None
        self.session.add_all(reports)
        self.scheduled |= {d for r in reports for each in r.objects for d in each.deliveries}

    def resume_corrections(self, returned: Sequence[str]) -> None:
        """For destinations that were out of the settings when a report that they hold changed."""
        for address in returned:
            for study in self.lock(Study.id.in_(outbox.studies_missed_by(address))):
                if study.last_sent:
                    study.last_sent.quoted = None
                self._correct(study)
        for study in self.lock(Study.is_corrected.is_(True), Study.state == State.DONE):
            self._schedule(study)

    # What people do

    def review(self, review: Review, thresholds: Thresholds) -> Study:
        of_result = (
            select(Scan.study_id).join(StoredResult).where(StoredResult.id == review.result_id)
        )
        study = self.session.get_one(
            Study, self.session.scalars(of_result).one(), with_for_update=True
        )
        reviews.add(self.session, study, findings_of(self.session, study, thresholds), review)
        return study

    def correct(self, scan: Scan, examined: Examined) -> None:
        results.save(self.session, scan, examined, withhold=False)
        self._correct(scan.study)

    def choose(self, scan: Scan, of_its_eye: Sequence[Scan], user_name: str) -> None:
        for each in of_its_eye:
            each.chosen_by = user_name if each is scan else None
        self._correct(scan.study)

    def overrule(self, study: Study, overruled: dict[str, str]) -> None:
        study.overruled = overruled
        self._correct(study)

    def sign(self, study: Study, user_name: str, full_name: str, state: str) -> None:
        """What the signer saw is what goes out, withheld results included."""
        study.signed_by, study.signer_name = user_name, full_name
        study.signed_at, study.signed_state, study.awaits_signature = now(), state, False
        reviews.set_urgency(study, 0)
        self.release(study)

    def withdraw(self, scans: Sequence[Scan]) -> None:
        for scan in scans:
            scan.withdrawn_at = now()
            self._left(scan)

    def restore(self, scans: Sequence[Scan]) -> None:
        for scan in scans:
            scan.withdrawn_at = scan.conflict = None
            scan.study.is_promised |= scan.may_send and _is_reported(scan)
            self._correct(scan.study)
            filing.mark_conflicts(self.session, scan.study.study_uid)

    def reprocess(self, study: Study, scans: Sequence[Scan], *, send: bool) -> None:
        for scan in scans:
            scan.may_send, scan.is_backfill = send, True
            study.is_cleared &= scan.has_failed
            self._remeasure(scan)
        self._schedule(study)

    def retry(self, study: Study, scans: Sequence[Scan]) -> None:
        study.is_cleared = False
        for scan in scans:
            scan.is_backfill = False
            self._remeasure(scan)
        self._schedule(study)

    def release(self, study: Study) -> None:
        """Promises a report of the present results, withheld ones too."""
        for scan in study.scans:
            scan.may_send = True
            if scan.result:
                scan.result.is_withheld = False
        study.is_promised = True
        self._schedule(study)

    def merge(self, studies: Sequence[Study], new: Attributes) -> None:
        """`new` is whom they now belong to. Two halves of one study become one study."""
        patients.remember_merge(self.session, studies, new)
        for study in studies:
            filing.describe(self.session, study, {**study.attributes, **new})
            halves = patients.theirs(study.person, self.lock(Study.study_uid == study.study_uid))
            for half in (each for each in halves if each is not study and each not in studies):
                filing.join(self.session, half, study)
            filing.mark_conflicts(self.session, study.study_uid)
            self._correct(study)
        self._revise(Study.patient_id == new["PatientID"])

    def erase(self, studies: Sequence[Study]) -> None:
        ids = [study.id for study in studies]
        self.session.execute(delete(Study).where(Study.id.in_(ids)))
        for study in studies:
            filing.mark_conflicts(self.session, study.study_uid)
        self._revise(Study.patient_id.in_({study.patient_id for study in studies}))

    # The steps that they share

    def _lock_copies(self, received: Received) -> Sequence[Instance]:
        uid = received.sop_instance_uid
        lock_names(self.session, f"image {uid}", f"study {received.study_uid}")
        holders = self.session.connection().scalars(filing.HOLDERS, {"uid": uid}).all()
        lock_rows(self.session, _LOCK_ALL, {"uid": received.study_uid, "holders": holders})
        return filing.copies_of(self.session, uid) if holders else []

    def _resent(self, copy: Instance, received: Received, origin: Origin) -> None:
        """The same bytes again. They take the stored file's place, which may be lost or damaged."""
        if copy.is_replaced:
            self.discarded.append(received.file)
            return
        was_gone = copy.file is None
        copy.file = self._files.rename(received.file, copy.file or received.file)
        if self._came_again(copy.scan, origin) or was_gone:
            self._hear(copy.scan.study, origin)

    def _came_again(self, scan: Scan, origin: Origin) -> bool:
        """True if that leaves something to do: a failure to mend, or a report never sent."""
        if scan.withdrawn_at:
            scan.conflict = _CAME_BACK if scan.standing else scan.conflict
            return False
        sent = scan.study.last_sent
        was_sent = sent is not None and sent.created_at > scan.received_at
        if scan.result is None or scan.has_failed:
            scan.may_send |= origin.may_send
        if needs_mending := scan.needs_mending:
            self._remeasure(scan)
        if is_owed := origin.may_send and not was_sent and _is_reported(scan):
            scan.study.is_promised = True
        return needs_mending or is_owed

    def _changed(self, scan: Scan, origin: Origin) -> None:
        """It has gained, lost or exchanged an image, so its result describes it no longer."""
        scan.may_send = origin.may_send or bool(scan.may_send and scan.state != State.DONE)
        scan.is_backfill = not origin.is_live
        if scan.result:
            scan.study.is_corrected |= _is_reported(scan)
            results.set_aside(self.session, scan)
        self._remeasure(scan)

    def _left(self, scan: Scan) -> None:
        """Images have left this patient's record."""
        if not scan.standing:
            cancel(scan)
        if not scan.is_unsupported:
            outbox.retract(self.session, scan.study)
        self._correct(scan.study)
        filing.mark_conflicts(self.session, scan.study.study_uid)

    def _correct(self, study: Study) -> None:
        study.is_corrected = True
        self._schedule(study)

    def _revise(self, *which: ColumnElement[bool]) -> None:
        """These studies' reports may quote what has changed."""
        for study in self.lock(
            *which, or_(Study.due_at.is_not(None), Study.reports.any(Report.is_sent))
        ):
            self._correct(study)

    def _hear(self, study: Study, origin: Origin) -> None:
        """An object has come, and more may follow on its connection."""
        study.quiet_at = max(settling.quiet_at(study), now() + origin.settle)
        study.heard_at, study.is_cleared, until = now(), False, now() + LONGEST_WAIT
        start_over(study, until)
        upsert(self.session, Sender, connection=origin.connection, study_id=study.id, until=until)

    def _wait_like(self, study: Study, other: Study) -> None:
        """An image has moved here, and the rest of its series may be on its way."""
        study.quiet_at = max(settling.quiet_at(study), settling.quiet_at(other))
        study.heard_at = now()
        for sender in self.session.scalars(select(Sender).filter_by(study_id=other.id)).all():
            values = {"connection": sender.connection, "until": sender.until}
            upsert(self.session, Sender, study_id=study.id, **values)

    def _remeasure(self, scan: Scan) -> None:
        """A volume in slices waits for `_schedule` to find that no more are coming."""
        start_over(scan, now() + LONGEST_WAIT if scan.gather_key else now())
        self.scheduled.add(scan)

    def _schedule(self, study: Study) -> None:
        self.session.flush()
        not_before = settling.arriving_until(self.session, study) or now()
        if settling.is_being_measured(self.session, study):
            gathering = select(Scan).filter_by(study_id=study.id, state=State.WAITING, attempts=0)
            for scan in self.session.scalars(gathering.where(Scan.gather_key.is_not(None))):
                start_over(scan, not_before)
                self.scheduled.add(scan)
            not_before = now() + LONGEST_WAIT
        start_over(study, not_before)
        self.scheduled.add(study)


def must_send(study: Study) -> bool:
    return study.is_promised or (study.is_corrected and study.last_sent is not None)


def _is_reported(scan: Scan) -> bool:
    """It has a result that a report would mention."""
    return scan.result is not None and not (scan.withdrawn_at or scan.is_unsupported)
