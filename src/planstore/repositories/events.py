"""The event log."""

import math
from collections.abc import Generator
from typing import Any

from sqlalchemy import bindparam, insert, select

from planstore import models, validation
from planstore.core import event_log, lookups
from planstore.core.record_columns import Shape
from planstore.core.waiting import looks
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, AnySelect
from planstore.errors import InvalidInput, PlanstoreError
from planstore.records import Event
from planstore.repositories.base import Repository, retried
from planstore.validation import Duration

_EVENT = Shape(Event, models.Event)
_ID = models.Event.id
_SETTLED = models.Event.id <= bindparam("horizon")


class _Query:
    """One read of the log, for all of it or for a project."""

    def __init__(self, query: AnySelect, *, for_cursor: bool = True) -> None:
        self._for_cursor = for_cursor
        self._whole = query.where(_SETTLED).limit(bindparam("limit"))
        self._of_project = self._whole.where(models.Event.project_id == bindparam("project"))

    def __call__(self, tx: Transaction, project_id: str | None, **parameters: Any) -> list[AnyRow]:
        horizon = tx.backend.event_horizon(tx.connection, for_cursor=self._for_cursor)
        parameters["horizon"] = 2**63 - 1 if horizon is None else horizon
        if project_id is None:
            return list(tx.all(self._whole, **parameters))
        project_id = validation.identifier(project_id, "project_id")
        rows = tx.all(self._of_project, project=project_id, **parameters)
        if not rows:
            lookups.project(tx, project_id)
        return list(rows)


_INSERT = insert(models.Event).returning(*_EVENT.columns)
_AFTER = _Query(_EVENT.select().where(models.Event.id > bindparam("after")).order_by(_ID))
_RECENT = _Query(_EVENT.select().order_by(_ID.desc()), for_cursor=False)
_LAST_ID = _Query(select(_ID).order_by(_ID.desc()))
_OF_TASK = (
    _EVENT.select()
    .where(models.Event.plan_id == bindparam("plan"), models.Event.task_id == bindparam("task"))
    .order_by(_ID.desc())
    .limit(bindparam("limit"))
)


class Events(Repository):
    """`store.events`. A `project_id` of None reads the whole log."""

    @retried
    def emit(
        self,
        kind: str,
        *,
        project_id: str | None = None,
        plan_id: str | None = None,
        task_id: str | None = None,
        payload: Any = None,
        stream: str | None = None,
        actor: str | None = None,
    ) -> Event:
        """Log an event of your own. With no `project_id`, it is in its plan's project.

        Raises:
            ProjectNotFound, PlanNotFound, TaskNotFound: An id is unknown.
            InvalidInput: `payload` is not JSON, `task_id` comes without `plan_id`, or the plan is
                another project's.
        """
        details = (
            validation.identifier(kind, "kind"),
            validation.optional_identifier(stream, "stream"),
            validation.optional_identifier(actor, "actor"),
            validation.optional_document(payload, "payload"),
        )
        if task_id is not None and plan_id is None:
            raise InvalidInput("task_id needs plan_id, since tasks are named within their plan")
        with self._db.write() as tx:
            if project_id is not None:
                lookups.project(tx, project_id)
            if plan_id is not None:
                owner = (
                    lookups.plan(tx, plan_id)
                    if task_id is None
                    else lookups.task(tx, plan_id, task_id)
                )
                if project_id not in (None, owner.project_id):
                    raise InvalidInput(f"plan {plan_id!r} is not in project {project_id!r}")
                project_id = owner.project_id
            row = event_log.entry(
                tx, *details, project_id=project_id, plan_id=plan_id, task_id=task_id
            )
            return _EVENT.one(tx.one(_INSERT, **row))

    def after(self, project_id: str | None, after_id: int = 0, limit: int = 256) -> list[Event]:
        """The events past a cursor, in id order. None can later appear among them.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidState: The database is a standby.
        """
        after, limit = validation.integer(after_id, "after_id"), validation.page_size(limit)
        with self._db.read() as tx:
            return _EVENT.all(_AFTER(tx, project_id, after=after, limit=limit))

    def last_id(self, project_id: str | None) -> int:
        """The cursor for the present, or 0 if there are no events.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidState: The database is a standby.
        """
        with self._db.read() as tx:
            return max((row.id for row in _LAST_ID(tx, project_id, limit=1)), default=0)

    def follow(
        self, project_id: str | None, after_id: int = 0, *, timeout: Duration | None = None
    ) -> Generator[Event, None, None]:
        """Yield the events past a cursor, then each new one. Nothing is held between them.

        It ends when the store is closed, or once no event has come for `timeout`.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidState: It is called inside a transaction, or the database is a standby.
        """
        self._db.refuse_waiting("events.follow")
        patience = validation.seconds(
            math.inf if timeout is None else timeout, "timeout", endless=True
        )
        self.after(project_id, after_id, limit=1)  # A bad argument raises here, not in the loop.
        return self._follow(project_id, after_id, patience)

    def recent(self, project_id: str | None, limit: int = 20) -> list[Event]:
        """The latest events, newest first. Except on a standby, the first one's id is a cursor.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        limit = validation.page_size(limit)
        with self._db.read() as tx:
            return _EVENT.all(_RECENT(tx, project_id, limit=limit))

    def for_task(self, plan_id: str, task_id: str, limit: int = 20) -> list[Event]:
        """A task's latest events, newest first. They outlive the task.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown, and is in no event.
        """
        scope = {
            "plan": validation.identifier(plan_id, "plan_id"),
            "task": validation.identifier(task_id, "task_id"),
            "limit": validation.page_size(limit),
        }
        with self._db.read() as tx:
            rows = tx.all(_OF_TASK, **scope)
            if not rows:
                lookups.task(tx, plan_id, task_id)
            return _EVENT.all(rows)

    def _follow(
        self, project_id: str | None, cursor: int, patience: float
    ) -> Generator[Event, None, None]:
        while page := self._next_page(project_id, cursor, patience):
            yield from page
            cursor = page[-1].id

    def _next_page(self, project_id: str | None, cursor: int, patience: float) -> list[Event]:
        for _ in looks(patience):
            try:
                if page := self.after(project_id, cursor):
                    return page
            except PlanstoreError:
                if self._db.closed:
                    break
                raise
        return []
