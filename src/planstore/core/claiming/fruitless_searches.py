"""Spares an idle store from searching a long queue again and again, for those who wait on it."""

import time
from collections.abc import Collection, Hashable
from typing import NamedTuple

from sqlalchemy import Executable, func, select

from planstore.core import event_reading
from planstore.db.statements import query
from planstore.db.transaction import Transaction
from planstore.models import Task

#: The seconds after which a queue is searched anyway, since an edit through the ORM logs nothing.
_TRUSTED_FOR = 30


class ProjectVersion(NamedTuple):
    """It changes with any call that could let a stopped task through."""

    last_event_id: int
    last_task_pk: int


@query(int)
def _last_task_pk() -> Executable:
    return select(func.max(Task.pk))


def project_versions(tx: Transaction, ids: Collection[str]) -> dict[str, ProjectVersion]:
    """The version of each project, unless one of its earlier events may be still to commit."""
    position, last_task = event_reading.position.send(tx), _last_task_pk.send(tx)
    last_event_ids = event_reading.last_ids(tx, ids)
    horizon, last_task_pk = position.all()[0].horizon, last_task.all()[0]
    return {
        id: ProjectVersion(last_event_id, last_task_pk)
        for id, last_event_id in last_event_ids.items()
        if horizon is None or last_event_id <= horizon
    }


class FruitlessSearches:
    """The searches in which the claim rules stopped every task."""

    def __init__(self) -> None:
        self._searches: dict[Hashable, tuple[ProjectVersion, float]] = {}

    def add(self, search: Hashable, version: ProjectVersion) -> None:
        """Note a search, with the version that was read before it began."""
        now = time.monotonic()
        trusted = {key: noted for key, noted in self._searches.items() if noted[1] > now}
        # Replaced and never changed, so that threads need no lock.
        self._searches = trusted | {search: (version, now + _TRUSTED_FOR)}

    def has(self, search: Hashable, version: ProjectVersion) -> bool:
        """Whether the search would find nothing again."""
        noted_version, trusted_until = self._searches.get(search, (None, 0.0))
        return noted_version == version and time.monotonic() < trusted_until
