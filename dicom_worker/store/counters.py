"""Running totals, added to in the same transaction as the thing that they count."""

from sqlalchemy.orm import Session

from dicom_worker.store.database import insert
from dicom_worker.store.tables import Counter, now


def count(session: Session, name: str, device: str = "", amount: float = 0) -> None:
    """Call it last in a transaction: every worker wants these few rows."""
    first = insert(session, Counter).values(
        name=name, device=device, count=1, total=amount, updated_at=now()
    )
    more = {"count": Counter.count + 1, "total": Counter.total + amount, "updated_at": now()}
    session.execute(first.on_conflict_do_update(index_elements=["name", "device"], set_=more))
