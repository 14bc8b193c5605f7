"""Files as datasets, in bounded memory whatever they hold."""

import io
import zlib
from pathlib import Path
from typing import BinaryIO, Self, cast

from pydicom import Dataset, filereader, uid
from pydicom.dataset import FileMetaDataset

from dicom_worker.errors import TooLargeError

MAX_HEADER_MB, MAX_INFLATED_MB = 64, 1024
_LEAST_COST = 48
"""Charged for each read, since a parsed element takes far more memory than its bytes."""
_CHUNK = 2**16


def read_start(path: Path, last_tag: int) -> Dataset:
    """The attributes up to `last_tag`. Skipping a long value costs nothing."""

    def is_past(tag: int, *_: object) -> bool:
        return tag > last_tag

    with _Allowance("header", MAX_HEADER_MB) as allowance, _Metered(path, allowance) as file:
        if _deflated_meta(file):
            return filereader.read_dataset(
                _Inflating(file, allowance), False, True, stop_when=is_past
            )
        return filereader.read_partial(file, is_past, defer_size="64 KB", force=True)


def read_whole(file: BinaryIO) -> Dataset:
    """Large values, the pixels among them, stay on disk until they are asked for."""
    if not (file_meta := _deflated_meta(file)):
        return filereader.dcmread(file, defer_size="1 MB", force=True)
    with _Allowance("inflated size", MAX_INFLATED_MB) as allowance:
        dataset = filereader.read_dataset(_Inflating(file, allowance), False, True)
    dataset.file_meta = file_meta
    return dataset


def _deflated_meta(file: BinaryIO) -> FileMetaDataset | None:
    """Leaves the file at its deflated stream, or else at its start. pydicom would inflate the
    whole stream at once."""
    if b"1.2.840.10008.1.2.1.99" in file.read(1024):  # cheaper than parsing every file twice
        file.seek(0)
        filereader.read_preamble(file, force=True)
        meta = filereader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
        if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            return FileMetaDataset(meta)
    file.seek(0)
    return None


class _Allowance:
    def __init__(self, what: str, megabytes: int) -> None:
        self._what, self._megabytes, self._left = what, megabytes, megabytes * 2**20

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._check()  # again, since pydicom turns an error inside a sequence into its own

    def spend(self, size: int) -> None:
        self._left -= max(size, _LEAST_COST)
        self._check()

    def _check(self) -> None:
        if self._left < 0:
            raise TooLargeError(
                f"the object's {self._what} is over the limit of {self._megabytes} MB"
            )


class _Metered(io.BufferedReader):
    def __init__(self, path: Path, allowance: _Allowance) -> None:
        super().__init__(io.FileIO(path))
        self._allowance, self._size = allowance, path.stat().st_size

    def read(self, size: int | None = -1) -> bytes:
        wanted = min(cast(int, size), self._size)  # a damaged length may claim gigabytes
        self._allowance.spend(wanted)
        return super().read(wanted)


class _Inflating(io.BytesIO):
    """Inflates only as far as it is read."""

    def __init__(self, source: BinaryIO, allowance: _Allowance) -> None:
        super().__init__()
        self._source, self._allowance = source, allowance
        self._inflater, self._length = zlib.decompressobj(-zlib.MAX_WBITS), 0

    def read(self, size: int | None = -1) -> bytes:
        start, wanted = self.tell(), cast(int, size)
        self._allowance.spend(wanted)
        while self._length < start + wanted and not self._inflater.eof:
            deflated = self._inflater.unconsumed_tail or self._source.read(_CHUNK)
            inflated = self._inflater.decompress(deflated, _CHUNK)
            if not (deflated or inflated):
                break
            self.seek(self._length)
            self._length += self.write(inflated)
        self.seek(start)
        return super().read(wanted)
