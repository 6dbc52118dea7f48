"""Writes events, in the transaction of the change that they tell of."""

from typing import Any

from planstore.db.database import Transaction
from planstore.db.sql import AnyRow
from planstore.models import Event
from planstore.records import Task
from planstore.validation import EncodedJson

#: Who caused an event: a claim's holder, the supervisor or an operator, or the store itself.
WORKER, ORCHESTRATOR, SERVICE = "worker", "orch", "service"

_NO_PAYLOAD = EncodedJson("{}")


def entry(
    tx: Transaction,
    kind: str,
    stream: str | None,
    actor: str | None = None,
    payload: Any = None,
    *,
    project_id: str | None = None,
    plan_id: str | None = None,
    task_id: str | None = None,
) -> dict[str, Any]:
    """The row of an event."""
    return {
        "kind": str(kind),
        "stream": stream,
        "actor": actor,
        "payload": _NO_PAYLOAD if payload is None else payload,
        "project_id": project_id,
        "plan_id": plan_id,
        "task_id": task_id,
        "occurred_at": tx.now,
    }


def task_entry(
    tx: Transaction,
    task: Task | AnyRow,
    kind: str,
    stream: str,
    actor: str | None,
    payload: Any = None,
) -> dict[str, Any]:
    """The row of an event about a task."""
    return entry(
        tx,
        kind,
        stream,
        actor,
        payload,
        project_id=task.project_id,
        plan_id=task.plan_id,
        task_id=task.id,
    )


def write(tx: Transaction, *entries: dict[str, Any]) -> None:
    """Append events to the log."""
    tx.insert(Event, entries)
