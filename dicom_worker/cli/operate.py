"""Commands that look after the database."""

from typing import Annotated

import typer

from dicom_worker.cli.options import STORE, with_settings
from dicom_worker.cli.output import printable
from dicom_worker.settings import Settings

db = typer.Typer(help="Look after the database.", no_args_is_help=True)


@db.command()
@with_settings(*STORE)
def upgrade(settings: Settings) -> None:
    """Create the tables, or bring them up to this version."""
    from dicom_worker.store.database import Database, database_url

    database = Database(database_url(settings))
    if database.is_sqlite:
        database = Database.open(settings, create=True)
    else:
        database.revision()
        database.upgrade()
    typer.echo(f"the schema is at {database.revision()}")


@with_settings(*STORE)
def withdraw(
    settings: Settings,
    study_uid: Annotated[
        str | None, typer.Argument(help="As `results --format json` gives it.")
    ] = None,
    accession: Annotated[str | None, typer.Option(help="Accession number.")] = None,
    patient: Annotated[
        str | None, typer.Option(help="Patient id, if several studies match.")
    ] = None,
) -> None:
    """Retract a report made under the wrong patient, and take its results out of trends."""
    from dicom_worker.store import actions
    from dicom_worker.store.database import Database

    with Database.open(settings).write() as session:
        study = actions.one_study(
            session, study_uid=study_uid, accession=accession, patient=patient
        )
        actions.withdraw(session, study)
    sending = (
        "A running worker now sends a replacement that says so."
        if study.may_send
        else "No report had been sent."
    )
    typer.echo(
        printable(
            f"Withdrew the study of {study.study_date} for patient {study.patient_id}. {sending}"
        )
    )
