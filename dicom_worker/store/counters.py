"""Running totals, added to in the same transaction as the thing that they count."""

from sqlalchemy.orm import Session

from dicom_worker.store.database import upsert
from dicom_worker.store.tables import Counter, now


def count(session: Session, name: str, device: str = "", amount: float = 0) -> None:
    """Call it last in a transaction: every worker wants these few rows."""
    values = {"name": name, "device": device, "count": 1, "total": amount, "updated_at": now()}
    upsert(session, Counter, add=("count", "total"), **values)
