"""The event log. An event is written in the transaction of the change that it tells of.

A read by cursor stops at the horizon, below which no event can still appear.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple, Protocol, TypedDict, Unpack

from sqlalchemy import ColumnElement, Executable, Integer, cast, func, insert, select, true

from planstore import records
from planstore.core import lookups
from planstore.db.sql import AnySelect, EventHorizon, among, constant, is_any_or
from planstore.db.statements import Query, columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Event, Project
from planstore.records.validation import EncodedJson

#: Who caused an event: a claim's holder, the supervisor or an operator, or the store itself.
WORKER, ORCHESTRATOR, SERVICE = "worker", "orch", "service"

_NO_PAYLOAD = EncodedJson("{}")

_EVENTS = select(*columns_of(records.Event, Event))
_HIGHEST_ID = 2**63 - 1


class Subject(NamedTuple):
    """What an event is about."""

    project_id: str | None = None
    plan_id: str | None = None
    task_id: str | None = None


class Entry(NamedTuple):
    """An event that is to be written."""

    kind: str
    stream: str | None
    actor: str | None = None
    payload: Any = None
    subject: Subject = Subject()


class Filters(NamedTuple):
    """What an event must have, to be listed."""

    plan_id: str | None
    task_id: str | None
    #: A kind matches if its first `kind_length` characters are `kind`.
    kind: str
    kind_length: int
    since: datetime


class _HasTaskKeys(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def plan_id(self) -> str: ...
    @property
    def project_id(self) -> str: ...


class _EventValues(TypedDict):
    kind: str
    stream: str | None
    actor: str | None
    payload: Any
    project_id: str | None
    plan_id: str | None
    task_id: str | None
    occurred_at: datetime


@query(records.Event)
def _insert_event(**values: Unpack[_EventValues]) -> Executable:
    return insert(Event).returning(*columns_of(records.Event, Event))


def _last_of_kind(kind: str, before: int) -> AnySelect:
    events = _EVENTS.where(Event.kind == kind, Event.id < before)
    return events.order_by(Event.id.desc()).limit(constant(1))


@query(records.Event)
def _last_of_kind_in_store(kind: str, before: int) -> Executable:
    return _last_of_kind(kind, before).where(Event.project_id.is_(None))


@query(records.Event)
def _last_of_kind_in_project(project_id: str, kind: str, before: int) -> Executable:
    return _last_of_kind(kind, before).where(Event.project_id == project_id)


def about_task(task: _HasTaskKeys) -> Subject:
    """The subject of an event about a task."""
    return Subject(task.project_id, task.plan_id, task.id)


def write(tx: Transaction, entry: Entry) -> None:
    """Append an event to the log."""
    write_all(tx, [entry])


def write_all(tx: Transaction, entries: Iterable[Entry]) -> None:
    """Append events to the log, in their order."""
    tx.insert(Event, (_values(tx, entry) for entry in entries))


def write_and_read(tx: Transaction, entry: Entry) -> records.Event:
    """Append an event to the log, and return it."""
    return _insert_event.one(tx, **_values(tx, entry))


def _values(tx: Transaction, entry: Entry) -> _EventValues:
    return _EventValues(
        kind=str(entry.kind),
        stream=entry.stream,
        actor=entry.actor,
        payload=_NO_PAYLOAD if entry.payload is None else entry.payload,
        project_id=entry.subject.project_id,
        plan_id=entry.subject.plan_id,
        task_id=entry.subject.task_id,
        occurred_at=tx.now,
    )


class LogPosition(NamedTuple):
    """Where the log stands. That changes when a transaction with events commits, or soon after."""

    last_id: int | None
    horizon: int | None


class _LastOfProject(NamedTuple):
    project_id: str
    last_id: int | None


@query(LogPosition)
def position() -> Executable:
    """Where the log stands."""
    return select(func.max(Event.id).label("last_id"), EventHorizon().label("horizon"))


def _after(cursor: int, horizon: int, limit: int) -> AnySelect:
    return _EVENTS.where(Event.id > cursor, Event.id <= horizon).order_by(Event.id).limit(limit)


def _newest_in(scope: Callable[[str | None], ColumnElement[bool]]) -> Query[..., records.Event]:
    @query(records.Event, replan=True)
    def newest(
        project_id: str | None,
        horizon: int,
        limit: int,
        plan_id: str | None,
        task_id: str | None,
        kind: str,
        kind_length: int,
        since: datetime,
    ) -> Executable:
        events = _EVENTS.where(scope(project_id), Event.id <= horizon, Event.occurred_at >= since)
        events = events.where(is_any_or(Event.plan_id, plan_id), is_any_or(Event.task_id, task_id))
        events = events.where(func.substr(Event.kind, 1, cast(kind_length, Integer)) == kind)
        return events.order_by(Event.id.desc()).limit(limit)

    return newest


_events_after = query(records.Event)(_after)
_newest_events = _newest_in(lambda _: true())
_projects_newest_events = _newest_in(lambda project_id: Event.project_id == project_id)


@query(records.Event)
def _projects_events_after(project_id: str, cursor: int, horizon: int, limit: int) -> Executable:
    return _after(cursor, horizon, limit).where(Event.project_id == project_id)


def _last_id(horizon: int) -> AnySelect:
    return select(Event.id).where(Event.id <= horizon).order_by(Event.id.desc()).limit(1)


_last_id_of_log = query(int)(_last_id)


@query(_LastOfProject)
def _last_ids_of_projects(project_ids: Collection[str], horizon: int) -> Executable:
    last = _last_id(horizon).where(Event.project_id == Project.id).scalar_subquery()
    columns = columns_of(_LastOfProject, project_id=Project.id, last_id=last)
    return select(*columns).where(among(Project.id, project_ids))


@query(records.Event)
def _newest_of_task(plan_id: str, task_id: str, limit: int) -> Executable:
    of_task = _EVENTS.where(Event.plan_id == plan_id, Event.task_id == task_id)
    return of_task.order_by(Event.id.desc()).limit(limit)


def after(tx: Transaction, project_id: str | None, cursor: int, limit: int) -> list[records.Event]:
    """The events past a cursor, oldest first."""
    horizon = _horizon(tx, for_cursor=True)
    if project_id is None:
        return _events_after.all(tx, cursor, horizon, limit)
    if not (events := _projects_events_after.all(tx, project_id, cursor, horizon, limit)):
        lookups.project(tx, project_id)
    return events


def recent(
    tx: Transaction, project_id: str | None, limit: int, filters: Filters
) -> list[records.Event]:
    """The latest events, newest first."""
    newest = _newest_events if project_id is None else _projects_newest_events
    events = newest.all(tx, project_id, _horizon(tx, for_cursor=False), limit, *filters)
    if not events and project_id is not None:
        lookups.project(tx, project_id)
    return events


def of_task(tx: Transaction, plan_id: str, task_id: str, limit: int) -> list[records.Event]:
    """A task's latest events, newest first."""
    if not (events := _newest_of_task.all(tx, plan_id, task_id, limit)):
        lookups.task(tx, plan_id, task_id)
    return events


