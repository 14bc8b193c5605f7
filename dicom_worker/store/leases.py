"""Claiming work, holding it, and letting it go.

A claim is one conditional UPDATE, and only its holder can commit. So a wake-up that is lost,
doubled or late is harmless, and work whose holder died falls due again by itself.
"""

import logging
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Executable, Row, Update, bindparam, or_, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from dicom_worker.store.database import Database
from dicom_worker.store.tables import State, Work, now

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=15)
LONGEST_WAIT = timedelta(seconds=30)
"""Nothing is put off for longer, so a time well past this means that the clock was set back."""
_HORIZON = LONGEST_WAIT + timedelta(seconds=5)


class LeaseLostError(Exception):
    """The work changed, or another worker took it over. What was done must not be committed."""


@dataclass(kw_only=True, eq=False)
class Lease:
    table: type[Work]
    id: int
    holder: str
    attempt: int
    trouble: str | None = None
    """Why this attempt failed, in words that hold no patient data."""
    renewed: float = field(default_factory=time.monotonic)

    def check(self) -> None:
        """Before a step that cannot be undone: this process may have been frozen meanwhile."""
        if time.monotonic() - self.renewed > LEASE.total_seconds():
            raise LeaseLostError

    def finish(self, session: Session, error: str | None = None, **values: Any) -> None:
        state = State.FAILED if error else State.DONE
        self._release(session, state=state, due_at=None, finished_at=now(), error=error, **values)

    def retry_later(self, session: Session, error: str, **values: Any) -> None:
        self.trouble = error
        delay = timedelta(seconds=2 ** min(self.attempt - 2, 8))
        self._release(
            session, state=State.WAITING, due_at=_soon(now() + delay), error=error, **values
        )

    def put_off(self, session: Session, until: datetime, **values: Any) -> None:
        """Hands the work back untried, so the attempt does not count."""
        values |= {"due_at": _soon(until), "attempts": self.attempt - 1}
        self._release(session, state=State.WAITING, **values)

    def cancel(self, session: Session, reason: str) -> None:
        self._release(session, state=State.CANCELLED, due_at=None, finished_at=now(), error=reason)

    def renew(self, session: Session) -> None:
        self._update(session, due_at=now() + LEASE)

    def _release(self, session: Session, **values: Any) -> None:
        self._update(session, holder=None, **values)

    def _update(self, session: Session, **values: Any) -> None:
        """Past the session, so an object that it has loaded still shows the old schedule."""
        session.flush()
        values |= {"work": self.id, "held_by": self.holder}
        if not session.connection().execute(_holding(self.table), values).rowcount:
            raise LeaseLostError


# Built once: each study makes a dozen of these, and building one costs more than running it.
@cache
def _holding(table: type[Work]) -> Update:
    return update(table).filter_by(id=bindparam("work"), holder=bindparam("held_by"))


@cache
def _claiming(table: type[Work]) -> Executable:
    claimed = update(table).where(table.id == bindparam("work"), is_due(table))
    return claimed.values(attempts=table.attempts + 1).returning(table.attempts)


def is_due(table: type[Work]) -> ColumnElement[bool]:
    """By the clock when the statement runs, so that one can be kept."""
    present, horizon = (
        bindparam(None, callable_=moment, type_=table.due_at.type)
        for moment in (now, lambda: now() + _HORIZON)
    )
    return table.due_at.is_not(None) & or_(table.due_at <= present, table.due_at > horizon)


def longest_due(
    session: Session, table: type[Work], most: int, **which: object
) -> Sequence[Row[int, datetime]]:
    """Ids, and when each fell due."""
    return session.connection().execute(_longest_due(table, most, **which)).all()


@cache
def _longest_due(table: type[Work], most: int, **which: object) -> Executable:
    due = select(table.id, table.due_at).filter_by(**which).where(is_due(table))
    return due.order_by(table.due_at, table.id).limit(most)


def is_awaited(moment: datetime) -> bool:
    return now() < moment <= now() + _HORIZON


@contextmanager
def claim(database: Database, table: type[Work], work_id: int) -> Iterator[Lease | None]:
    """None if the work is not due. While the block runs, the lease is renewed."""
    holder = uuid.uuid4().hex
    with database.write() as session:
        values = {
            "work": work_id,
            "state": State.RUNNING,
            "holder": holder,
            "due_at": now() + LEASE,
        }
        attempt = session.connection().scalar(_claiming(table), values)
    if attempt is None:
        yield None
        return
    lease = Lease(table=table, id=work_id, holder=holder, attempt=attempt)
    over = threading.Event()
    threading.Thread(target=_keep_renewing, args=(database, lease, over), daemon=True).start()
    try:
        yield lease
    finally:
        over.set()


def start_over(work: Work, due_at: datetime) -> None:
    """Makes work due afresh, and takes it from whoever holds it: its input has changed."""
    work.queued_at = work.queued_at if work.due_at else now()
    work.state, work.due_at, work.holder = State.WAITING, _soon(due_at), None
    work.attempts, work.error, work.finished_at = 0, None, None


def cancel(work: Work) -> None:
    if work.due_at:
        work.state, work.due_at, work.holder, work.error = State.CANCELLED, None, None, None


def _soon(moment: datetime) -> datetime:
    return min(moment, now() + LONGEST_WAIT)


def _keep_renewing(database: Database, lease: Lease, over: threading.Event) -> None:
    while not over.wait(LEASE.total_seconds() / 4):
        try:
            with database.write() as session:
                lease.renew(session)
            lease.renewed = time.monotonic()
        except LeaseLostError:
            return
        except SQLAlchemyError:
            log.warning("could not renew the lease on %s %d", lease.table.__tablename__, lease.id)
