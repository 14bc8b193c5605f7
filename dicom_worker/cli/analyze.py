"""`analyze`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from dicom_worker.analysis.records import Kind, Laterality, Result, Status
from dicom_worker.cli.options import ANALYSIS, with_settings
from dicom_worker.cli.output import printable
from dicom_worker.findings.wording import describe
from dicom_worker.logs import configure_logging
from dicom_worker.measurements import catalogued
from dicom_worker.settings import Settings

_ALWAYS = (
    "kind",
    "status",
    "reason",
    "laterality",
    "measurements",
    "flag",
    "flag_reasons",
    "outlines",
)
_WHERE_KNOWN = (
    "scan_type",
    "author",
    "rim_profile",
    "frame",
    "direction",
    "model_version",
    "calibration",
)


@with_settings(*ANALYSIS)
def analyze(
    settings: Settings,
    paths: Annotated[
        list[Path], typer.Argument(help="DICOM, JPEG, PNG or TIFF files, or folders.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write reports and pictures here.")
    ] = None,
    kind: Annotated[Kind | None, typer.Option(help="For files that do not say.")] = None,
    spacing_um: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="AXIAL LATERAL", help="For B-scans that do not say."),
    ] = None,
    laterality: Annotated[
        Laterality | None, typer.Option(case_sensitive=False, help="For files that do not say.")
    ] = None,
    calibration: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A camera's, as `calibrate` wrote it.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Also write Grad-CAM pictures; needs --out.")
    ] = False,
) -> None:
    """Measure files, with no server. Exits with 1 if any of them failed."""
    if explain and out is None:
        raise typer.BadParameter("--explain writes pictures, so it needs --out DIR")
    from dicom_worker.dicom.request import Request
    from dicom_worker.jobs.batch import Batch

    configure_logging()
    if out:
        out.mkdir(parents=True, exist_ok=True)
    hints = Request(
        paths=(),
        kind=kind,
        laterality=laterality,
        spacing_um=spacing_um,
        explain=explain,
        calibration=calibration,
    )
    batch, has_failed = Batch(settings, keeps_pictures=out is not None), False
    for path, examined in batch.examine(paths, hints):
        result = examined.result
        typer.echo(_json_line(path, result) if as_json else _line(path, result))
        has_failed |= result.status is Status.FAILED
    for written in batch.write(out) if out else ():
        typer.echo(printable(f"wrote {written}"), err=True)
    raise typer.Exit(int(has_failed))


def _json_line(path: Path, result: Result) -> str:
    fields = {name: getattr(result, name) for name in _ALWAYS + _WHERE_KNOWN}
    shown = {
        name: value
        for name, value in fields.items()
        if name in _ALWAYS or value not in (None, (), [])
    }
    return json.dumps({"source": str(path), **shown})


def _line(path: Path, result: Result) -> str:
    if not result.is_measured:
        return printable(f"{path}: {result.status}: {result.reason}")
    ratios = ", ".join(
        f"{each.name} {each.shown(value)}"
        for each, value in catalogued(result.measurements)
        if each.drawn
    )
    verdict = f"{result.flag or result.status} ({'; '.join(result.flag_reasons)})"
    return printable(f"{path}: {describe(result)}: {ratios}: {verdict}")
