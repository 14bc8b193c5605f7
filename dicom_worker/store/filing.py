"""Puts a copy of an image in its study and its scan. When anything happens is `lifecycle`'s."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from dicom_worker.analysis.likeness import Likeness
from dicom_worker.store import audit, patients, search
from dicom_worker.store.identity import Attributes, Person, Verdict, have_same_layout, judge, stated
from dicom_worker.store.tables import Instance, Rival, Scan, StoredResult, Study, now
from dicom_worker.text import iso_day, search_words

OTHER_PATIENT = "this study's UID was also received with another patient"
_OTHER_IMAGE = "this image's UID was also received with other content"
_MOVED = "a corrected copy of this image was filed under another patient or study"
_NOT_USED = {
    Verdict.DAMAGED: "a damaged copy of this image was received, and was not used",
    Verdict.STRIPPED: "a copy of this image without its patient id or its side was not used",
}

# Built once: a device waits for each of these, and building one costs more than running it.
_NAMESAKES = select(Study).filter_by(study_uid=bindparam("uid")).order_by(Study.id)
_COPIES = select(Instance).filter_by(sop_instance_uid=bindparam("uid")).order_by(Instance.id)
HOLDERS = select(Scan.study_id).join(Instance).filter_by(sop_instance_uid=bindparam("uid"))
_VOLUMES = (
    select(Scan)
    .filter_by(study_id=bindparam("study"), gather_key=bindparam("key"))
    .where(
        ~Scan.copies.any(
            (Instance.sop_instance_uid == bindparam("uid")) & Instance.replaced_at.is_(None)
        )
    )
    .order_by(Scan.id)
)


@dataclass(frozen=True, kw_only=True)
class Received:
    """An object that has arrived, as its header and its file describe it."""

    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str
    study_uid: str
    attributes: Attributes
    kind: str | None
    laterality: str | None
    device: str
    gather_key: str | None
    derived_from: str
    """The UID of the image that it was made from, if it names one."""
    calling_ae_title: str
    file: str
    sha256: str
    size: int
    likeness: Likeness | None = None
    institution: str = ""
    operator: str = ""
    order: Attributes = field(default_factory=dict)


class Condition(Enum):
    """Of a copy's stored file."""

    SOUND = auto()
    DAMAGED = auto()
    GONE = auto()


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A copy whose UID is known, and what opening the earlier copies showed, by their rows."""

    received: Received
    likenesses: Mapping[int, Likeness]
    conditions: Mapping[int, Condition]


@dataclass(frozen=True, kw_only=True)
class Filed:
    verdict: Verdict
    copy: Instance
    """The new one, or else the earlier one that made it needless."""
    replaced: Instance | None = None
    left: Scan | None = None
    """The scan in another study that the image was taken out of."""
    changed: Sequence[Scan] = ()
    """Scans whose results no longer describe them."""
    is_stale: bool = False
    """Its scan is to be measured again, but keeps its result if that cannot be done."""


def copies_of(session: Session, sop_instance_uid: str) -> Sequence[Instance]:
    return session.scalars(_COPIES, {"uid": sop_instance_uid}).all()


def next_rival(session: Session, sop_instance_uid: str) -> Rival | None:
    """The later copy stands, so they are judged in the order in which they came."""
    rivals = select(Rival).filter_by(sop_instance_uid=sop_instance_uid)
    return session.scalar(rivals.order_by(Rival.id).limit(1))


def namesakes(session: Session, study_uid: str) -> Sequence[Study]:
    return session.scalars(_NAMESAKES, {"uid": study_uid}).all()


def file_image(session: Session, received: Received) -> Instance:
    """An image that is not here yet."""
    study = _study_for(session, received)
    study.request = study.request or dict(received.order)
    originals = copies_of(session, received.derived_from) if received.derived_from else []
    return _add(session, received, _scan_for(session, study, received, originals))


def file_copy(session: Session, comparison: Comparison) -> Filed:
    received = comparison.received
    known = copies_of(session, received.sop_instance_uid)
    for copy in known:
        copy.likeness = copy.likeness or comparison.likenesses.get(copy.id)
    verdict, other = judge(received, known)
    if other is None:
        copy = file_image(session, received)
        copy.scan.conflict = _OTHER_IMAGE
        return Filed(verdict=verdict, copy=copy, changed=[copy.scan])
    found = comparison.conditions.get(other.id, Condition.SOUND) if other.file else Condition.GONE
    other.scan.conflict = _NOT_USED.get(verdict, other.scan.conflict)
    if verdict is Verdict.CORRECTION or (verdict is Verdict.SAME and found is not Condition.SOUND):
        return _replace(session, other, received, verdict, found)
    return Filed(verdict=verdict, copy=other)


def describe(session: Session, study: Study, attributes: Attributes) -> None:
    is_new = study.id is None
    if is_new or study.attributes != attributes:
        study.attributes = dict(attributes)
        study.patient_id = attributes.get("PatientID", "")
        study.patient_name = attributes.get("PatientName", "")
        study.search_name = " ".join(search_words(study.patient_name))
        study.accession_number = attributes.get("AccessionNumber", "")
        study.study_date = iso_day(attributes.get("StudyDate", "")) or None
        study.day = study.study_date or str((study.received_at or now()).date())
        session.add(study)
        session.flush()
        search.index(session, study, is_new=is_new)


def mark_conflicts(session: Session, study_uid: str) -> None:
    """A study whose images have all left it is in conflict with no other."""
    studies = namesakes(session, study_uid)
    standing = select(Scan.study_id).where(
        Scan.study_id.in_([study.id for study in studies]), Scan.withdrawn_at.is_(None)
    )
    in_use = set(session.scalars(standing))
    for study in studies:
        study.conflict = OTHER_PATIENT if study.id in in_use and len(in_use) > 1 else None


def join(session: Session, other: Study, study: Study) -> None:
    """Moves the scans and reports of `other` into `study`, which is the same study."""
    describe(session, study, {**other.attributes, **stated(study.attributes)})
    study.is_promised |= other.is_promised
    reports = sorted([*study.reports, *other.reports], key=lambda report: report.created_at)
    taken = max((report.revision for report in reports), default=0)
    for number, report in enumerate(reports if other.reports else (), taken + 1):
        report.study, report.revision = study, number
    for scan in list(other.scans):
        scan.study = study
    session.flush()
    audit.follow(session, other.id, study.id)
    session.delete(other)
    session.flush()
    session.expire(study, ["reports", "scans"])


def _replace(
    session: Session, old: Instance, received: Received, verdict: Verdict, found: Condition
) -> Filed:
    source, old.replaced_at = old.scan, now()
    is_intact = found is not Condition.DAMAGED and have_same_layout(old, received)
    if verdict is Verdict.CORRECTION and found is Condition.GONE and received.likeness:
        # So that it is known if it comes back, though its own pixels were never recorded.
        old.likeness = old.likeness or replace(
            received.likeness, layout="", side=source.laterality or ""
        )
    study = _corrected_study(session, old, received) or _study_for(session, received)
    study.request = dict(received.order) if verdict is Verdict.CORRECTION else study.request
    stays = study is source.study and (source.withdrawn_at or _belongs_in(source, received))
    target = source if stays else _scan_for(session, study, received, [old])
    copy = _add(session, received, target)
    session.flush()
    filed = Filed(verdict=verdict, copy=copy, replaced=old, changed=[target])
    if stays:
        is_same_eye = (source.kind, source.laterality) == (received.kind, received.laterality)
        source.kind, source.laterality = received.kind, received.laterality
        source.device = received.device
        if is_intact or (is_same_eye and len(source.standing) > 1):
            return replace(filed, changed=[], is_stale=not is_intact)
        return filed
    left = None if study is source.study else source
    if source.standing:
        return replace(filed, left=left, changed=[source, target])
    if not (left and left.is_unsupported):  # which says that no report of that study held it
        _move_results(session, source, target)
    if left:
        left.withdrawn_at, left.conflict = left.withdrawn_at or now(), _MOVED
    else:
        _absorb(session, source, target)
    return replace(filed, left=left)


def _corrected_study(session: Session, old: Instance, received: Received) -> Study | None:
    """The old copy's study, with what the correction changes, unless the image must leave it."""
    study = old.scan.study
    before, after = (patients.after_merges(session, each.attributes) for each in (old, received))
    if study.study_uid != received.study_uid or not study.attributes:
        return None
    new, were = Person.of(after), (study.person, Person.of(before))
    if new.contradicts(study.person) or not any(each.may_be_corrected_to(new) for each in were):
        return None
    changes = {key: value for key, value in stated(after).items() if value != before.get(key)}
    describe(session, study, {**after, **stated(study.attributes), **changes})
    return study


