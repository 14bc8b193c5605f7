"""Wakes whatever is due: settled studies, retries, and work whose holder or message was lost."""

import time
from collections.abc import Collection, Iterator
from datetime import datetime

from sqlalchemy.orm import Session

from dicom_worker.jobs.broker import MESSAGE_SECONDS, Call
from dicom_worker.jobs.context import Context
from dicom_worker.settings import Queue
from dicom_worker.store.leases import longest_due
from dicom_worker.store.tables import Delivery, Rival, Scan, Study, Work

SWEEP_SECONDS = 0.2
_MOST_A_QUEUE, _BACKFILL_AN_ANALYST = 100, 4


class Sweeper:
    def __init__(self, context: Context, queues: Collection[Queue], analysts: int) -> None:
        self._context, self._queues = context, queues
        self._most_backfill = _BACKFILL_AN_ANALYST * analysts
        self._woken: dict[tuple[Call, datetime | None], float] = {}

    def sweep(self) -> None:
        expired = time.monotonic() - MESSAGE_SECONDS
        self._woken = {key: when for key, when in self._woken.items() if when > expired}
        with self._context.database.read() as session:
            due = [*self._find(session)]
        for call, due_at in due:
            if (call, due_at) not in self._woken:
                self._woken[call, due_at] = time.monotonic()
                self._context.waker.wake(call)

    def _find(self, session: Session) -> Iterator[tuple[Call, datetime | None]]:
        if Queue.ANALYSE in self._queues:
            live = [*_due(session, Rival), *_due(session, Scan, is_backfill=False)]
            # Past studies go in a few at a time, so a live one never finds many ahead of it.
            yield from live or _due(session, Scan, self._most_backfill, is_backfill=True)
        if Queue.COMPOSE in self._queues:
            yield from _due(session, Study)
        for each in self._context.settings.destination if Queue.DELIVER in self._queues else ():
            yield from _due(session, Delivery, destination=each.address)


def _due(
    session: Session, table: type[Work], most: int = _MOST_A_QUEUE, **which: object
) -> Iterator[tuple[Call, datetime | None]]:
    for work_id, due_at in longest_due(session, table, most, **which):
        yield Call(table, work_id, str(which.get("destination", ""))), due_at
