"""Files for a document system that watches a folder."""

import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dicom_worker.disk import sync_folder
from dicom_worker.network.errors import UnreachableError
from dicom_worker.peers import Destination

_OWNER_AND_GROUP = 0o640


def write(peer: Destination, parcel: Path) -> None:
    """Each file gets its name only when it is whole, and the JSON comes last."""
    with _in_folder(peer), zipfile.ZipFile(parcel) as files:
        for name in files.namelist():
            partial = peer.folder / f".{name.replace('.', '-')}.partial"
            with partial.open("wb") as file:
                os.fchmod(file.fileno(), _OWNER_AND_GROUP)
                file.write(files.read(name))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(peer.folder / name)
        sync_folder(peer.folder)


def check(peer: Destination) -> None:
    with _in_folder(peer):
        tempfile.TemporaryFile(dir=peer.folder).close()


@contextmanager
def _in_folder(peer: Destination) -> Iterator[None]:
    """It is never made here, since a share that is not mounted would then swallow the reports."""
    try:
        yield
    except OSError as error:
        raise UnreachableError(f"{peer.address} cannot be written to: {error.strerror}") from error
