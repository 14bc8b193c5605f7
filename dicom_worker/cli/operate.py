"""Commands that change what is stored. A running worker takes up whatever they make due."""

import getpass
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dicom_worker.cli.options import (
    STORE,
    Accession,
    Patient,
    Since,
    StudyUid,
    Until,
    with_settings,
)
from dicom_worker.cli.output import printable
from dicom_worker.errors import DicomWorkerError
from dicom_worker.settings import Settings

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from dicom_worker.store.actions import Outcome

db = typer.Typer(help="Look after the database.", no_args_is_help=True)


def operator() -> str:
    return f"{getpass.getuser()} (command line)"


@contextmanager
def audited(settings: Settings, action: str, *, create: bool = False) -> Iterator["Session"]:
    from dicom_worker.store.database import Database
    from dicom_worker.store.tables import AuditEntry

    with Database.open(settings, create=create).write() as session:
        yield session
        session.add(AuditEntry(user_name=operator(), action=action))


@db.command()
@with_settings(*STORE)
def upgrade(settings: Settings) -> None:
    """Create the tables, or bring them up to this version."""
    from dicom_worker.store.database import Database, database_url

    database = Database(database_url(settings))
    if database.is_sqlite:
        database = Database.open(settings, create=True)
    else:
        database.revision()  # refuses a schema from a newer version
        database.upgrade()
    typer.echo(f"The schema is at {database.revision()}.")


@db.command()
@with_settings(*STORE)
def backup(
    settings: Settings, folder: Annotated[Path, typer.Argument(help="A new folder.")]
) -> None:
    """Copy the SQLite database and the images, while the service runs, as a new data folder."""
    from dicom_worker.store.backup import back_up

    back_up(settings, folder)
    typer.echo(f"Copied to {folder}. To restore, serve with that as --data-dir.")


@with_settings(*STORE)
def retry(
    settings: Settings,
    study_uid: StudyUid = None,
    accession: Accession = None,
    patient: Patient = None,
) -> None:
    """Try failed work again, and waiting deliveries now: of one study, or of all."""
    from dicom_worker.store import actions
    from dicom_worker.store.database import Database
    from dicom_worker.store.queries import ResultFilter

    wanted = ResultFilter(study_uid=study_uid, accession=accession, patient=patient)
    outcome = actions.retry(Database.open(settings), wanted.on_studies(), operator())
    _report(outcome, f"; {outcome.deliveries} deliveries are due now")


@with_settings(*STORE)
def reprocess(
    settings: Settings,
    study_uid: StudyUid = None,
    accession: Accession = None,
    patient: Patient = None,
    since: Since = None,
    until: Until = None,
    everything: Annotated[bool, typer.Option("--all", help="Every study.")] = False,
    send: Annotated[
        bool, typer.Option("--send", help="Send the reports that come out different.")
    ] = False,
) -> None:
    """Measure again, after new weights or thresholds. The earlier results are kept."""
    from dicom_worker.store import actions
    from dicom_worker.store.database import Database
    from dicom_worker.store.queries import ResultFilter

    wanted = ResultFilter(
        study_uid=study_uid,
        accession=accession,
        patient=patient,
        since=since and since.date(),
        until=until and until.date(),
    )
    if not (everything or wanted.on_studies()):
        raise DicomWorkerError("name a study, a patient or dates, or give --all")
    outcome = actions.reprocess(Database.open(settings), wanted.on_studies(), operator(), send=send)
    _report(outcome, f"; reports {'will' if send else 'will not'} be sent")


def _report(outcome: "Outcome", more: str) -> None:
    for instance_uid in outcome.expired:
        typer.echo(printable(f"expired, so not measured again: image {instance_uid}"))
    typer.echo(f"Queued {outcome.scans} scans of {outcome.studies} studies{more}.")


@with_settings(*STORE)
def withdraw(
    settings: Settings,
    study_uid: StudyUid = None,
    accession: Accession = None,
    patient: Patient = None,
) -> None:
    """Retract a report made under the wrong patient, and take its results out of trends."""
    from dicom_worker.store import actions
    from dicom_worker.store.database import Database
    from dicom_worker.store.queries import ResultFilter

    if not (study_uid or accession):
        raise DicomWorkerError("name the study by its UID or by --accession")
    wanted = ResultFilter(study_uid=study_uid, accession=accession, patient=patient)
    study = actions.withdraw(Database.open(settings), wanted.on_studies(), operator())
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


@with_settings(*STORE)
def erase(
    settings: Settings,
    patient_id: str,
    issuer: Annotated[
        str | None, typer.Option(help="Needed if several issuers use this id.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Remove a patient entirely: images, results, reports and pending work."""
    from dicom_worker.store import erasure
    from dicom_worker.store.database import Database
    from dicom_worker.store.files import FileStore

    database = Database.open(settings)
    study_ids = erasure.studies_of(database, patient_id, issuer)
    if not yes:
        typer.confirm(f"Erase {len(study_ids)} studies for good?", abort=True)
    erasure.erase(database, FileStore(settings.data_dir), study_ids, operator())
    typer.echo(
        f"Erased {len(study_ids)} studies. Reports already delivered remain at their destinations."
    )
