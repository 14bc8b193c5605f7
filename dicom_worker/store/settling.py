"""When a study is whole and quiet enough to be measured and reported."""

from datetime import datetime, timedelta

from sqlalchemy import Integer, bindparam, exists, func, or_, select
from sqlalchemy.orm import Session

from dicom_worker.store.leases import LONGEST_WAIT, is_awaited
from dicom_worker.store.tables import Rival, Scan, Sender, Study, now

_STUDY = bindparam("study", type_=Integer)
_ARRIVING = select(
    exists().where(or_(Rival.study_id == _STUDY, Rival.study_uid == bindparam("uid"))),
    select(func.max(Sender.until)).where(Sender.study_id == _STUDY).scalar_subquery(),
)
_MEASURING = select(exists().where(Scan.study_id == _STUDY, Scan.due_at.is_not(None)))


def quiet_at(study: Study) -> datetime:
    """An arrival in the future means that the clock was set back since."""
    return study.quiet_at if study.heard_at < now() + timedelta(seconds=5) else now()


def arriving_until(session: Session, study: Study) -> datetime | None:
    """When to look again. Whatever ends the wait sooner makes the study due at once."""
    keys = {"study": study.id, "uid": study.study_uid}
    has_rivals, sending_until = session.execute(_ARRIVING, keys).one()
    if has_rivals:
        return now() + LONGEST_WAIT
    until = quiet_at(study)
    if sending_until and is_awaited(sending_until):
        until = max(until, sending_until)
    return until if until > now() else None


def busy_until(session: Session, study: Study) -> datetime | None:
    if is_being_measured(session, study):
        return now() + LONGEST_WAIT
    return arriving_until(session, study)


def is_being_measured(session: Session, study: Study) -> bool:
    return bool(session.scalar(_MEASURING, {"study": study.id}))
