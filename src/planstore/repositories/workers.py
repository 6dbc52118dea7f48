"""Workers: the agents that claim tasks."""

import builtins
import os
import socket
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import bindparam, func, insert, null, select

from planstore import models, validation
from planstore.core import event_log, lookups
from planstore.core.record_columns import TASK, Shape
from planstore.core.workers import heartbeats, pauses
from planstore.core.workers.attachment import Attachment, heartbeat_interval, keeping_alive
from planstore.core.workers.heartbeats import DEFAULT_MAX_RECLAIMS, WORKER_IS_LIVE
from planstore.db.database import Transaction
from planstore.db.sql import AnySelect, among, constant
from planstore.errors import InvalidInput, WorkerNotFound
from planstore.models import Claim, Session, Task
from planstore.models.claims import IS_LIVE
from planstore.models.workers import DEFAULT_STALE_AFTER
from planstore.records import EventKind, Worker, WorkerStatus
from planstore.repositories.base import Repository, retried
from planstore.repositories.sessions import Sessions, beat_live_session, process
from planstore.validation import Duration

_WORKER = Shape(Worker, models.Worker, host=Session.host, tasks=null())
_IS_RUNNING = WORKER_IS_LIVE & (models.Worker.status == constant(WorkerStatus.RUNNING))
_INSERT = insert(models.Worker)
_LIST = (
    _WORKER.select()
    .join_from(models.Worker, Session)
    .order_by(models.Worker.started_at, models.Worker.id)
)
_GET = _LIST.where(models.Worker.id == bindparam("worker"))
_LIST_LIVE = _LIST.where(WORKER_IS_LIVE)
_RUNNING = _LIST.where(_IS_RUNNING)
_COUNT_RUNNING = select(func.count()).select_from(models.Worker).where(_IS_RUNNING)
_CLAIMED = (
    TASK.select(Claim.worker_id)
    .join_from(Claim, Task)
    .where(among(Claim.worker_id, "ids"), IS_LIVE)
    .order_by(Claim.pk)
)
_ASSIGNED = (
    TASK.select(models.Worker.id.label("worker_id"))
    .join_from(models.Worker, Task, Task.pk == models.Worker.assigned_task_pk)
    .where(among(models.Worker.id, "ids"))
)
_HOLDER = select(Claim.worker_id).where(Claim.task_pk == bindparam("task_pk"), IS_LIVE)


