"""Writes events, in the transaction of the change that they tell of."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple, Protocol, TypedDict, Unpack

from sqlalchemy import Executable, insert

from planstore import records
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Event
from planstore.records.validation import EncodedJson

#: Who caused an event: a claim's holder, the supervisor or an operator, or the store itself.
WORKER, ORCHESTRATOR, SERVICE = "worker", "orch", "service"

_NO_PAYLOAD = EncodedJson("{}")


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
