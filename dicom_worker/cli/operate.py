"""Commands that look after the database."""

import typer

from dicom_worker.cli.options import STORE, with_settings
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
