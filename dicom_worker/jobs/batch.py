"""The same way of a study for files on disk, with no database and no network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from dicom_worker.analysis.records import Result
from dicom_worker.analysis.study import Examined, summarise
from dicom_worker.dicom.header import Header
from dicom_worker.dicom.request import Request, is_dicom
from dicom_worker.errors import UnreadableError
from dicom_worker.jobs.analysis_process import AnalysisProcess, InterruptedAnalysisError
from dicom_worker.settings import Form, Settings

_CLUTTER = ("thumbs.db", "desktop.ini")


@dataclass(frozen=True, kw_only=True)
class Outcome:
    path: Path
    header: Header | None
    examined: Examined
    is_repeat: bool = False
    """Another file of the same volume came before this one."""


def examine_files(settings: Settings, paths: Sequence[Path], hints: Request) -> Iterator[Outcome]:
    """One outcome a file, in order, whatever became of it."""
    with AnalysisProcess(settings) as process:
        files = [(file, _header_or_error(file)) for path in paths for file in _files_in(path)]
        volumes = _volumes(files)
        process.wait_until_ready()
        done: dict[str, Examined] = {}
        for file, header in files:
            if isinstance(header, UnreadableError):
                examined = Examined(result=Result.refusal(header))
                yield Outcome(path=file, header=None, examined=examined)
            elif header is None:
                examined = _examine(process, replace(hints, paths=[file]))
                yield Outcome(path=file, header=None, examined=examined)
            elif (key := _volume_key(header)) in done:
                yield Outcome(path=file, header=header, examined=done[key], is_repeat=True)
            else:
                parts = volumes.get(key, [(file, header)])
                request = replace(hints, paths=[path for path, _ in parts])
                examined = _examine(process, request.completed_by(header.profile(settings.profile)))
                examined = replace(examined, sources=[part.source for _, part in parts])
                if key in volumes:
                    done[key] = examined
                yield Outcome(path=file, header=header, examined=examined)


def _volumes(files: Sequence[tuple[Path, object]]) -> dict[str, list[tuple[Path, Header]]]:
    """Those that come in several files. A second copy of a slice is left out."""
    members: dict[str, dict[str, tuple[Path, Header]]] = {}
    for file, header in files:
        if isinstance(header, Header) and header.gather_key:
            slices = members.setdefault(_volume_key(header), {})
            slices.setdefault(header.sop_instance_uid, (file, header))
    return {key: [*slices.values()] for key, slices in members.items() if len(slices) > 1}


def _volume_key(header: Header) -> str:
    return header.study_key + (header.gather_key or "")


def write_outputs(settings: Settings, outcomes: Sequence[Outcome], folder: Path) -> Iterator[Path]:
    """A picture a scan, and a report for each DICOM study. No file is ever overwritten."""
    from dicom_worker.analysis.pictures import captioned
    from dicom_worker.dicom.derived import Revision, to_bytes
    from dicom_worker.dicom.outputs import report_objects

    studies: dict[str, list[Outcome]] = {}
    for outcome in (each for each in outcomes if not each.is_repeat):
        for name, picture in captioned(outcome.examined).items():
            path = _unused(
                folder, f"{outcome.path.name.removesuffix(_suffix(outcome.path))}-{name}", ".png"
            )
            picture.save(path, compress_level=1)
            yield path
        if outcome.header and outcome.header.attributes:
            studies.setdefault(outcome.header.study_key, []).append(outcome)
    for members in studies.values():
        findings = summarise([each.examined for each in members], settings.thresholds)
        header = members[0].header
        if header and findings.eyes:
            revision = Revision(study_uid=header.study_uid, attributes=header.attributes)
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


def _header_or_error(file: Path) -> Header | UnreadableError | None:
    if file.is_dir():
        return UnreadableError("the folder holds no files")
    try:
        return Header.read(file) if is_dicom(file) else None
    except OSError as error:
        return UnreadableError(f"the file cannot be read: {error.strerror}")


def _examine(process: AnalysisProcess, request: Request) -> Examined:
    try:
        return process.examine(request)
    except InterruptedAnalysisError as error:
        return request.refused(error)
