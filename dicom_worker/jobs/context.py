"""What every job needs."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from dicom_worker.jobs.broker import Waker
from dicom_worker.settings import Queue, Settings
from dicom_worker.store import lifecycle
from dicom_worker.store.database import Database
from dicom_worker.store.files import FileStore
from dicom_worker.store.retention import open_files


@dataclass(frozen=True, kw_only=True)
class Context:
    settings: Settings
    database: Database
    files: FileStore
    waker: Waker

    @classmethod
    def open(cls, settings: Settings, own_queues: Collection[Queue] = ()) -> Self:
        database = Database.open(settings, create=True)
        return cls(
            settings=settings,
            database=database,
            files=open_files(settings.data_dir, database),
            waker=Waker(settings, own_queues),
        )

    @contextmanager
    def transition(self) -> Iterator[lifecycle.Lifecycle]:
        """Wakes whatever it made due, once it has committed."""
        with lifecycle.transition(self.database, self.files) as life:
            yield life
        self.waker.wake_due(life.scheduled)
