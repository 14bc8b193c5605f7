"""Connections, transactions and the schema's version."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cache
from importlib import import_module, resources
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Connection, Executable, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session

from dicom_worker.errors import DicomWorkerError
from dicom_worker.settings import Settings
from dicom_worker.store.tables import SCHEMA_REVISION, Base
from dicom_worker.store.views import replace_views

SQLITE_FILE = "dicom-worker.db"
_OLDEST_SQLITE = (3, 35)  # which brought RETURNING
_LOCK_NAME = text("SELECT pg_advisory_xact_lock(hashtextextended(:name, 0))")
# A process that freezes while it holds locks is cut off before those who wait for it give up.
_TIME_LIMITS = (
    "SELECT set_config('idle_in_transaction_session_timeout', '10s', true), "
    "set_config('lock_timeout', '20s', true)"
)


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir.resolve() / SQLITE_FILE))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (ArgumentError, ValueError):
        url = URL.create("")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise DicomWorkerError("database_url must be postgresql://... or sqlite:///FILE")
    return url


class Database:
    def __init__(self, url: URL) -> None:
        self.url = url
        self.is_sqlite = url.get_backend_name() == "sqlite"
        if self.is_sqlite and sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise DicomWorkerError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and 3.35 or later is needed; "
                "set database_url to a PostgreSQL database, or use a Python with a newer SQLite, "
                "such as conda-forge's"
            )
        self.engine = create_engine(
            url,
            hide_parameters=True,
            pool_pre_ping=not self.is_sqlite,
            max_overflow=30,
            connect_args={"timeout": 30} if self.is_sqlite else {"connect_timeout": 5},
        )
        self._writing_engine = self.engine.execution_options(writes=True)
        # SQLite's own wait for a writer sleeps in steps; a lock hands over at once.
        self._writer: AbstractContextManager[Any] = (
            threading.Lock() if self.is_sqlite else nullcontext()
        )
        if self.is_sqlite:
            event.listen(self.engine, "connect", _prepare_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            event.listen(self.engine, "begin", _begin_postgresql)

    @classmethod
    def open(cls, settings: Settings, *, create: bool = False) -> Self:
        """With `create`, SQLite is made or migrated. A shared server's schema is never changed
        in passing, since older workers may still be using it."""
        database = cls(database_url(settings))
        if database.is_sqlite and not (file := Path(str(database.url.database))).exists():
            if not create:
                raise DicomWorkerError(f"there is no database at {file}; check --data-dir")
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            file.touch(0o600)
        revision = database.revision()
        if revision != SCHEMA_REVISION:
            if not (database.is_sqlite and create):
                raise DicomWorkerError(
                    f"the database's schema is {revision or 'empty'} and this version needs "
                    f"{SCHEMA_REVISION}; run `dicom-worker db upgrade`"
                )
            database.upgrade()
        return database

    def revision(self) -> str | None:
        try:
            with self.engine.connect() as connection:
                if not inspect(connection).has_table("alembic_version"):
                    return None
                revision: str | None = connection.scalar(
                    text("SELECT version_num FROM alembic_version")
                )
        except DBAPIError as error:
            raise DicomWorkerError(f"cannot open the database {self.url}: {error.orig}") from error
        if revision and revision > SCHEMA_REVISION:
            raise DicomWorkerError(
                f"the database's schema is {revision}, from a newer dicom-worker"
            )
        return revision

    def upgrade(self, to: str = "head") -> None:
        from alembic import command
        from alembic.config import Config

        engine = self.engine.execution_options(writes=True, migrates=True)
        with self._writer, engine.begin() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", _migrations())
            command.upgrade(config, to)
            if to == "head":
                replace_views(connection)
        self.engine.dispose()  # that connection must not be used for anything else

    def empty_log(self) -> bool:
        """False while a reader keeps SQLite from emptying its write-ahead log."""
        if not self.is_sqlite:
            return True
        # A short wait, since nobody can write meanwhile.
        with closing(sqlite3.connect(str(self.url.database), timeout=0.1)) as connection:
            is_busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not is_busy

    @contextmanager
    def read(self) -> Iterator[Session]:
        with Session(self.engine) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Commits on leaving. Keep it short: on SQLite nobody else can write meanwhile."""
        session = Session(self._writing_engine, expire_on_commit=False)
        with self._writer, session, session.begin():
            yield session


def lock_names(session: Session, *names: str) -> None:
    """For what may have no row yet."""
    for name in names:
        lock_rows(session, _LOCK_NAME, {"name": name})


def lock_rows(session: Session, statement: Executable, values: Mapping[str, Any]) -> None:
    """Until the transaction ends. SQLite has one writer anyway."""
    connection = session.connection()
    if connection.dialect.name == "postgresql":
        connection.execute(statement, values)


def upsert(session: Session, table: type[Base], **values: Any) -> None:
    """Inserts a row, or updates the one with its key."""
    session.flush()
    connection = session.connection()
    connection.execute(_upsert(connection.dialect.name, table, tuple(values)), values)


@cache  # building a statement costs more than running it
def _upsert(dialect: str, table: type[Base], columns: tuple[str, ...]) -> Executable:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table.__table__)
    statement: Executable = insert.on_conflict_do_update(
        index_elements=insert.table.primary_key,
        set_={name: insert.excluded[name] for name in columns},
    )
    return statement


def _migrations() -> str:
    return str(resources.files("dicom_worker.migrations")).replace("%", "%%")


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # transactions are begun in _begin_sqlite
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    options = connection.get_execution_options()
    if options.get("migrates"):  # or rebuilding a table would delete the rows that refer to it
        connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if options.get("writes") else "BEGIN")


def _begin_postgresql(connection: Connection) -> None:
    options = connection.get_execution_options()
    if options.get("writes") and not options.get("migrates"):
        connection.exec_driver_sql(_TIME_LIMITS)