def _belongs_in(scan: Scan, received: Received) -> bool:
    if scan.gather_key is None and scan.standing:  # a volume from schema 0002 may have lost its key
        return scan.laterality == received.laterality
    return scan.gather_key == received.gather_key


def _move_results(session: Session, emptied: Scan, heir: Scan) -> None:
    """Its earlier results, and what clinicians said of them, go where its images went."""
    session.flush()
    results = update(StoredResult).filter_by(scan_id=emptied.id)
    session.execute(results.values(scan_id=heir.id, is_current=False, speaks_for_eye=False))
    session.expire(emptied, ["result"])


def _absorb(session: Session, emptied: Scan, heir: Scan) -> None:
    for copy in list(emptied.copies):
        copy.scan = heir
    session.flush()
    session.delete(emptied)


def _study_for(session: Session, received: Received) -> Study:
    attributes = patients.after_merges(session, received.attributes)
    person, studies = Person.of(attributes), namesakes(session, received.study_uid)
    found = patients.theirs(person, studies) or [
        study for study in studies if _came_as(session, study, person)
    ]
    if found:
        # A later object may carry what the first one left out.
        describe(session, found[0], {**attributes, **stated(found[0].attributes)})
        return found[0]
    study = Study(study_uid=received.study_uid)
    describe(session, study, attributes)
    if studies:
        for each in (*studies, study):
            each.conflict = OTHER_PATIENT
    return study


