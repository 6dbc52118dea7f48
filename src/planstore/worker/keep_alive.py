"""The threads that keep an attached worker alive, and reap the others."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from datetime import datetime

from planstore.core.claims import endings
from planstore.core.shared_state import SharedState
from planstore.core.workers import heartbeats, reaper, recovery, registry
from planstore.core.workers.registry import NewSession, NewWorker
from planstore.db import interrupts
from planstore.db.database import Database
from planstore.db.retrying import retrying, write_retrying
from planstore.db.transaction import Transaction
from planstore.errors import InvalidInput, NotFound, PlanstoreError, WorkerLost
from planstore.records import Worker, WorkerStatus, validation
from planstore.worker import processes

DEFAULT_HEARTBEAT = 20
_RETRY_PAUSE = 1
#: The seconds between looks at a dead worker that recovery has had to leave.
_RECOVERY_PAUSE = 0.25
_RECOVERIES_BEFORE_WARNING = 8
#: A thread that is stuck in a call must not keep the worker's tasks from going back.
_JOIN_TIMEOUT = 5

_logger = logging.getLogger("planstore")


class KeepAlive:
    """Registers a worker in a session of its own, and beats for it until `stop`."""

    def __init__(
        self,
        database: Database,
        shared: SharedState,
        new: NewWorker,
        interval: float,
        *,
        reap: bool,
    ) -> None:
        self.database, self.shared, self.pid = database, shared, os.getpid()
        self._new, self._interval, self._reaps = new, interval, reap
        self.worker = write_retrying(database, _register, new)
        self.stalls = reaper.Stalls(self.worker.started_at, interval)
        self._beaten_at = self.worker.started_at
        self._lost_worker_id: str | None = None
        #: How many passes in a row have had to leave a dead worker.
        self._recoveries_put_off = 0
        self._stopped, self._has_beaten = threading.Event(), threading.Event()
        self._registering = threading.Lock()
        self._threads: list[threading.Thread] = []

    @property
    def is_lost(self) -> bool:
        """Whether the present worker is known to have ended."""
        return self._lost_worker_id == self.worker.id

    @property
    def is_stopped(self) -> bool:
        """Whether the `attach` block has been left."""
        return self._stopped.is_set()

    def start(self) -> None:
        """Recover what this machine's dead workers hold, and start the threads."""
        self._start_thread(self._keep_beating, "planstore-heartbeat")
        if self._reaps:
            self._succeeds(self._recover)
            self._start_thread(self._keep_reaping, "planstore-reaper")

    def replace_if_reaped(self, ended_id: str) -> bool:
        """Register a new worker in place of one that has ended. False if that was on purpose."""
        with self._registering:
            if self.worker.id != ended_id:  # Another loop of this worker has been here first.
                return True
            self._lost_worker_id = ended_id
            if self.is_stopped:
                return False
            self.worker = write_retrying(self.database, _replace_if_reaped, self.worker, self._new)
            return not self.is_lost

    def stop(self, crash: Exception | None) -> None:
        """Stop the threads, and close the session."""
        self._stopped.set()
        self._has_beaten.set()
        for thread in self._threads:
            thread.join(_JOIN_TIMEOUT)
        try:
            with self._registering:
                write_retrying(self.database, _end, self.worker, crash)
        except PlanstoreError as error:
            _logger.warning("worker %s is left for the reaper: %s", self.worker.id, error)

    def _start_thread(self, work: Callable[[], None], name: str) -> None:
        thread = threading.Thread(target=work, name=name, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _keep_beating(self) -> None:
        pause = self._interval
        while not (self._stopped.wait(pause) or self.database.closed):
            is_well = self.is_lost or self._succeeds(self._beat)
            pause = self._interval if is_well else min(self._interval, _RETRY_PAUSE)

    def _beat(self) -> None:
        worker_id = self.worker.id

        def beat() -> datetime:
            with self.database.write(durable=False) as tx:
                return heartbeats.beat_with_session(tx, worker_id).last_heartbeat

        try:
            self._beaten_at = retrying(self.database, beat)
        except WorkerLost:
            self._lost_worker_id = worker_id
        else:
            self._has_beaten.set()

    def _keep_reaping(self) -> None:
        """On a thread of its own, so that a slow reap delays no beat.

        It reaps only after a beat, since whatever stops our beats probably stops the others' too.
        """
        while True:
            has_beaten = self._has_beaten.wait(
                _RECOVERY_PAUSE if self._recoveries_put_off else None
            )
            if has_beaten:
                self._has_beaten.clear()
            if self.is_stopped:
                return
            if self.shared.has_another_reaped(self, self._interval):
                if has_beaten:
                    self.stalls.note_run(self._beaten_at)
                continue
            if has_beaten:
                self.shared.note_reaping(self)
            self._succeeds(self._recover)
            if has_beaten:
                self._succeeds(lambda: reaper.reap(self.database, stalls=self.stalls))

    def _recover(self) -> None:
        # It stays 0 after an error, so that this is not repeated at once.
        put_off, self._recoveries_put_off = self._recoveries_put_off, 0
        if recovery.recover(self.database).workers_left:
            self._recoveries_put_off = put_off + 1
        if self._recoveries_put_off == _RECOVERIES_BEFORE_WARNING:
            _logger.warning(
                "a dead worker keeps its tasks while its agents live; end workers.orphans()"
            )

    def _succeeds(self, call: Callable[[], object]) -> bool:
        try:
            call()
        except Exception as error:  # The next try may get through.
            unexpected = not isinstance(error, PlanstoreError)
            _logger.warning("worker %s: %s", self.worker.id, error, exc_info=unexpected)
            return False
        return True


def heartbeat_interval(heartbeat: object, stale_after: object) -> float:
    """The seconds between beats."""
    limit = validation.positive_seconds(stale_after, "stale_after")
    if heartbeat is None:
        return min(DEFAULT_HEARTBEAT, limit / 4)
    interval = validation.positive_seconds(heartbeat, "heartbeat")
    if interval >= limit:
        raise InvalidInput("heartbeat must be shorter than stale_after, or the worker is reaped")
    return interval


@contextmanager
def kept_alive(
    database: Database, shared: SharedState, new: NewWorker, interval: float, *, reap: bool
) -> Iterator[KeepAlive]:
    """Have a worker for the length of the block."""
    keep_alive, crash = KeepAlive(database, shared, new, interval, reap=reap), None
    try:
        keep_alive.start()
        yield keep_alive
    except BaseException as error:
        interrupts.close_abandoned_blocks(error)
        if isinstance(error, Exception) and not isinstance(error, CancelledError):
            crash = error
        raise
    finally:
        if os.getpid() == keep_alive.pid:  # A forked child must not end its parent's worker.
            keep_alive.stop(crash)


def _register(tx: Transaction, new: NewWorker) -> Worker:
    pid, process = os.getpid(), processes.find(os.getpid())
    host, start_time = socket.gethostname() or None, process.start_time if process else None
    session = registry.create_session(tx, NewSession("worker", host, pid, start_time))
    machine = processes.machine() if process else None
    return registry.create_worker(tx, session.id, new._replace(pid=pid, machine=machine))


def _replace_if_reaped(tx: Transaction, ended: Worker, new: NewWorker) -> Worker:
    try:
        if registry.get_worker(tx, ended.id).status != WorkerStatus.CRASHED:
            return ended
        registry.close_session(tx, ended.session_id)
    except NotFound:  # It has been pruned since.
        pass
    return _register(tx, new)


def _end(tx: Transaction, worker: Worker, crash: Exception | None) -> None:
    """Close the worker's session. After a crash, its tasks are charged as the reaper would."""
    if crash is not None:
        reason = f"worker raised {type(crash).__name__}"
        registry.end_workers(tx, [worker.id], endings.REAPED, reason, actor=worker.session_id)
    registry.close_session(tx, worker.session_id)
