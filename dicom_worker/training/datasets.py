"""Folders of labelled images: an `index.csv`, and the files that it names."""

import csv
import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
from PIL import Image

from dicom_worker.analysis.arrays import Pixels
from dicom_worker.analysis.image_files import read_image
from dicom_worker.analysis.records import Kind
from dicom_worker.errors import DicomWorkerError

FOLDS = 5
_ONE_VALIDATION_ROW_IN = 8


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


@dataclass(frozen=True, kw_only=True)
class Row:
    index: Path
    line: int
    cells: Mapping[str, str]
    """Empty cells are left out."""
    is_model_labelled: bool = False

    @property
    def set_name(self) -> str:
        return self.index.parent.name

    @property
    def subject(self) -> str:
        return self.cells.get("subject") or self.text("image")

    @property
    def graded_cdr(self) -> float | None:
        """The graders' mean vertical CDR."""
        grades = [self.number(f"cdr_{n}", 0, 1) for n in range(1, 5) if f"cdr_{n}" in self.cells]
        return float(np.mean(grades)) if grades else None

    @property
    def glaucoma(self) -> bool | None:
        return bool(self.number("glaucoma", 0, 1)) if "glaucoma" in self.cells else None

    def problem(self, message: str) -> DicomWorkerError:
        return DicomWorkerError(f"{self.index}, line {self.line}: {message}")

    def text(self, column: str) -> str:
        if column not in self.cells:
            raise self.problem(f"there is no value for {column!r}")
        return self.cells[column]

    def number(self, column: str, low: float = 0, high: float = math.inf) -> float:
        try:
            value = float(self.text(column))
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            raise self.problem(
                f"{column} is {self.cells[column]!r}, not a number from {low} to {high} "
                "with a point for its decimals"
            )
        return value

    def file(self, column: str) -> Path:
        return self.index.parent / self.text(column).replace("\\", "/")

    def image(self) -> Pixels:
        path = self.file("image")
        try:
            return read_image(path)
        except DicomWorkerError as error:
            raise self.problem(f"{path}: {error}") from error

    def labels(self, column: str, image: Pixels, highest: int) -> Pixels:
        path = self.file(column)
        try:
            with Image.open(path) as file:
                labels = np.asarray(file).astype(np.int32)
        except OSError as error:
            raise self.problem(f"{column} cannot be read: {error}") from error
        if labels.shape != image.shape[:2] or labels.max() > highest:
            raise self.problem(
                f"{path} must be one channel of its image's size, with values 0 to {highest}"
            )
        return labels.astype(np.uint8)


def read_rows(folder: Path, kind: Kind, split: Split, fold: int = 0) -> list[Row]:
    """The rows of one kind and split, from every set in or under `folder`.

    A set without a `split` column is for testing only if it holds photographs. If it holds
    B-scans its subjects are dealt into folds, and those of `fold` are its test rows.
    """
    indexes = sorted(folder.resolve().rglob("index.csv"))
    if not indexes:
        raise DicomWorkerError(f"there is no index.csv in or under {folder}")
    chosen = []
    for index in indexes:
        rows = list(_read_index(index))
        if any("axial_um" in row.cells or "lines" in row.cells for row in rows) == (
            kind is Kind.OCT
        ):
            splits = _splits(rows, kind, fold)
            chosen += [row for row, its in zip(rows, splits, strict=True) if its is split]
    return chosen


def _read_index(index: Path) -> Iterator[Row]:
    try:
        lines = csv.reader(
            index.read_text(encoding="utf-8-sig").splitlines(), skipinitialspace=True
        )
    except UnicodeDecodeError as error:
        raise DicomWorkerError(f"{index} is not UTF-8; save it as 'CSV UTF-8'") from error
    filled = ([cell.strip() for cell in line] for line in lines if "".join(line).strip())
    header = ["_".join(name.lower().split()) for name in next(filled, [])]
    if "image" not in header:
        raise DicomWorkerError(
            f"{index}: the first line must name the columns, with commas between them, "
            "and one must be 'image'"
        )
    for values in filled:
        cells = {name: value for name, value in zip(header, values, strict=False) if value}
        row = Row(index=index, line=lines.line_num, cells=cells)
        if any(values[len(header) :]):
            raise row.problem("there are more values than columns")
        yield row


def _splits(rows: list[Row], kind: Kind, fold: int) -> list[Split]:
    if any("split" in row.cells for row in rows):
        return [_stated_split(row) for row in rows]
    if kind is Kind.FUNDUS or not any("lines" in row.cells for row in rows):
        return [Split.TEST] * len(rows)
    subjects = sorted({row.subject for row in rows}, key=_stable_hash)
    held_out = set(subjects[fold::FOLDS])
    return [Split.TEST if row.subject in held_out else Split.TRAIN for row in rows]


def _stated_split(row: Row) -> Split:
    stated = row.text("split").lower()
    if stated not in (Split.TRAIN, Split.TEST):
        raise row.problem(f"split is {stated!r}, not 'train' or 'test'")
    if stated == Split.TRAIN and _stable_hash(row.subject) % _ONE_VALIDATION_ROW_IN == 0:
        return Split.VALIDATION
    return Split(stated)


def _stable_hash(text: str) -> int:
    return zlib.crc32(text.encode())


def balanced_weights(rows: list[Row]) -> list[float]:
    """How often to draw each row: a set counts as the square root of its size."""
    sets = [row.index for row in rows]
    sizes = {index: sets.count(index) for index in set(sets)}
    return [sizes[index] ** -0.5 for index in sets]
