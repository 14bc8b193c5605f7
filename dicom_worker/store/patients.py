"""A patient's record: the studies that are theirs, and the ids that were merged into theirs."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from dicom_worker.errors import DicomWorkerError
from dicom_worker.store.identity import BIRTH_DATE, ISSUER, WHO, Attributes, Person, stated
from dicom_worker.store.tables import Merge, Study

_WITH_ID = select(Study).filter_by(patient_id=bindparam("id")).order_by(Study.id)
_MERGES = select(Merge).filter_by(old_id=bindparam("id")).order_by(Merge.id.desc())


def studies_with_id(session: Session, patient_id: str) -> Sequence[Study]:
    return session.scalars(_WITH_ID, {"id": patient_id}).all()


def theirs(person: Person, studies: Sequence[Study]) -> list[Study]:
    same = person.among([study.person for study in studies])
    return [study for study in studies if study.person in same]


def record_of(session: Session, study: Study) -> list[Study]:
    """Every study of this one's patient, itself included."""
    if not study.person.has_real_id:
        return [study]
    return theirs(study.person, studies_with_id(session, study.patient_id))


def find_record(
    session: Session, patient_id: str, issuer: str | None = None, birth_date: str | None = None
) -> list[Study]:
    """The studies of the one patient whom a command names; none if there is no such patient."""
    studies = studies_with_id(session, patient_id)
    named = [
        study
        for study in studies
        if issuer in (None, study.person.issuer) and birth_date in (None, study.person.birth_date)
    ]
    if not studies and (merge := session.scalar(_MERGES, {"id": patient_id})):
        raise DicomWorkerError(f"the id {patient_id} was merged into {merge.new_id}")
    return _one_record(named, studies, "--issuer, --birth-date or --study")


def _one_record(named: Sequence[Study], with_id: Sequence[Study], options: str) -> list[Study]:
    people = {study.person for study in named}
    records = [set(theirs(person, with_id)) for person in people]
    kinds = sorted({(p.issuer, p.birth_date, "" if p.has_real_id else p.name) for p in people})
    if len(kinds) > 1 and not any(record >= set(named) for record in records):
        choices = "; ".join(
            f"issuer {issuer!r}, born {day or 'unknown'}" for issuer, day, _ in kinds[:10]
        )
        raise DicomWorkerError(
            f"several patients have the id {named[0].patient_id} ({choices}); choose with {options}"
        )
    return [study for study in with_id if any(study in record for record in records)]


def after_merges(session: Session, attributes: Attributes) -> dict[str, str]:
    """A device that missed a merge goes on sending the old id."""
    person = Person.of(attributes)
    merges = session.scalars(_MERGES, {"id": person.id}).all()
    same = person.among([Person.of(merge.old) for merge in merges])
    new = next((merge.new for merge in merges if Person.of(merge.old) in same), {})
    is_someone_else = person.birth_date and new.get(BIRTH_DATE) not in (None, person.birth_date)
    return {**attributes, **({} if is_someone_else else new)}


@dataclass(frozen=True, kw_only=True)
class Target:
    attributes: Attributes
    is_known: bool


def merge_target(
    session: Session, studies: Sequence[Study], new_id: str, issuer: str | None
) -> Target:
    """Whom these studies would belong to under the new id. Raises if that is someone else."""
    old = _who(studies)
    if not Person.of({"PatientID": new_id}).has_real_id or not Person.of(old).has_real_id:
        raise DicomWorkerError(
            "a blank or placeholder id is no one patient's, so it cannot be merged"
        )
    born = old.get(BIRTH_DATE, "")
    others = [each for each in studies_with_id(session, new_id) if each not in studies]
    if not others and new_id == old["PatientID"] and issuer in (None, old.get(ISSUER)):
        raise DicomWorkerError("those are one record already")
    named = [each for each in others if issuer in (None, each.person.issuer)]
    same = [each for each in named if not born or each.person.birth_date in ("", born)]
    if named and not same:
        raise DicomWorkerError(
            "the two records have different birth dates, so they are different people; "
            "if one date is wrong, have the PACS correct it and send the images again"
        )
    record = _one_record(same, others, "--new-issuer")
    given = stated({"PatientID": new_id, ISSUER: issuer or ""})
    known = {ISSUER: "", **_who(record)} if record else {}
    return Target(attributes={**old, **known, **given}, is_known=bool(record))


def remember_merge(session: Session, studies: Sequence[Study], new: Attributes) -> None:
    people = {study.person: _who([study]) for study in studies}
    for merge in _merges_into(session, studies[0].patient_id):
        if any(Person.of(merge.new).matches(person) for person in people):
            merge.new_id, merge.new = new["PatientID"], dict(new)
    for merge in session.scalars(_MERGES, {"id": new["PatientID"]}).all():
        if not Person.of(merge.old).contradicts(Person.of(new)):  # that id is in use again
            session.delete(merge)
    session.add_all(
        Merge(old_id=old["PatientID"], new_id=new["PatientID"], old=old, new=dict(new))
        for old in people.values()
    )


def forget_merges(session: Session, person: Person) -> None:
    """Once the last study of a patient is erased."""
    if not theirs(person, studies_with_id(session, person.id)):
        for merge in _merges_into(session, person.id):
            if not Person.of(merge.new).contradicts(person):
                session.delete(merge)


def _merges_into(session: Session, patient_id: str) -> Sequence[Merge]:
    return session.scalars(select(Merge).filter_by(new_id=patient_id)).all()


def _who(studies: Sequence[Study]) -> dict[str, str]:
    """The latest that any of them says."""
    said = (stated(study.attributes) for study in studies)
    return {key: value for each in said for key, value in each.items() if key in WHO}
