"""The received files. Their names are random: nothing that a sender says becomes a path."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from dicom_worker.errors import DicomWorkerError


class FileStore:
    def __init__(self, data_dir: Path) -> None:
        self.spool = data_dir.resolve() / "spool"
        self.images = data_dir.resolve() / "images"

    def create(self) -> None:
        try:
            for folder in (self.spool.parent, self.spool, self.images):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            _sync(self.images.parent)
        except OSError as error:
            raise DicomWorkerError(f"cannot use {error.filename}: {error.strerror}") from error

    def keep(self, spooled: Path) -> str:
        """Moves a file in for good, and returns the name to record."""
        name = uuid.uuid4().hex
        path = self.path(name)
        if not path.parent.exists():
            path.parent.mkdir(0o700, exist_ok=True)
            _sync(self.images)
        spooled.rename(path)
        _sync(path.parent)
        return name

    def delete(self, names: Iterable[str | None]) -> None:
        for name in filter(None, names):
            self.path(name).unlink(missing_ok=True)

    def path(self, name: str) -> Path:
        return self.images / name[:2] / f"{name}.dcm"


def _sync(folder: Path) -> None:
    """A file is only as durable as the directory entry that names it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
