"""Wakes whatever is due: settled studies, retries, and work whose holder or message was lost."""

import time
from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from dicom_worker.jobs.broker import MESSAGE_SECONDS, Call
from dicom_worker.jobs.context import Context
from dicom_worker.store.leases import is_due
from dicom_worker.store.tables import Delivery, Rival, Scan, Study, Work

SWEEP_SECONDS = 0.2
_MOST_A_QUEUE, _MOST_BACKFILL = 50, 4


class Sweeper:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._woken: dict[tuple[Call, datetime | None], float] = {}

    def sweep(self) -> None:
        expired = time.monotonic() - MESSAGE_SECONDS
        self._woken = {key: when for key, when in self._woken.items() if when > expired}
        with self._context.database.read() as session:
            due = [*_due(session, Rival), *_due(session, Scan, is_backfill=False)]
            # Past studies go in a few at a time, so a live one never finds many ahead of it.
            due = due or [*_due(session, Scan, _MOST_BACKFILL, is_backfill=True)]
            due += _due(session, Study)
            for each in self._context.settings.destination:
                due += _due(session, Delivery, destination=each.address)
        for call, due_at in due:
            if (call, due_at) not in self._woken:
                self._woken[call, due_at] = time.monotonic()
                self._context.waker.wake(call)


def _due(
    session: Session, table: type[Work], most: int = _MOST_A_QUEUE, **which: object
) -> Iterator[tuple[Call, datetime | None]]:
    query = select(table.id, table.due_at).filter_by(**which).where(is_due(table))
    for work_id, due_at in session.execute(query.order_by(table.due_at).limit(most)):
        yield Call(table, work_id, str(which.get("destination", ""))), due_at