def _came_as(session: Session, study: Study, person: Person) -> bool:
    """A device goes on sending the name that the archive has since corrected."""
    sent = select(Instance.attributes).join(Scan).filter_by(study_id=study.id)
    return not person.contradicts(study.person) and person in map(Person.of, session.scalars(sent))


def _scan_for(
    session: Session, study: Study, received: Received, originals: Sequence[Instance]
) -> Scan:
    """A slice joins its volume, unless that holds another image with its UID. What was withdrawn
    from a patient stays withdrawn from them, whatever is made of it."""
    scans = (copy.scan for copy in reversed(originals))
    withdrawn_at = next(
        (s.withdrawn_at for s in scans if s.study.person.may_be_corrected_to(study.person)), None
    )
    if received.gather_key:
        key = {"study": study.id, "key": received.gather_key, "uid": received.sop_instance_uid}
        for scan in session.scalars(_VOLUMES, key).all():
            is_late = scan.withdrawn_at and scan.standing and scan.is_sliced_volume
            if (is_late or scan.withdrawn_at == withdrawn_at) and not _is_closed(scan):
                return scan
    scan = Scan(
        withdrawn_at=withdrawn_at,
        study=study,
        gather_key=received.gather_key,
        kind=received.kind,
        laterality=received.laterality,
        device=received.device,
        calling_ae_title=received.calling_ae_title,
        operator=received.operator or None,
        institution=received.institution or None,
    )
    session.add(scan)
    return scan


def _is_closed(scan: Scan) -> bool:
    """It has a result, and its files are gone, so a further slice could only spoil it."""
    return (
        scan.due_at is None
        and scan.withdrawn_at is None
        and scan.result is not None
        and not scan.has_failed
        and not all(copy.file for copy in scan.standing)
    )


def _add(session: Session, received: Received, scan: Scan) -> Instance:
    copy = Instance(
        scan=scan,
        sop_instance_uid=received.sop_instance_uid,
        sop_class_uid=received.sop_class_uid,
        series_uid=received.series_uid,
        attributes=dict(received.attributes),
        likeness=received.likeness,
        sha256=received.sha256,
        size=received.size,
        file=received.file,
    )
    session.add(copy)
    return copy
