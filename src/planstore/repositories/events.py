"""The event log."""

import math
import time
from collections.abc import Generator
from datetime import datetime
from typing import Any

from planstore.core import arguments, event_log, lookups, waiting
from planstore.core.arguments import PlanRef, ProjectRef
from planstore.core.event_log import Entry, Subject
from planstore.core.waiting import NewEvents
from planstore.db.types import ALL_TIME
from planstore.errors import InvalidInput, PlanstoreError
from planstore.records import Event, validation
from planstore.records.validation import Duration
from planstore.repositories.base import Repository, writes


class Events(Repository):
    """`store.events`. A `project_id` of None reads the whole log."""

    @writes
    def emit(
        self,
        kind: str,
        *,
        project_id: ProjectRef | None = None,
        plan_id: PlanRef | None = None,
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
        entry = Entry(
            validation.identifier(kind, "kind"),
            validation.optional_identifier(stream, "stream"),
            arguments.actor(actor),
            validation.optional_document(payload, "payload"),
        )
        project_id = arguments.optional_project(project_id)
        plan_id = arguments.optional_plan(plan_id)
        task_id = validation.optional_identifier(task_id, "task_id")
        if task_id is not None and plan_id is None:
            raise InvalidInput("task_id needs plan_id, since tasks are named within their plan")
        with self._db.write() as tx:
            if project_id is not None:
                lookups.project(tx, project_id)
            if plan_id is not None:
                project_id = lookups.plan_in(tx, project_id, plan_id).project_id
                if task_id is not None:
                    lookups.task(tx, plan_id, task_id)
            subject = Subject(project_id, plan_id, task_id)
            return event_log.write_and_read(tx, entry._replace(subject=subject))

    def after(
        self, project_id: ProjectRef | None, after_id: int = 0, limit: int = 256
    ) -> list[Event]:
        """The events past a cursor, in id order. None can later appear among them.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidState: The database is a standby.
        """
        project_id, limit = arguments.optional_project(project_id), validation.page_size(limit)
        cursor = validation.integer(after_id, "after_id")
        with self._db.read() as tx:
            return event_log.after(tx, project_id, cursor, limit)

    def last_id(self, project_id: ProjectRef | None) -> int:
        """The cursor for the present, or 0 if there are no events.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidState: The database is a standby.
        """
        project_id = arguments.optional_project(project_id)
        with self._db.read() as tx:
            return event_log.cursor(tx, project_id)

    def follow(
        self, project_id: ProjectRef | None, after_id: int = 0, *, timeout: Duration | None = None
    ) -> Generator[Event, None, None]:
        """Yield the events past a cursor, then each new one. Nothing is held between them.

        It ends when the store is closed, or once no event has come for `timeout`.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidState: It is called inside a transaction, or the database is a standby.
        """
        project_id, seconds = self._begin_following(project_id, timeout)
        self.after(project_id, after_id, limit=1)  # A bad argument raises here, not in the loop.
        return self._follow(project_id, after_id, seconds)

    def recent(
        self,
        project_id: ProjectRef | None,
        limit: int = 20,
        *,
        plan_id: PlanRef | None = None,
        task_id: str | None = None,
        kind: str | None = None,
        since: datetime | None = None,
    ) -> list[Event]:
        """The latest events that match every filter, newest first.

        A `kind` that ends in `*` matches all that begin so. Except on a standby, the first event's
        id is a cursor.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        project_id, limit = arguments.optional_project(project_id), validation.page_size(limit)
        kind = validation.optional_identifier(kind, "kind") or "*"
        filters = event_log.Filters(
            arguments.optional_plan(plan_id),
            validation.optional_identifier(task_id, "task_id"),
            kind.removesuffix("*"),
            len(kind) - 1 if kind.endswith("*") else validation.MAX_ID_LENGTH,
            ALL_TIME[0] if since is None else validation.moment(since, "since"),
        )
        with self._db.read() as tx:
            return event_log.recent(tx, project_id, limit, filters)

    def for_task(self, plan_id: PlanRef, task_id: str, limit: int = 20) -> list[Event]:
        """A task's latest events, newest first. They outlive the task.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown, and is in no event.
        """
        plan_id, task_id = arguments.plan(plan_id), arguments.task(task_id)
        limit = validation.page_size(limit)
        with self._db.read() as tx:
            return event_log.of_task(tx, plan_id, task_id, limit)

    def _begin_following(
        self, project_id: ProjectRef | None, timeout: Duration | None
    ) -> tuple[str | None, float]:
        """The project's id, and the seconds to wait for each event."""
        self._db.refuse_waiting("events.follow")
        seconds = (
            math.inf if timeout is None else validation.seconds(timeout, "timeout", endless=True)
        )
        return arguments.optional_project(project_id), seconds

    def _follow(
        self, project_id: str | None, cursor: int, seconds: float
    ) -> Generator[Event, None, None]:
        while page := self._next_page(project_id, cursor, seconds):
            yield from page
            cursor = page[-1].id

    def _next_page(self, project_id: str | None, cursor: int, seconds: float) -> list[Event]:
        def read() -> list[Event]:
            return self.after(project_id, cursor)

        deadline = time.monotonic() + seconds
        try:
            if (page := read()) or not seconds:
                return page
            conditions = [NewEvents(project_id, cursor)]
            return waiting.wait(self._shared.watcher, conditions, read, deadline) or read()
        except PlanstoreError:
            if self._db.closed:
                return []
            raise
