"""Running totals, added to in the same transaction as the thing that they count."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import BigInteger, Row, bindparam, func, select, update
from sqlalchemy.orm import Session

from dicom_worker.store.tables import Counter, now

# A total is spread over as many rows as processes have wanted at once, so none waits for another.
_FREE_ROW = (
    select(Counter.id)
    .filter_by(name=bindparam("counter"), device=bindparam("of"))
    .limit(1)
    .with_for_update(skip_locked=True)
)
_ADD = (
    update(Counter)
    .filter_by(id=_FREE_ROW.scalar_subquery())
    .values(
        count=Counter.count + 1,
        total=Counter.total + bindparam("amount"),
        updated_at=bindparam("at"),
    )
)


def count(session: Session, name: str, device: str = "", amount: float = 0) -> None:
    values = {"counter": name, "of": device, "amount": amount, "at": now()}
    if not session.connection().execute(_ADD, values).rowcount:
        session.add(Counter(name=name, device=device, count=1, total=amount, updated_at=now()))


def totals(session: Session) -> Sequence[Row[str, str, int, float, datetime]]:
    """Name, device, count, total, and when it last grew."""
    counted = func.sum(Counter.count).cast(BigInteger)
    sums = select(
        Counter.name, Counter.device, counted, func.sum(Counter.total), func.max(Counter.updated_at)
    )
    return session.execute(sums.group_by(Counter.name, Counter.device)).all()
