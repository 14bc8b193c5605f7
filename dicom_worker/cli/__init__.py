"""The `dicom-worker` command. Each command imports what it needs only when it runs."""

import os
from typing import Annotated

import typer

from dicom_worker import __version__
from dicom_worker.cli import analyze, demo, fetch, models, operate, results, serve
from dicom_worker.errors import DicomWorkerError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command(rich_help_panel="Run")(serve.serve)
app.command(rich_help_panel="Run")(serve.listen)
app.command(rich_help_panel="Run")(serve.worker)
app.command(rich_help_panel="Run")(serve.web)
app.command(rich_help_panel="Run")(analyze.analyze)
app.command(rich_help_panel="Run")(demo.demo)
app.command(rich_help_panel="Operate")(results.results)
app.command(rich_help_panel="Operate")(fetch.fetch)
app.command(rich_help_panel="Operate")(operate.withdraw)
app.add_typer(operate.db, name="db", rich_help_panel="Operate")
app.command(rich_help_panel="Models")(models.train)
app.command(rich_help_panel="Models")(models.evaluate)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Measures the cup-to-disc ratio on fundus photographs and OCT. For research use only."""


def main() -> None:
    os.umask(0o077)  # whatever is written may hold patient data
    try:
        app(prog_name="dicom-worker")
    except DicomWorkerError as error:
        typer.echo(f"error: {error}", err=True)
        raise SystemExit(2) from None
    except OSError as error:
        if error.filename is None:
            raise
        typer.echo(f"error: {error.filename}: {error.strerror}", err=True)
        raise SystemExit(2) from None
