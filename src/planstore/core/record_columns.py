"""From rows to records."""

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from sqlalchemy import select

from planstore import models, records
from planstore.db.sql import AnyRow, AnySelect

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

R = TypeVar("R", bound="DataclassInstance")


class Shape(Generic[R]):
    """The columns that fill a record: the model's of the same names, unless others are given."""

    def __init__(self, record: type[R], model: type[models.Base], **others: Any) -> None:
        self._record = record
        self.columns: list[Any] = [
            others[field.name] if field.name in others else getattr(model, field.name)
            for field in dataclasses.fields(record)
        ]

    def select(self, *extra: Any) -> AnySelect:
        """A query for the record, with any extra columns after its own."""
        return select(*self.columns, *extra)

    def one(self, row: AnyRow) -> R:
        """The record in a row."""
        return self._record(*row[: len(self.columns)])

    def all(self, rows: Iterable[AnyRow]) -> list[R]:
        """The record in each row."""
        return [self.one(row) for row in rows]


PROJECT = Shape(records.Project, models.Project)
PLAN = Shape(records.Plan, models.Plan)
TASK = Shape(records.Task, models.Task)
STEP = Shape(records.StepExecution, models.StepExecution)
