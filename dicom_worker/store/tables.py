"""The tables. Every change here needs a migration, and a test holds the two equal."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

SCHEMA_REVISION = "0002"
HEARTBEAT = timedelta(seconds=10)


def now() -> datetime:
    return datetime.now(UTC)


class UtcTime(TypeDecorator[datetime]):
    """SQLite keeps no time zone, so every time is stored in UTC and comes back saying so."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(column_0_N_label)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        str: Text,
        datetime: UtcTime,
        dict[str, Any]: JSON,
        list[Any]: JSON,
    }


_BYTEWISE_TEXT = Text().with_variant(Text(collation="C"), "postgresql")
"""So that a prefix is a range of the index."""


class State(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Work(Base):
    """A row that a worker has to do something about. `store/leases.py` moves it along."""

    __abstract__ = True

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)
    state: Mapped[str] = mapped_column(default=State.WAITING)
    due_at: Mapped[datetime | None] = mapped_column(default=now)
    """When it may next be claimed: while it runs, the end of the lease. Null once it is over."""
    queued_at: Mapped[datetime] = mapped_column(default=now)
    holder: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]
    finished_at: Mapped[datetime | None]


def _part_of(table: str) -> Mapped[int]:
    return mapped_column(ForeignKey(f"{table}.id", ondelete="CASCADE"), index=True)


class Study(Work):
    """One patient's study. Its work is to compose the report."""

    __tablename__ = "studies"
    __table_args__ = (
        Index(None, "urgency", "id"),
        Index(None, "headline", "urgency", "id"),
        Index(None, "state"),
        {"sqlite_autoincrement": True},  # the audit record must never come to name another study
    )

    key: Mapped[str] = mapped_column(unique=True)
    study_uid: Mapped[str] = mapped_column(index=True)
    patient_key: Mapped[str | None] = mapped_column(index=True)
    patient_id: Mapped[str] = mapped_column(index=True)
    patient_name: Mapped[str]
    search_name: Mapped[str] = mapped_column(_BYTEWISE_TEXT, index=True)
    accession_number: Mapped[str] = mapped_column(index=True)
    study_date: Mapped[str | None] = mapped_column(index=True)
    attributes: Mapped[dict[str, Any]]
    received_at: Mapped[datetime] = mapped_column(default=now)
    quiet_at: Mapped[datetime]
    conflict: Mapped[str | None] = mapped_column(index=True)
    headline: Mapped[str | None]
    urgency: Mapped[int] = mapped_column(default=0)
    """1 for a suspect whose latest report no clinician has reviewed. Orders the worklist."""
    may_send: Mapped[bool] = mapped_column(default=False)
    """False while it holds only past work, which must not flood old records with flags."""

    scans: Mapped[list["Scan"]] = relationship(back_populates="study", order_by="Scan.id")
    reports: Mapped[list["Report"]] = relationship(
        back_populates="study", order_by="Report.revision"
    )


class Sender(Base):
    """An open connection that has sent part of a study, and may send more."""

    __tablename__ = "senders"

    connection: Mapped[str] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(
        ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True
    )
    until: Mapped[datetime]


class Scan(Work):
    """A photograph, a B-scan or a volume, in one instance or many. Its work is analysis."""

    __tablename__ = "scans"

    study_id: Mapped[int] = _part_of("studies")
    gather_key: Mapped[str | None]
    kind: Mapped[str | None]
    laterality: Mapped[str | None]
    device: Mapped[str]
    calling_ae_title: Mapped[str]
    is_backfill: Mapped[bool] = mapped_column(default=False)
    """Fetched or reprocessed, so it waits for live scans."""
    withdrawn_at: Mapped[datetime | None]
    conflict: Mapped[str | None] = mapped_column(index=True)
    received_at: Mapped[datetime] = mapped_column(default=now)

    study: Mapped[Study] = relationship(back_populates="scans")
    instances: Mapped[list["Instance"]] = relationship(
        back_populates="scan", order_by="Instance.id"
    )
    result: Mapped["StoredResult | None"] = relationship(
        primaryjoin="and_(Scan.id == StoredResult.scan_id, StoredResult.is_current)", viewonly=True
    )


class Instance(Base):
    __tablename__ = "instances"

    id: Mapped[int] = mapped_column(primary_key=True)
    scan_id: Mapped[int] = _part_of("scans")
    sop_instance_uid: Mapped[str] = mapped_column(index=True)
    sop_class_uid: Mapped[str]
    series_uid: Mapped[str]
    sha256: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger)
    file: Mapped[str | None] = mapped_column(index=True)

    scan: Mapped[Scan] = relationship(back_populates="instances")


