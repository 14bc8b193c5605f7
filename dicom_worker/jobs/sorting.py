"""Sorts files on disk into studies and scans, by filing them in a database that lives in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import create_engine
from sqlalchemy.orm import Session

from dicom_worker.analysis.likeness import Likeness
from dicom_worker.analysis.records import Source
from dicom_worker.dicom.header import Header
from dicom_worker.jobs.analysis_process import (
    AnalysisProcess,
    FileFaultError,
    InterruptedAnalysisError,
)
from dicom_worker.jobs.compare import comparison_of
from dicom_worker.jobs.intake import as_received
from dicom_worker.store import filing
from dicom_worker.store.results import source_of
from dicom_worker.store.tables import Base, Study


@dataclass(frozen=True, kw_only=True)
class Place:
    paths: tuple[Path, ...]
    """The files that are measured together to give this file's result."""
    sources: Sequence[Source]
    study: Study | None
    """None for a copy that gave way to another: it is measured, but is in no report."""


def sort_files(headers: Mapping[Path, Header], process: AnalysisProcess) -> dict[Path, Place]:
    paths = list(headers)

    def inspect(file: str) -> Likeness | None:
        try:
            return process.inspect(paths[int(file)])
        except (InterruptedAnalysisError, FileFaultError):
            return None

    engine = create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with Session(engine, expire_on_commit=False) as session:
        for number, header in enumerate(headers.values()):
            received = as_received(header, "", file=str(number), sha256=str(number), size=0)
            if known := filing.copies_of(session, header.sop_instance_uid):
                filing.file_copy(session, comparison_of(received, known, inspect, lambda _: False))
            else:
                filing.file_image(session, received)
        by_scan: dict[int, Place] = {}
        places = {}
        for number, (path, header) in enumerate(headers.items()):
            standing = [
                copy
                for copy in filing.copies_of(session, header.sop_instance_uid)
                if not copy.is_replaced
            ]
            copy = next((each for each in standing if each.file == str(number)), None)
            # A spare copy of a slice repeats its volume's result: alone it would mislead.
            copy = copy or next((each for each in standing if len(each.scan.standing) > 1), None)
            if copy is None:
                places[path] = Place(paths=(path,), sources=[source_of(header)], study=None)
                continue
            if copy.scan_id not in by_scan:
                images = copy.scan.images
                by_scan[copy.scan_id] = Place(
                    paths=tuple(paths[int(str(each.file))] for each in images),
                    sources=[source_of(each) for each in images],
                    study=copy.scan.study,
                )
            places[path] = by_scan[copy.scan_id]
    engine.dispose()
    return places
