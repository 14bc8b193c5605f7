"""The same way of a study for files on disk, with no stored database and no network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from dicom_worker.analysis.records import Result
from dicom_worker.analysis.study import Examined, summarise
from dicom_worker.dicom.header import Header
from dicom_worker.dicom.request import Request, is_dicom
from dicom_worker.errors import DicomWorkerError, TooLargeError, UnreadableError
from dicom_worker.jobs.analysis_process import (
    AnalysisProcess,
    FileFaultError,
    InterruptedAnalysisError,
)
from dicom_worker.jobs.sorting import Place, sort_files
from dicom_worker.settings import Form, Settings
from dicom_worker.store.tables import Study

_CLUTTER = ("thumbs.db", "desktop.ini")


@dataclass(frozen=True, kw_only=True)
class Outcome:
    path: Path
    examined: Examined
    place: Place | None = None
    is_repeat: bool = False
    """Another file of the same volume came before this one."""


def examine_files(settings: Settings, paths: Sequence[Path], hints: Request) -> Iterator[Outcome]:
    """One outcome a file, in order, whatever became of it."""
    with AnalysisProcess(settings) as process:
        files = [(file, _header_or_error(file)) for path in paths for file in _files_in(path)]
        headers = {file: header for file, header in files if isinstance(header, Header)}
        places = sort_files(headers, process)
        process.wait_until_ready()
        done: dict[tuple[Path, ...], Examined] = {}
        for file, header in files:
            if isinstance(header, DicomWorkerError):
                yield Outcome(path=file, examined=Examined(result=Result.refusal(header)))
            elif header is None:
                yield Outcome(path=file, examined=_examine(process, replace(hints, paths=[file])))
            elif (place := places[file]).paths in done:
                yield Outcome(path=file, examined=done[place.paths], place=place, is_repeat=True)
            else:
                request = replace(hints, paths=place.paths)
                examined = _examine(process, request.completed_by(header.profile(settings.profile)))
                examined = replace(examined, sources=place.sources)
                if len(place.paths) > 1:
                    done[place.paths] = examined
                yield Outcome(path=file, examined=examined, place=place)


def write_outputs(settings: Settings, outcomes: Sequence[Outcome], folder: Path) -> Iterator[Path]:
    """A picture a scan, and a report for each DICOM study. No file is ever overwritten."""
    from dicom_worker.analysis.pictures import captioned
    from dicom_worker.dicom.derived import Revision, to_bytes
    from dicom_worker.dicom.outputs import report_objects

    studies: dict[Study, dict[tuple[Path, ...], Examined]] = {}
    for outcome in (each for each in outcomes if not each.is_repeat):
        for name, picture in captioned(outcome.examined).items():
            path = _unused(
                folder, f"{outcome.path.name.removesuffix(_suffix(outcome.path))}-{name}", ".png"
            )
            picture.save(path, compress_level=1)
            yield path
        if (place := outcome.place) and place.study and place.study.attributes:
            studies.setdefault(place.study, {})[place.paths] = outcome.examined
    for study, scans in studies.items():
        findings = summarise([*scans.values()], settings.thresholds)
        if findings.eyes:
            revision = Revision(study_uid=study.study_uid, attributes=study.attributes)
            for form, dataset in report_objects(findings, revision, set(Form)):
                path = _unused(folder, f"report-{form}", ".dcm")
                path.write_bytes(to_bytes(dataset))
                yield path


def _suffix(path: Path) -> str:
    """A file named after its UID has no suffix, however it ends."""
    return "" if path.suffix[1:].isdecimal() else path.suffix


def _unused(folder: Path, stem: str, suffix: str) -> Path:
    names = (f"{stem}{suffix}" if n == 1 else f"{stem}-{n}{suffix}" for n in count(1))
    return next(folder / name for name in names if not (folder / name).exists())


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file()
        and file.name.lower() not in _CLUTTER
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ) or [path]


def _header_or_error(file: Path) -> Header | DicomWorkerError | None:
    if file.is_dir():
        return UnreadableError("the folder holds no files")
    try:
        return Header.read(file) if is_dicom(file) else None
    except TooLargeError as error:
        return error
    except OSError as error:
        return UnreadableError(f"the file cannot be read: {error.strerror}")


def _examine(process: AnalysisProcess, request: Request) -> Examined:
    try:
        return process.examine(request)
    except (InterruptedAnalysisError, FileFaultError) as error:
        return request.refused(error)
