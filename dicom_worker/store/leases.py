"""Claiming work, holding it, and letting it go.

A claim is one conditional UPDATE, and only its holder can commit. So a wake-up that is lost,
doubled or late is harmless, and work whose holder died falls due again by itself.
"""

import logging
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from dicom_worker.store.database import Database
from dicom_worker.store.tables import State, Work, now

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=15)
LONGEST_BACKOFF_SECONDS = 30


class LeaseLostError(Exception):
    """The work changed, or another worker took it over. What was done must not be committed."""


@dataclass(frozen=True, kw_only=True)
class Lease:
    table: type[Work]
    id: int
    holder: str
    attempt: int

    def finish(self, session: Session, error: str | None = None, **values: Any) -> None:
        state = State.FAILED if error else State.DONE
        self._release(session, state=state, due_at=None, finished_at=now(), error=error, **values)

    def retry_later(self, session: Session, error: str, **values: Any) -> None:
        delay = timedelta(seconds=min(2 ** min(self.attempt - 2, 8), LONGEST_BACKOFF_SECONDS))
        self._release(session, state=State.WAITING, due_at=now() + delay, error=error, **values)

    def put_off(self, session: Session, until: datetime) -> None:
        """Hands the work back untried, so the attempt does not count."""
        self._release(session, state=State.WAITING, due_at=until, attempts=self.attempt - 1)

    def renew(self, session: Session) -> None:
        self._update(session, due_at=now() + LEASE)

    def _release(self, session: Session, **values: Any) -> None:
        self._update(session, holder=None, **values)

    def _update(self, session: Session, **values: Any) -> None:
        held = update(self.table).filter_by(id=self.id, holder=self.holder)
        if session.scalar(held.values(**values).returning(self.table.id)) is None:
            raise LeaseLostError


@contextmanager
def claim(database: Database, table: type[Work], work_id: int) -> Iterator[Lease | None]:
    """None if the work is not due. While the block runs, the lease is renewed."""
    holder = uuid.uuid4().hex
    with database.write() as session:
        attempt = session.scalar(
            update(table)
            .where(table.id == work_id, table.due_at <= now())
            .values(
                state=State.RUNNING,
                holder=holder,
                due_at=now() + LEASE,
                attempts=table.attempts + 1,
            )
            .returning(table.attempts)
        )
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
    work.state, work.due_at, work.holder = State.WAITING, due_at, None
    work.attempts, work.error, work.finished_at = 0, None, None


def _keep_renewing(database: Database, lease: Lease, over: threading.Event) -> None:
    while not over.wait(LEASE.total_seconds() / 4):
        try:
            with database.write() as session:
                lease.renew(session)
        except LeaseLostError:
            return
        except SQLAlchemyError:
            log.warning("could not renew the lease on %s %d", lease.table.__tablename__, lease.id)
