"""`user`."""

import sys
from typing import Annotated

import typer

from dicom_worker.cli.operate import audited
from dicom_worker.cli.options import STORE, with_settings
from dicom_worker.cli.output import print_table
from dicom_worker.settings import Role, Settings

user = typer.Typer(help="Accounts for the web page.", no_args_is_help=True)
FromStdin = Annotated[
    bool, typer.Option("--password-stdin", help="Read the password from standard input.")
]


def _ask_password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))


@user.command()
@with_settings(*STORE)
def add(
    settings: Settings, name: str, role: Role = Role.VIEWER, password_stdin: FromStdin = False
) -> None:
    """Add an account. An admin may also retry work and read the audit record."""
    from dicom_worker.store.accounts import add_user

    secret = _ask_password(password_stdin)
    with audited(settings, f"added the {role} {name}", create=True) as session:
        add_user(session, name, secret, role)
    typer.echo(f"Added the {role} {name}.")


@user.command()
@with_settings(*STORE)
def password(settings: Settings, name: str, password_stdin: FromStdin = False) -> None:
    """Change a password, which also ends the account's sessions and unlocks it."""
    from dicom_worker.store.accounts import set_password

    secret = _ask_password(password_stdin)
    with audited(settings, f"changed the password of {name}") as session:
        set_password(session, name, secret)
    typer.echo(f"Changed the password of {name}.")


@user.command()
@with_settings(*STORE)
def remove(settings: Settings, name: str) -> None:
    """Remove an account."""
    from dicom_worker.store.accounts import remove_user

    with audited(settings, f"removed the user {name}") as session:
        remove_user(session, name)
    typer.echo(f"Removed {name}.")


@user.command("list")
@with_settings(*STORE)
def list_users(settings: Settings) -> None:
    """List the accounts."""
    from sqlalchemy import select

    from dicom_worker.store.database import Database
    from dicom_worker.store.tables import User

    with Database.open(settings).read() as session:
        print_table(
            ("Name", "Role"), session.execute(select(User.name, User.role).order_by(User.name))
        )
