"""The same way of a study for files on disk, with no stored database and no network."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from dicom_worker.analysis.records import Examined, Result
from dicom_worker.dicom.header import Header
from dicom_worker.dicom.request import Request, is_dicom
from dicom_worker.errors import DicomWorkerError, TooLargeError, UnreadableError
from dicom_worker.findings.study import summarise
from dicom_worker.jobs.analysis_process import (
    AnalysisProcess,
    FileFaultError,
    InterruptedAnalysisError,
)
from dicom_worker.jobs.sorting import Place, sort_files
from dicom_worker.settings import Form, Settings
from dicom_worker.store.tables import Study

_CLUTTER = ("thumbs.db", "desktop.ini")


class Batch:
    def __init__(self, settings: Settings, *, keeps_pictures: bool = False) -> None:
        self._settings, self._keeps_pictures = settings, keeps_pictures
        self._scans: list[tuple[Path, Examined]] = []
        self._studies: dict[Study, dict[tuple[Path, ...], Examined]] = {}

    def examine(self, paths: Sequence[Path], hints: Request) -> Iterator[tuple[Path, Examined]]:
        """Each file in order, whatever became of it."""
        with AnalysisProcess(self._settings, calibration=hints.calibration) as process:
            files = [(file, _header_or_error(file)) for path in paths for file in _files_in(path)]
            headers = {file: header for file, header in files if isinstance(header, Header)}
            places = sort_files(headers, process)
            process.wait_until_ready()
            volumes: dict[tuple[Path, ...], Examined] = {}
            for file, header in files:
                place = places.get(file) or Place(paths=(file,), sources=(), study=None)
                if isinstance(header, DicomWorkerError):
                    yield file, Examined(result=Result.refusal(header))
                elif place.paths in volumes:
                    yield file, volumes[place.paths]
                else:
                    profile = header.profile(self._settings.profile) if header else None
                    request = replace(hints, paths=place.paths).completed_by(profile)
                    examined = replace(_examine(process, request), sources=place.sources)
                    if len(place.paths) > 1:
                        volumes[place.paths] = examined
                    self._keep(file, place, examined)
                    yield file, examined

    def write(self, folder: Path) -> Iterator[Path]:
        """A picture a scan, and a report for each DICOM study. No file is ever overwritten."""
        from dicom_worker.reports.derived import Revision, to_bytes
        from dicom_worker.reports.outputs import report_objects
        from dicom_worker.reports.pictures import captioned

        for file, examined in self._scans:
            for name, picture in captioned(examined).items():
                path = _unused(folder, f"{file.name.removesuffix(_suffix(file))}-{name}", ".png")
                picture.save(path, compress_level=1)
                yield path
        for study, scans in self._studies.items():
            findings = summarise([*scans.values()], self._settings.thresholds)
            revision = Revision(study_uid=study.study_uid, attributes=study.attributes)
            objects = report_objects(findings, revision, set(Form)) if findings.eyes else ()
            for form, dataset in objects:
                path = _unused(folder, f"report-{form}", ".dcm")
                path.write_bytes(to_bytes(dataset))
                yield path

    def _keep(self, file: Path, place: Place, examined: Examined) -> None:
        if self._keeps_pictures:
            self._scans.append((file, examined))
            if place.study and place.study.attributes:
                self._studies.setdefault(place.study, {})[place.paths] = examined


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