class Workers(Repository):
    """`store.workers`."""

    def attach(
        self,
        provider: str,
        *,
        heartbeat: Duration | None = None,
        stale_after: Duration = DEFAULT_STALE_AFTER,
        reap: bool = True,
        model: str | None = None,
        native_fanout: bool = False,
    ) -> AbstractContextManager[Attachment]:
        """Be a worker for the length of a `with` block. Leaving it requeues what is still held.

        It beats every `heartbeat` (20 seconds, or a quarter of a shorter `stale_after`) and,
        with `reap`, takes back the tasks of other workers that have gone silent. Leaving by an
        error counts as being reaped, so a task that always breaks its worker is blocked in the end.

        Raises:
            InvalidInput: `heartbeat` is not shorter than `stale_after`.
            InvalidState: It is called inside a transaction, or threads cannot share the database.
        """
        self._db.refuse_waiting("workers.attach")
        self._db.backend.check_threads()
        interval = heartbeat_interval(heartbeat, stale_after)
        settings = {"model": model, "native_fanout": native_fanout, "stale_after": stale_after}
        return self._attached(provider, settings, interval, validation.flag(reap, "reap"))

    @retried
    def create(
        self,
        session_id: str,
        provider: str,
        *,
        model: str | None = None,
        native_fanout: bool = False,
        pid: int | None = None,
        pid_start_time: str | None = None,
        stale_after: Duration = DEFAULT_STALE_AFTER,
    ) -> Worker:
        """Register a worker. The reaper ends it once it is silent for longer than `stale_after`.

        Raises:
            SessionNotFound: The id is unknown.
            InvalidState: The session has ended.
        """
        values = {
            "provider": validation.identifier(provider, "provider"),
            "model": validation.optional_identifier(model, "model"),
            "native_fanout": validation.instance(native_fanout, bool, "native_fanout"),
            "stale_after": timedelta(0, validation.positive_seconds(stale_after, "stale_after")),
            **process(pid, pid_start_time),
        }
        with self._db.write() as tx:
            beat_live_session(tx, session_id)
            id = tx.new_id()
            times = {"started_at": tx.now, "last_heartbeat": tx.now}
            tx.run(_INSERT, id=id, session_id=session_id, **values, **times)
            payload = {"worker_id": id, "provider": provider}
            event_log.write(
                tx,
                event_log.entry(
                    tx, EventKind.WORKER_STARTED, event_log.SERVICE, session_id, payload
                ),
            )
            return _read(tx, _GET, worker=id)[0]

    def get(self, id: str) -> Worker:
        """One worker, live or ended.

        Raises:
            WorkerNotFound: The id is unknown.
        """
        with self._db.read(snapshot=True) as tx:
            return _read(tx, _GET, worker=lookups.worker(tx, id).id)[0]

    def set_process(self, id: str, pid: int, pid_start_time: str | None = None) -> None:
        """Note the agent's process, so that a restarted supervisor can find it.

        Raises:
            WorkerLost: The worker has ended, or is unknown.
        """
        self._beat(id, **process(validation.integer(pid, "pid", 1), pid_start_time))

    def heartbeat(self, id: str) -> None:
        """Say that the worker and its session are alive.

        Raises:
            WorkerLost: The worker has ended, or is unknown.
        """
        self._beat(id)

    @retried
    def set_task(self, id: str, plan_id: str, task_id: str) -> None:
        """Show the worker as running a task. This claims nothing, and claims do it themselves.

        Raises:
            WorkerLost: The worker has ended, or is unknown.
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        id = validation.identifier(id, "worker_id")
        with self._db.write() as tx:
            task = lookups.task(tx, plan_id, task_id)
            held = tx.scalar(_HOLDER, task_pk=task.pk) == id
            heartbeats.beat(tx, id, assigned_task_pk=None if held else task.pk)

    @retried
    def clear_task(self, id: str, status: str = WorkerStatus.IDLE) -> None:
        """Undo `set_task`. As `terminated` or `crashed`, end the worker and requeue its tasks.

        Raises:
            WorkerLost: The worker is unknown, or has ended and cannot be idle.
            InvalidInput: The status is `running`, or unknown.
        """
        to = validation.member(status, WorkerStatus, "status")
        if to == WorkerStatus.RUNNING:
            raise InvalidInput("a worker with no task is idle, terminated or crashed")
        with self._db.write() as tx:
            worker = lookups.worker(tx, id)
            if to == WorkerStatus.IDLE:
                heartbeats.beat(tx, id, assigned_task_pk=None)
            else:
                crashed = to == WorkerStatus.CRASHED
                reason = f"worker_{to}"
                heartbeats.end_workers(tx, [id], reason, crashed=crashed, actor=worker.session_id)

    def running(self) -> builtins.list[Worker]:
        """The workers that have a task, oldest first. It raises nothing of its own."""
        with self._db.read(snapshot=True) as tx:
            return _read(tx, _RUNNING)

    def count_running(self) -> int:
        """How many workers have a task. It raises nothing of its own."""
        with self._db.read() as tx:
            return int(tx.scalar(_COUNT_RUNNING))

    @retried
    def reclaim(self, id: str, *, actor: str | None = None) -> bool:
        """End a worker and requeue its tasks, uncharged. False if the id is unknown.

        Raises:
            InvalidInput: An argument is malformed.
        """
        actor = validation.optional_identifier(actor, "actor")
        with self._db.write() as tx:
            try:
                lookups.worker(tx, id)
            except WorkerNotFound:
                return False
            heartbeats.end_workers(tx, [id], "worker_reclaimed", actor=actor)
            return True

    @retried
    def reap(
        self, stale_after: Duration | None = None, *, max_reclaims: int = DEFAULT_MAX_RECLAIMS
    ) -> int:
        """End silent workers, and return how many tasks were taken back from them.

        Each worker's own `stale_after` applies unless one is given. A task that has been reaped
        more than `max_reclaims` times is blocked, since it may be what kills its workers.

        Raises:
            InvalidInput: An argument is negative.
        """
        period = None
        if stale_after is not None:
            period = timedelta(seconds=validation.seconds(stale_after, "stale_after"))
        return heartbeats.reap(self._db, period, validation.integer(max_reclaims, "max_reclaims"))

    @retried
    def pause(self, provider: str, until: datetime | Duration) -> datetime:
        """Give a provider's workers no tasks until a time, or for a duration. Returns the end.

        A pause is only ever extended, so a shorter one that comes later changes nothing.

        Raises:
            InvalidInput: `until` has no time zone, or is negative.
        """
        provider, end = validation.identifier(provider, "provider"), validation.when(until, "until")
        with self._db.write() as tx:
            return pauses.extend(tx, provider, end)

    @retried
    def resume(self, provider: str) -> bool:
        """End a provider's pause. False if it had none. It raises nothing of its own."""
        provider = validation.identifier(provider, "provider")
        with self._db.write() as tx:
            return pauses.end(tx, provider)

    def pauses(self) -> dict[str, datetime]:
        """When each paused provider may go on. It raises nothing of its own."""
        with self._db.read() as tx:
            return pauses.in_force(tx)

    def list(self, *, live: bool = False) -> builtins.list[Worker]:
        """Every worker, or only the `live` ones, oldest first. It raises nothing of its own."""
        query = _LIST_LIVE if validation.flag(live, "live") else _LIST
        with self._db.read(snapshot=True) as tx:
            return _read(tx, query)

    @retried
    def _beat(self, id: str, **changes: object) -> None:
        id = validation.identifier(id, "worker_id")
        with self._db.write() as tx:
            heartbeats.beat_session(tx, heartbeats.beat(tx, id, **changes).session_id)
            heartbeats.beat_again_if_slow(tx, id)

    @contextmanager
    def _attached(
        self, provider: str, settings: dict[str, Any], interval: float, reap: bool
    ) -> Iterator[Attachment]:
        pid, host = os.getpid(), socket.gethostname() or None
        with self._db.transaction(brief=True) as together:
            session = Sessions(together).create("worker", pid=pid, host=host)
            worker = Workers(together).create(session.id, provider, pid=pid, **settings)
        with keeping_alive(self._db, worker, self.heartbeat, interval, reap=reap) as attachment:
            yield attachment


def _read(tx: Transaction, query: AnySelect, **parameters: Any) -> list[Worker]:
    workers = _WORKER.all(tx.run(query, **parameters))
    ids = [worker.id for worker in workers if worker.status == WorkerStatus.RUNNING]
    tasks = defaultdict(list)
    for row in (*tx.all(_CLAIMED, ids=ids), *tx.all(_ASSIGNED, ids=ids)) if ids else ():
        tasks[row.worker_id].append(TASK.one(row))
    return [replace(worker, tasks=tuple(tasks[worker.id])) for worker in workers]
