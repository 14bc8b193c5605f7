"""Wakes whatever is due: settled studies, retries, and work whose holder or message was lost."""

import time
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Row, Select, select
from sqlalchemy.orm import Session

from dicom_worker.jobs.broker import ANALYSE, COMPOSE, MESSAGE_SECONDS, delivery_queue
from dicom_worker.jobs.context import Context
from dicom_worker.store.tables import Delivery, Scan, Study, now

SWEEP_SECONDS = 0.2
_MOST_A_QUEUE, _MOST_BACKFILL = 50, 4


class Sweeper:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._woken: dict[tuple[str, int, datetime | None], float] = {}

    def sweep(self) -> None:
        live = select(Scan.id, Scan.due_at).filter_by(is_backfill=False)
        queues = {ANALYSE: live, COMPOSE: select(Study.id, Study.due_at)}
        for each in self._context.settings.destination:
            outbox = select(Delivery.id, Delivery.due_at).filter_by(destination=each.address)
            queues[delivery_queue(each.address)] = outbox
        expired = time.monotonic() - MESSAGE_SECONDS
        self._woken = {key: when for key, when in self._woken.items() if when > expired}
        with self._context.database.read() as session:
            due = {name: _due(session, query, _MOST_A_QUEUE) for name, query in queues.items()}
            # Past studies go in a few at a time, so a live one never finds many ahead of it.
            past = select(Scan.id, Scan.due_at).filter_by(is_backfill=True)
            due[ANALYSE] = due[ANALYSE] or _due(session, past, _MOST_BACKFILL)
        for name, rows in due.items():
            for work_id, due_at in rows:
                if (name, work_id, due_at) not in self._woken:
                    self._woken[name, work_id, due_at] = time.monotonic()
                    self._context.waker.wake(name, work_id)


def _due(
    session: Session, query: Select[int, datetime | None], most: int
) -> Sequence[Row[int, datetime | None]]:
    due_at = query.selected_columns.due_at
    return session.execute(query.where(due_at <= now()).order_by(due_at).limit(most)).all()