def last_time(
    tx: Transaction, kind: str, project_id: str | None, plan_id: str | None, said: Mapping[str, Any]
) -> datetime:
    """When an event of a kind last `said` so in its payload. If none is left, it is now."""
    before = _HIGHEST_ID
    while event := (
        _last_of_kind_in_store.first(tx, kind, before)
        if project_id is None
        else _last_of_kind_in_project.first(tx, project_id, kind, before)
    ):
        payload = event.payload if isinstance(event.payload, dict) else {}
        if event.plan_id == plan_id and said.items() <= payload.items():
            return event.occurred_at
        before = event.id
    return tx.now


def cursor(tx: Transaction, project_id: str | None) -> int:
    """The cursor for the present, in a project or in the whole log."""
    found = cursors(tx, [project_id])
    if project_id is not None and project_id not in found:
        lookups.project(tx, project_id)
    return found.get(project_id, 0)


def cursors(tx: Transaction, project_ids: Collection[str | None]) -> dict[str | None, int]:
    """The cursor for the present, in each of the projects that exists. None is the whole log."""
    horizon = _horizon(tx, for_cursor=True)
    found: dict[str | None, int] = {}
    if named := [id for id in project_ids if id is not None]:
        found.update(last_ids(tx, named, horizon).items())
    if None in project_ids:
        found[None] = _last_id_of_log.first(tx, horizon) or 0
    return found


def last_ids(
    tx: Transaction, project_ids: Collection[str], horizon: int = _HIGHEST_ID
) -> dict[str, int]:
    """The id of each project's last event, or 0."""
    rows = _last_ids_of_projects.all(tx, project_ids, horizon)
    return {row.project_id: row.last_id or 0 for row in rows}


def _horizon(tx: Transaction, *, for_cursor: bool) -> int:
    horizon = tx.event_horizon(for_cursor=for_cursor)
    return _HIGHEST_ID if horizon is None else horizon
