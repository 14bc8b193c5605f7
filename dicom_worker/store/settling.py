"""When a study is whole and quiet enough to be reported."""

from datetime import datetime, timedelta

from sqlalchemy import bindparam, exists, func, select
from sqlalchemy.orm import Session

from dicom_worker.store.leases import start_over
from dicom_worker.store.tables import Scan, Sender, Study, now

_LOOK_AGAIN = timedelta(seconds=30)
"""A fallback: a scan that ends, or a sender that hangs up, makes the study due at once."""
_UNFINISHED = select(
    exists().where(Scan.study_id == bindparam("study"), Scan.due_at.is_not(None)),
    select(func.max(Sender.until)).where(Sender.study_id == bindparam("study")).scalar_subquery(),
)


def busy_until(session: Session, study: Study) -> datetime | None:
    has_waiting_scans, sending_until = session.execute(_UNFINISHED, {"study": study.id}).one()
    if has_waiting_scans:
        return now() + _LOOK_AGAIN
    until: datetime = max(study.quiet_at, sending_until or study.quiet_at)
    return until if until > now() else None


def schedule_report(session: Session, locked_study: Study) -> bool:
    """True if it is due at once."""
    not_before = busy_until(session, locked_study)
    start_over(locked_study, not_before or locked_study.quiet_at)
    return not_before is None
