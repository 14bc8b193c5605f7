"""`results`."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

import typer

from dicom_worker.analysis.records import Flag, Kind, Laterality, Status
from dicom_worker.cli.options import DAY_FORMATS, STORE, with_settings
from dicom_worker.cli.output import print_csv, print_json, print_table
from dicom_worker.settings import Settings

_TABLE_ROWS = 100
_CSV_MEASUREMENTS = ("vertical_cdr", "horizontal_cdr", "area_cdr")

Progress = StrEnum("Progress", [*Status, "pending", "withdrawn"])  # type: ignore[misc]


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


@with_settings(*STORE)
def results(
    settings: Settings,
    output_format: Annotated[Format, typer.Option("--format")] = Format.TABLE,
    patient: Annotated[str | None, typer.Option(help="Patient id.")] = None,
    accession: Annotated[str | None, typer.Option(help="Accession number.")] = None,
    since: Annotated[
        datetime | None, typer.Option(formats=DAY_FORMATS, help="First study date.")
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(formats=DAY_FORMATS, help="Last study date.")
    ] = None,
    eye: Annotated[Laterality | None, typer.Option(case_sensitive=False)] = None,
    kind: Kind | None = None,
    flag: Flag | None = None,
    status: Progress | None = None,
    min_cdr: float | None = None,
    max_cdr: float | None = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help=f"Most rows; a table shows {_TABLE_ROWS} by default.")
    ] = None,
) -> None:
    """List what became of each scan, newest first."""
    from dicom_worker.store.database import Database
    from dicom_worker.store.queries import RESULT_COLUMNS, ResultFilter, find_results

    wanted = ResultFilter(
        patient=patient,
        accession=accession,
        since=since and since.date(),
        until=until and until.date(),
        eye=eye,
        kind=kind,
        flag=flag,
        status=status,
        min_cdr=min_cdr,
        max_cdr=max_cdr,
    )
    with Database.open(settings).read() as session:
        if output_format is Format.JSON:
            print_json(find_results(session, wanted, limit))
        elif output_format is Format.CSV:
            at = RESULT_COLUMNS.index("measurements")
            columns = [*RESULT_COLUMNS[:at], *_CSV_MEASUREMENTS, *RESULT_COLUMNS[at + 1 :]]
            rows = find_results(session, wanted, limit)
            print_csv(columns, (row["measurements"] | row for row in rows))
        else:
            _print_table(list(find_results(session, wanted, limit or _TABLE_ROWS + 1)), limit)


def _print_table(rows: list[dict[str, object]], limit: int | None) -> None:
    if not rows:
        typer.echo("No results.")
        return
    print_table(
        ("Date", "Patient", "Eye", "Kind", "CDR", "Outcome", "Report", "Note"),
        (
            (
                row["study_date"],
                row["patient_id"],
                row["laterality"] or "?",
                row["kind"],
                None if row["cdr"] is None else f"{row['cdr']:.2f}",
                row["flag"] or row["status"],
                row["report"],
                "; ".join(str(note) for note in (row["reason"], row["conflict"]) if note),
            )
            for row in rows[: limit or _TABLE_ROWS]
        ),
    )
    if limit is None and len(rows) > _TABLE_ROWS:
        typer.echo(f"Only the newest {_TABLE_ROWS} are shown; use --limit or a filter.")
