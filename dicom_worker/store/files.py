"""The received files. Their names are random: nothing that a sender says becomes a path."""

import hashlib
import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from dicom_worker.disk import sync_folder
from dicom_worker.errors import DicomWorkerError, OutageError

_MARKER = ".present"


class FileStore:
    def __init__(self, data_dir: Path) -> None:
        self.spool = data_dir.resolve() / "spool"
        self.images = data_dir.resolve() / "images"
        self._marker = self.images / _MARKER

    def create(self, *, holds_images: bool) -> None:
        """An empty folder is not taken for the store while the database says that it holds images:
        it may be where a disk is yet to be mounted."""
        try:
            for folder in (self.spool.parent, self.spool):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            if not holds_images or any(self.images.glob("??")):
                self.images.mkdir(0o700, exist_ok=True)
                self._marker.touch(0o600)
                sync_folder(self.images)
            sync_folder(self.images.parent)
        except OSError as error:
            raise DicomWorkerError(f"cannot use {error.filename}: {error.strerror}") from error

    @property
    def fault(self) -> str | None:
        if os.access(self._marker, os.F_OK):
            return None
        return (
            f"the image folder {self.images} is away; check data_dir and its disk, or if it is "
            f"lost for good, make it again with an empty file {_MARKER} in it"
        )

    def check(self) -> None:
        if fault := self.fault:
            raise OutageError(fault)

    def is_lost(self, name: str | None) -> bool:
        """The folder is there, and this file is not."""
        is_missing = name is None or not self.path(name).exists()
        self.check()
        return is_missing and (name is None or not self.path(name).exists())

    def is_intact(self, name: str | None, sha256: str, size: int) -> bool:
        """The digest is of the object as it arrived, which follows the file's own header."""
        with self.path(name or "").open("rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - size, 0))
            return hashlib.file_digest(file, "sha256").hexdigest() == sha256

    def keep(self, spooled: Path) -> str:
        """Moves a file in for good, and returns the name to record."""
        self.check()
        return self._move(spooled, uuid.uuid4().hex)

    def rename(self, name: str, new_name: str) -> str:
        return self._move(self.path(name), new_name)

    def _move(self, source: Path, name: str) -> str:
        path = self.path(name)
        if not path.parent.exists():
            path.parent.mkdir(0o700, exist_ok=True)
            sync_folder(self.images)
        source.replace(path)
        sync_folder(path.parent)
        return name

    def delete(self, names: Iterable[str | None]) -> None:
        for name in filter(None, names):
            self.path(name).unlink(missing_ok=True)

    def path(self, name: str) -> Path:
        return self.images / name[:2] / f"{name}.dcm"
