"""What every job needs."""

from dataclasses import dataclass
from typing import Self

from dicom_worker.jobs.broker import Waker
from dicom_worker.settings import Settings
from dicom_worker.store.database import Database
from dicom_worker.store.files import FileStore


@dataclass(frozen=True, kw_only=True)
class Context:
    settings: Settings
    database: Database
    files: FileStore
    waker: Waker

    @classmethod
    def open(cls, settings: Settings) -> Self:
        files = FileStore(settings.data_dir)
        files.create()
        database = Database.open(settings, create=True)
        return cls(settings=settings, database=database, files=files, waker=Waker(settings))
