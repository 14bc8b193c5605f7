"""A copy of the embedded form's data folder, taken while the service runs."""

import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from dicom_worker.errors import DicomWorkerError
from dicom_worker.settings import Settings
from dicom_worker.store.database import SQLITE_FILE, Database
from dicom_worker.store.files import FileStore


def back_up(settings: Settings, folder: Path) -> None:
    """The database first: a file is always on disk before its row, so no row lacks its file."""
    database = Database.open(settings)
    if not database.is_sqlite:
        raise DicomWorkerError("back PostgreSQL up with pg_dump, then copy the images folder")
    folder.mkdir(0o700, parents=True)
    with (
        closing(sqlite3.connect(str(database.url.database))) as live,
        closing(sqlite3.connect(folder / SQLITE_FILE)) as copy,
    ):
        live.backup(copy)
    images = FileStore(settings.data_dir).images
    shutil.copytree(images, FileStore(folder).images, copy_function=_copy_unless_expired)


def _copy_unless_expired(source: str, target: str) -> None:
    with suppress(FileNotFoundError):
        shutil.copy2(source, target)
