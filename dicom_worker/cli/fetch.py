"""`fetch`."""

from enum import StrEnum
from typing import Annotated

import typer

from dicom_worker.cli.options import STORE, Accession, Patient, Since, Until, with_settings
from dicom_worker.errors import DicomWorkerError
from dicom_worker.logs import configure_logging
from dicom_worker.settings import Settings


class Method(StrEnum):
    GET = "get"
    MOVE = "move"


@with_settings("pacs", "ae_title", *STORE)
def fetch(
    settings: Settings,
    since: Since = None,
    until: Until = None,
    patient: Patient = None,
    accession: Accession = None,
    modality: Annotated[
        list[str] | None, typer.Option(show_default="OP, OPT", help="Repeatable.")
    ] = None,
    method: Annotated[
        Method, typer.Option(help="move needs a running listener that the PACS knows.")
    ] = Method.GET,
    send: Annotated[
        bool, typer.Option("--send", help="Send the reports to the destinations.")
    ] = False,
) -> None:
    """Pull past studies from a PACS for a running worker to measure. Run it again to resume."""
    from rich.console import Console
    from rich.progress import track

    from dicom_worker.jobs.context import Context
    from dicom_worker.jobs.fetch import Fetcher
    from dicom_worker.network.query import find_series
    from dicom_worker.network.sender import RefusedError

    dates = "-".join(f"{day:%Y%m%d}" if day else "" for day in (since, until))
    keys = {
        "StudyDate": dates if since or until else None,
        "PatientID": patient,
        "AccessionNumber": accession,
    }
    given = {keyword: value for keyword, value in keys.items() if value}
    if settings.pacs is None or not given:
        raise DicomWorkerError(
            "give --pacs AET@HOST:PORT, and --since, --until, --patient or --accession"
        )
    configure_logging()
    fetcher = Fetcher(
        Context.open(settings), settings.pacs, use_move=method is Method.MOVE, send=send
    )
    found = find_series(
        settings, settings.pacs, given, [each.upper() for each in modality or ("OP", "OPT")]
    )
    wanted, failures = fetcher.still_wanted(found), 0
    for study in track(wanted, "Fetching", console=Console(stderr=True)):
        try:
            fetcher.fetch(study)
        except RefusedError as error:
            failures += 1
            typer.echo(f"study {study[0].study_uid}: {error}", err=True)
    total = len({series.study_uid for series in found})
    typer.echo(
        f"Studies found: {total}; already here: {total - len(wanted)}; "
        f"fetched: {len(wanted) - failures}; failed: {failures}. "
        f"Their reports {'will' if send else 'will not'} be sent."
    )
    raise typer.Exit(int(failures > 0))
