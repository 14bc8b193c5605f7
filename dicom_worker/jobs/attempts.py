"""One attempt at one piece of work, and what becomes of the work if the attempt fails."""

import logging
from collections.abc import Callable
from datetime import timedelta

from sqlalchemy.exc import NoResultFound, SQLAlchemyError

from dicom_worker.errors import OutageError
from dicom_worker.jobs.analysis_process import InterruptedAnalysisError
from dicom_worker.store.database import Database
from dicom_worker.store.leases import Lease, LeaseLostError, claim
from dicom_worker.store.tables import Work, now

log = logging.getLogger(__name__)

Job = Callable[[Lease], None]
_DURING_AN_OUTAGE = timedelta(seconds=3)


def attempt(
    database: Database, table: type[Work], work_id: int, job: Job, in_hand: set[Lease]
) -> None:
    try:
        with claim(database, table, work_id) as lease:
            if lease:
                in_hand.add(lease)
                try:
                    _run(database, lease, job)
                finally:
                    in_hand.discard(lease)
    except (LeaseLostError, NoResultFound):
        pass  # the work changed, or was erased, while it was being done
    except SQLAlchemyError:
        log.warning("%s %d: the database does not answer", table.__tablename__, work_id)


def _run(database: Database, lease: Lease, job: Job) -> None:
    about = f"{lease.table.__tablename__} {lease.id}, attempt {lease.attempt}"
    try:
        job(lease)
    except (LeaseLostError, NoResultFound):
        raise
    except OutageError as outage:  # no fault of the work's, so it may wait for ever
        with database.write() as session:
            lease.put_off(session, now() + _DURING_AN_OUTAGE, error=str(outage))
    except InterruptedAnalysisError as interruption:
        log.warning("%s: %s", about, interruption)
        with database.write() as session:
            lease.retry_later(session, str(interruption))
    except Exception as error:
        log.exception("%s", about)
        with database.write() as session:
            lease.retry_later(session, f"internal error ({type(error).__name__})")
