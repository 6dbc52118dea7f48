"""Workers: the agents that claim tasks."""

import builtins
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from planstore.core import arguments, lookups
from planstore.core.arguments import PlanRef, WorkerRef
from planstore.core.claims import endings
from planstore.core.claims.retries import DEFAULT_MAX_RECLAIMS
from planstore.core.workers import heartbeats, providers, reaper, recovery, registry
from planstore.core.workers.registry import NewWorker
from planstore.errors import InvalidInput, WorkerNotFound
from planstore.models.workers import DEFAULT_STALE_AFTER
from planstore.records import (
    Orphan,
    Worker,
    WorkerStatus,
    validation,
)
from planstore.records.enum_literals import TasklessWorkerStatus
from planstore.records.validation import Duration
from planstore.repositories.base import Repository, writes
from planstore.worker import keep_alive

if TYPE_CHECKING:
    from planstore.worker.attachment import Attachment


class Workers(Repository):
    """`store.workers`. `attach` is the usual way to be one."""

    def attach(
        self,
        provider: str,
        *,
        heartbeat: Duration | None = None,
        stale_after: Duration = DEFAULT_STALE_AFTER,
        reap: bool = True,
        model: str | None = None,
        native_fanout: bool = False,
        capabilities: Iterable[str] = (),
    ) -> AbstractContextManager["Attachment"]:
        """Be a worker for the length of a `with` block. Leaving it requeues what is still held.

        It beats every `heartbeat` (20 seconds, or a quarter of a shorter `stale_after`) and,
        with `reap`, calls `recover` at once, and `recover` and `reap` after each beat. Leaving by
        an error counts as being reaped, so a task that always breaks its worker is blocked in the
        end. It gets a task only if its `capabilities` include all that the task `requires`.

        `native_fanout` adds the capability "native_fanout".

        Raises:
            InvalidInput: `heartbeat` is not shorter than `stale_after`.
            InvalidState: It is called inside a transaction, or threads cannot share the database.
        """
        self._db.refuse_waiting("workers.attach")
        self._db.backend.check_threads()
        interval = keep_alive.heartbeat_interval(heartbeat, stale_after)
        new = _new_worker(provider, capabilities, model, native_fanout, stale_after)
        return self._attached(new, interval, reap=validation.flag(reap, "reap"))

    @writes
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
        capabilities: Iterable[str] = (),
    ) -> Worker:
        """Register a worker. The reaper ends it once it is silent for longer than `stale_after`.

        It gets a task only if its `capabilities` include all that the task `requires`.

        Raises:
            SessionNotFound: The id is unknown.
            InvalidState: The session has ended.
        """
        session_id = validation.identifier(session_id, "session_id")
        new = _new_worker(
            provider, capabilities, model, native_fanout, stale_after, pid, pid_start_time
        )
        with self._db.write() as tx:
            return registry.create_worker(tx, session_id, new)

    def get(self, id: WorkerRef) -> Worker:
        """One worker, live or ended.

        Raises:
            WorkerNotFound: The id is unknown.
        """
        id = arguments.worker(id)
        with self._db.read(snapshot=True) as tx:
            return registry.get_worker(tx, id)

    @writes
    def set_process(self, id: WorkerRef, pid: int, pid_start_time: str | None = None) -> None:
        """Note the agent's process, so that a restarted supervisor can find it.

        Raises:
            WorkerLost: The worker has ended, or is unknown.
        """
        id, pid = arguments.worker(id), validation.integer(pid, "pid", 1)
        started = validation.optional_identifier(pid_start_time, "pid_start_time")
        with self._db.write() as tx:
            heartbeats.beat_with_session(tx, id, pid=pid, pid_start_time=started)

    @writes
    def heartbeat(self, id: WorkerRef) -> None:
        """Say that the worker and its session are alive.

        Raises:
            WorkerLost: The worker has ended, or is unknown.
        """
        id = arguments.worker(id)
        with self._db.write(durable=False) as tx:
            heartbeats.beat_with_session(tx, id)

    @writes
    def set_task(self, id: WorkerRef, plan_id: PlanRef, task_id: str) -> None:
        """Show the worker as running a task. This claims nothing, and claims do it themselves.

        Raises:
            WorkerLost: The worker has ended, or is unknown.
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        id, plan_id = arguments.worker(id), arguments.plan(plan_id)
        task_id = arguments.task(task_id)
        with self._db.write() as tx:
            registry.show_as_running(tx, id, plan_id, task_id)

    @writes
    def clear_task(self, id: WorkerRef, status: TasklessWorkerStatus = WorkerStatus.IDLE) -> None:
        """Undo `set_task`. As `terminated` or `crashed`, end the worker and requeue its tasks.

        Raises:
            WorkerLost: The worker is unknown, or has ended and cannot be idle.
            InvalidInput: The status is "running", or unknown.
        """
        id, to = arguments.worker(id), validation.member(status, WorkerStatus, "status")
        if to == WorkerStatus.RUNNING:
            raise InvalidInput("a worker with no task is idle, terminated or crashed")
        with self._db.write() as tx:
            if to == WorkerStatus.IDLE:
                heartbeats.send_beat(tx, id, assigned_task_pk=None).worker()
            else:
                crashed, actor = to == WorkerStatus.CRASHED, lookups.worker(tx, id).session_id
                registry.end_workers(
                    tx, [id], endings.LEFT, f"worker_{to}", crashed=crashed, actor=actor
                )

    def running(self) -> builtins.list[Worker]:
        """The workers that have a task, oldest first."""
        with self._db.read(snapshot=True) as tx:
            return registry.running_workers(tx)

    def count_running(self) -> int:
        """How many workers have a task."""
        with self._db.read() as tx:
            return registry.count_running.one(tx)

    @writes
    def reclaim(self, id: WorkerRef, *, actor: str | None = None) -> bool:
        """End a worker and requeue its tasks, uncharged. False if the id is unknown.

        If it has died on this machine, what its `job.exec` left running is ended first.

        Raises:
            InvalidInput: An argument is malformed.
        """
        id, actor = arguments.worker(id), arguments.actor(actor)
        recovery.end_programs_if_dead(self._db, id)
        with self._db.write() as tx:
            try:
                recovery.reclaim(tx, id, actor)
            except WorkerNotFound:
                return False
            return True

    @writes
    def reap(
        self, stale_after: Duration | None = None, *, max_reclaims: int = DEFAULT_MAX_RECLAIMS
    ) -> int:
        """End silent workers and overdue claims, and return how many tasks were taken back.

        Each worker's own `stale_after` applies unless one is given. A task that has been reaped
        or timed out more than `max_reclaims` times is blocked, since the fault may be its own.

        Raises:
            InvalidInput: An argument is negative.
        """
        period = None
        if stale_after is not None:
            period = timedelta(seconds=validation.seconds(stale_after, "stale_after"))
        return reaper.reap(self._db, period, validation.integer(max_reclaims, "max_reclaims"))

    @writes
    def recover(self) -> int:
        """End the workers that `attach` made on this machine, and whose processes are gone.

        What their `job.exec` has left running is ended first. They count as reaped. One with a
        live agent from `job.track` is left until that is gone; see `orphans`. Returns how many
        tasks were taken back.
        """
        return recovery.recover(self._db).tasks_taken_back

    def orphans(self) -> builtins.list[Orphan]:
        """This machine's agents that have outlived their claims or supervisors, and are alive now.

        It is for you to end those from `job.track`. `recover` ends those from `job.exec`.

        Deleting or pruning a plan also deletes the record of its agents.
        """
        with self._db.read() as tx:
            return recovery.orphans(tx)

    @writes
    def pause(self, provider: str, until: datetime | Duration) -> datetime:
        """Give a provider's workers no tasks until a time, or for a duration. Returns the end.

        A pause is only ever extended, so a shorter one that comes later changes nothing.

        Raises:
            InvalidInput: `until` has no time zone, or is negative.
        """
        provider, end = validation.identifier(provider, "provider"), validation.when(until, "until")
        with self._db.write() as tx:
            return providers.pause(tx, provider, end)

    @writes
    def resume(self, provider: str) -> bool:
        """End a provider's pause, and have its slowed loops speed up. False if it had neither."""
        provider = validation.identifier(provider, "provider")
        with self._db.write() as tx:
            return providers.resume(tx, provider)

    def pauses(self) -> dict[str, datetime]:
        """When each paused provider may go on."""
        with self._db.read() as tx:
            return providers.pauses(tx)

    @writes
    def set_limit(self, provider: str, n: int | None) -> None:
        """Allow a provider at most `n` live claims, on all machines together. None lifts that.

        Claims that are live already go on, and count against it. So do a dead worker's, until it is
        reaped. 0 stops new claims.

        Raises:
            InvalidInput: `n` is negative.
        """
        provider = validation.identifier(provider, "provider")
        max_claims = validation.optional_integer(n, "the limit")
        with self._db.write() as tx:
            providers.set_limit(tx, provider, max_claims)

    def limits(self) -> dict[str, int]:
        """The most live claims that each limited provider may have."""
        with self._db.read() as tx:
            return providers.limits(tx)

    def list(self, *, live: bool = False) -> builtins.list[Worker]:
        """Every worker, or only the `live` ones, oldest first."""
        live = validation.flag(live, "live")
        with self._db.read(snapshot=True) as tx:
            return registry.list_workers(tx, live=live)

    @contextmanager
    def _attached(self, new: NewWorker, interval: float, *, reap: bool) -> Iterator["Attachment"]:
        from planstore.worker.attachment import Attachment  # Most commands run no loop.

        with keep_alive.kept_alive(self._db, self._shared, new, interval, reap=reap) as kept:
            yield Attachment(kept)


def _new_worker(
    provider: str,
    capabilities: Iterable[str],
    model: str | None,
    native_fanout: bool,
    stale_after: Duration,
    pid: int | None = None,
    pid_start_time: str | None = None,
) -> NewWorker:
    return NewWorker(
        validation.identifier(provider, "provider"),
        validation.identifiers(capabilities, "capabilities"),
        timedelta(seconds=validation.positive_seconds(stale_after, "stale_after")),
        validation.optional_identifier(model, "model"),
        validation.flag(native_fanout, "native_fanout"),
        *arguments.process(pid, pid_start_time),
    )
