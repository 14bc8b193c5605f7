"""The types of columns, which behave alike on SQLite and PostgreSQL."""

import re
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import JSON, DateTime, Dialect, MetaData, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase

from dicom_worker.analysis.likeness import Likeness

_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
BYTEWISE_TEXT = Text().with_variant(Text(collation="C"), "postgresql")
"""So that a prefix is a range of the index."""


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


class StorableText(TypeDecorator[str]):
    """PostgreSQL refuses a NUL, such as one that a decoder's message quotes from a file."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and _UNSTORABLE.sub("\ufffd", value)


class StoredLikeness(TypeDecorator[Likeness]):
    impl = JSON(none_as_null=True)
    cache_ok = True

    def process_bind_param(self, value: Likeness | None, dialect: Dialect) -> Any:
        return value and asdict(value)

    def process_result_value(self, value: Any, dialect: Dialect) -> Likeness | None:
        return Likeness(**value) if value else None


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
        str: StorableText,
        datetime: UtcTime,
        dict[str, Any]: JSON,
        list[Any]: JSON,
        Likeness: StoredLikeness,
    }
