"""What a follower of the log waits for."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from planstore.core import event_reading
from planstore.core.watcher import Condition
from planstore.db.database import Database


@dataclass(frozen=True)
class NewEvents(Condition):
    """A project, or the whole log, has events past a cursor."""

    project_id: str | None
    cursor: int

    @classmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """Those that have an event to read, or whose project is gone."""
        with database.read() as tx:
            present = event_reading.cursors(tx, {each.project_id for each in conditions})
        return [
            each
            for each in conditions
            if each.project_id not in present or present[each.project_id] > each.cursor
        ]
