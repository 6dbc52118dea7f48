"""Refuses to change the schema under attached workers, which would go on by the old rules."""

import socket
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, column, inspect, null, select, table

from planstore.db.backend import Backend
from planstore.db.channel import Channel
from planstore.db.types import Microseconds, UtcDateTime
from planstore.errors import SchemaError
from planstore.worker import processes

_MOST_NAMED = 10

# Not the models, since the store may be at any revision.
_SESSIONS = table(
    "planstore_sessions", *map(column, ("id", "role", "host", "pid", "pid_start_time"))
)
_WORKERS = table(
    "planstore_workers",
    *map(column, ("id", "session_id", "provider", "ended_at", "machine")),
    column("last_heartbeat", UtcDateTime),
    column("stale_after", Microseconds),
)


def refuse_if_any(backend: Backend, connection: Connection) -> None:
    """Raise `SchemaError` if one still runs. Otherwise none attaches or claims until the commit."""
    backend.lock_table(connection, _WORKERS.name)
    now = backend.now(Channel(connection))
    running = [named for row in _attached(connection) if (named := _named_if_running(row, now))]
    if running:
        if len(running) > _MOST_NAMED:
            running[_MOST_NAMED:] = [f"{len(running) - _MOST_NAMED} more"]
        raise SchemaError(
            f"cannot migrate {backend.name} while workers are attached to it; stop them, and try "
            f"again: {'; '.join(running)}"
        )


def _attached(connection: Connection) -> list[Any]:
    worker, session = _WORKERS.c, _SESSIONS.c
    has_machine = any(
        c["name"] == "machine" for c in inspect(connection).get_columns(_WORKERS.name)
    )
    query = (
        select(worker.id, worker.provider, worker.last_heartbeat, worker.stale_after)
        .add_columns(session.host, session.pid, session.pid_start_time)
        .add_columns(worker.machine if has_machine else null().label("machine"))
        .join_from(_WORKERS, _SESSIONS, session.id == worker.session_id)
        .where(worker.ended_at.is_(None), session.role == "worker", session.pid.is_not(None))
    )
    return list(connection.execute(query.order_by(worker.id)))


def _named_if_running(worker: Any, now: datetime) -> str | None:
    """A running worker's name. On this machine its process tells, and elsewhere its heartbeat."""
    name = f"{worker.provider} worker {worker.id}, process {worker.pid} on {worker.host}"
    stale_at: datetime = worker.last_heartbeat + worker.stale_after
    if worker.machine is not None and worker.machine == processes.machine():
        process = processes.Process(worker.pid, worker.pid_start_time)
        return None if processes.is_gone(process) else name
    if worker.machine is None and worker.host == socket.gethostname():
        return name if processes.has_run_since(worker.pid, stale_at) else None
    if (left := stale_at - now) > timedelta():
        return f"{name} (if that is dead, wait {left.total_seconds():.0f} s)"
    return None
