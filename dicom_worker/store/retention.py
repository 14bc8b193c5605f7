"""Deletes source images once they are no longer needed, and what crashes left behind."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from sqlalchemy import Select, delete, exists, or_, select, union_all, update

from dicom_worker.store.database import Database
from dicom_worker.store.files import FileStore
from dicom_worker.store.outbox import drop_parked
from dicom_worker.store.tables import (
    Delivery,
    Instance,
    Report,
    ReportObject,
    Rival,
    Scan,
    Sender,
    Study,
    now,
)

_FILES_A_QUERY = 1000


def open_files(data_dir: Path, database: Database) -> FileStore:
    with database.read() as session:
        holds_images = session.scalar(select(exists().where(Instance.file > "")))
    files = FileStore(data_dir)
    files.create(holds_images=bool(holds_images))
    return files


def expire_images(database: Database, files: FileStore, retention: timedelta) -> int:
    """Results, hashes and previews stay. Returns the number of studies whose files went."""
    files.check()
    cutoff = now() - retention
    unfinished_scan = (
        exists().where(Scan.study_id == Study.id, Scan.due_at.is_not(None)).correlate(Study)
    )
    recent_delivery = (
        select(Delivery.id)
        .join(ReportObject)
        .join(Report)
        .where(
            Report.study_id == Study.id,
            or_(Delivery.due_at.is_not(None), Delivery.finished_at > cutoff),
        )
        .exists()
    )
    over = select(Study.id).where(
        Study.due_at.is_(None), Study.finished_at <= cutoff, ~unfinished_scan, ~recent_delivery
    )
    with database.read() as session:
        with_files = select(Scan.study_id).join(Instance).where(Instance.file.is_not(None))
        study_ids = session.scalars(over.where(Study.id.in_(with_files))).all()
    for study_id in study_ids:
        with database.write() as session:
            if session.scalar(over.where(Study.id == study_id).with_for_update()) is None:
                continue  # something arrived for it meanwhile
            names = session.scalars(files_of([study_id])).all()
            scans = select(Scan.id).filter_by(study_id=study_id)
            session.execute(update(Instance).where(Instance.scan_id.in_(scans)).values(file=None))
            drop_parked(session, study_id)
            reports = select(Report.id).filter_by(study_id=study_id)
            session.execute(
                update(ReportObject).where(ReportObject.report_id.in_(reports)).values(content=None)
            )
        files.delete(names)
    return len(study_ids)


def files_of(study_ids: Iterable[int]) -> Select[str | None]:
    return (
        select(Instance.file)
        .join(Scan)
        .where(Scan.study_id.in_(study_ids), Instance.file.is_not(None))
    )


def sweep_leftovers(
    database: Database, files: FileStore, idle: timedelta, retention: timedelta
) -> None:
    for partial in _older_than(files.spool.iterdir(), 2 * idle):
        partial.unlink(missing_ok=True)
    # A file without a row was never acknowledged, unless the database is an old backup. So it
    # too is kept for the whole retention period.
    for path in _older_than(unclaimed_files(database, files), max(retention, timedelta(hours=1))):
        path.unlink(missing_ok=True)
    with database.write() as session:
        session.execute(delete(Sender).where(Sender.until < now()))


def unclaimed_files(database: Database, files: FileStore) -> Iterator[Path]:
    for folder in files.images.glob("??"):
        paths = list(folder.glob("*.dcm"))
        for start in range(0, len(paths), _FILES_A_QUERY):
            some = {path.stem: path for path in paths[start : start + _FILES_A_QUERY]}
            claims = (select(file).where(file.in_(some)) for file in (Instance.file, Rival.file))
            with database.read() as session:
                claimed = set(session.scalars(union_all(*claims)))
            yield from (path for name, path in some.items() if name not in claimed)


def _older_than(paths: Iterable[Path], age: timedelta) -> list[Path]:
    old = []
    for path in paths:
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - age.total_seconds():
                old.append(path)
    return old
