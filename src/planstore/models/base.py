"""The declarative base, and the column shapes that models share."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    ForeignKey,
    MetaData,
    Text,
    column,
    inspect,
    text,
)
from sqlalchemy.orm import DeclarativeBase, mapped_column

from planstore.db import types
from planstore.db.ids import uuid7
from planstore.db.sql import one_of


def _utc_now() -> datetime:
    return datetime.now(UTC)


# `Store.orm()` fills the columns marked "filled_by" from the store's own clock and ids.
Id = Annotated[str, mapped_column(primary_key=True, default=uuid7, info={"filled_by": "ids"})]
Timestamp = Annotated[datetime, mapped_column(default=_utc_now, info={"filled_by": "clock"})]
RowNumber = Annotated[int, mapped_column(types.RowNumber, primary_key=True)]
Count = Annotated[int, mapped_column(default=0)]
#: A count that a later revision added, and so has a default in the database.
LaterCount = Annotated[int, mapped_column(server_default=text("0"))]
Json = Annotated[Any, mapped_column(types.Json, nullable=True)]
Strings = Annotated[tuple[str, ...], mapped_column(types.Strings, nullable=True, default=())]


def owned_by(target: str) -> ForeignKey:
    """A foreign key to the row that this one is deleted with."""
    return ForeignKey(f"planstore_{target}", ondelete="CASCADE")


def holds_member(name: str, enum: type[StrEnum]) -> CheckConstraint:
    """A check that a column holds one of an enum's values."""
    return CheckConstraint(one_of(column(name), enum), name=name)


class Base(DeclarativeBase):
    """The base of planstore's models. Their tables are made by the Alembic revisions only."""

    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "ck": "ck_%(table_name)s_%(constraint_name)s",
        }
    )
    type_annotation_map = {  # noqa: RUF012
        str: Text,
        int: BigInteger,
        datetime: types.UtcDateTime,
        timedelta: types.Microseconds,
        Decimal: types.NanoDollars,
    }

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {inspect(self).identity or '(new)'}>"