class StoredResult(Base):
    """Analysing a scan again adds a row and keeps the earlier ones."""

    __tablename__ = "results"
    __table_args__ = (Index(None, "status", "scan_id"), Index(None, "flag", "scan_id"))

    id: Mapped[int] = mapped_column(primary_key=True)
    scan_id: Mapped[int] = _part_of("scans")
    is_current: Mapped[bool] = mapped_column(default=True)
    speaks_for_eye: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[datetime] = mapped_column(default=now)
    kind: Mapped[str | None]
    laterality: Mapped[str | None]
    status: Mapped[str]
    reason: Mapped[str | None]
    cdr: Mapped[float | None]
    """The vertical CDR, or a single B-scan's CDR."""
    measurements: Mapped[dict[str, Any]]
    flag: Mapped[str | None]
    flag_reasons: Mapped[list[Any]]
    model_version: Mapped[str | None]
    pattern: Mapped[str]
    drawing: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    """The outlines and the rim profile, and the frame that they belong to."""

    previews: Mapped[list["Preview"]] = relationship(order_by="Preview.id")
    reviews: Mapped[list["Review"]] = relationship(order_by="Review.id")


class Preview(Base):
    __tablename__ = "previews"

    id: Mapped[int] = mapped_column(primary_key=True)
    result_id: Mapped[int] = _part_of("results")
    name: Mapped[str]
    box: Mapped[list[Any]]
    jpeg: Mapped[bytes]


class Report(Base):
    __tablename__ = "reports"
    __table_args__ = (UniqueConstraint("study_id", "revision"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = _part_of("studies")
    revision: Mapped[int]
    created_at: Mapped[datetime] = mapped_column(default=now)
    headline: Mapped[str]
    is_sent: Mapped[bool]
    """It was put in the outbox."""
    fingerprint: Mapped[str]
    """Of the findings and the measurable images. While it is the same, no revision is due."""

    study: Mapped[Study] = relationship(back_populates="reports")
    objects: Mapped[list["ReportObject"]] = relationship(
        back_populates="report", order_by="ReportObject.id"
    )


class ReportObject(Base):
    __tablename__ = "report_objects"

    id: Mapped[int] = mapped_column(primary_key=True)
    report_id: Mapped[int] = _part_of("reports")
    form: Mapped[str]
    sop_class_uid: Mapped[str]
    sop_instance_uid: Mapped[str]
    series_uid: Mapped[str]
    content: Mapped[bytes | None] = mapped_column(deferred=True)
    """The DICOM file, compressed with zlib."""

    report: Mapped[Report] = relationship(back_populates="objects")
    deliveries: Mapped[list["Delivery"]] = relationship(back_populates="object")


class Delivery(Work):
    """The outbox: one object for one destination."""

    __tablename__ = "deliveries"

    object_id: Mapped[int] = _part_of("report_objects")
    destination: Mapped[str]
    was_refused: Mapped[bool] = mapped_column(default=False)

    object: Mapped[ReportObject] = relationship(back_populates="deliveries")


class Fetch(Base):
    """A series that `fetch` has asked a PACS for."""

    __tablename__ = "fetches"

    series_uid: Mapped[str] = mapped_column(primary_key=True)
    may_send: Mapped[bool]
    finished_at: Mapped[datetime | None]


class DestinationState(Base):
    __tablename__ = "destinations"

    address: Mapped[str] = mapped_column(primary_key=True)
    last_success_at: Mapped[datetime | None]
    last_error_at: Mapped[datetime | None]
    last_error: Mapped[str | None]


class Worker(Base):
    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    seen_at: Mapped[datetime]


class Counter(Base):
    """Totals for the metrics, which neither cost a scan of the results nor fall on erasure."""

    __tablename__ = "counters"

    name: Mapped[str] = mapped_column(primary_key=True)
    device: Mapped[str] = mapped_column(primary_key=True)
    count: Mapped[int] = mapped_column(BigInteger)
    total: Mapped[float]
    updated_at: Mapped[datetime]


class Review(Base):
    """A clinician's word on one result's flag. The latest stands."""

    __tablename__ = "reviews"

    id: Mapped[int] = mapped_column(primary_key=True)
    result_id: Mapped[int] = _part_of("results")
    user_name: Mapped[str]
    agrees: Mapped[bool]
    comment: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class User(Base):
    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    password_hash: Mapped[str]


class LoginSession(Base):
    __tablename__ = "login_sessions"

    token_hash: Mapped[str] = mapped_column(primary_key=True)
    user_name: Mapped[str] = mapped_column(ForeignKey("users.name", ondelete="CASCADE"))
    until: Mapped[datetime]


class LoginAttempt(Base):
    __tablename__ = "login_attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    address: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)


class AuditEntry(Base):
    """Names a study by its row alone, so it outlives an erasure without naming the patient."""

    __tablename__ = "audit"

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(default=now)
    user_name: Mapped[str]
    action: Mapped[str]
    study_id: Mapped[int | None] = mapped_column(index=True)


# These are nearly always null. A whole index would lure the planner into walking all the nulls.
for _column in (Study.due_at, Scan.due_at, Delivery.due_at, Scan.withdrawn_at):
    _is_set = _column.is_not(None)
    Index(None, _column, sqlite_where=_is_set, postgresql_where=_is_set)
