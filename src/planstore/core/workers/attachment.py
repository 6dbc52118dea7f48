"""The threads that keep an attached worker alive, and reap the others."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from planstore import validation
from planstore.core.workers import heartbeats, reaper, registration
from planstore.core.workers.registration import NewSession, NewWorker
from planstore.db import interrupts
from planstore.db.database import Database
from planstore.db.retrying import write_retrying
from planstore.db.transaction import Transaction
from planstore.errors import InvalidInput, PlanstoreError, WorkerLost
from planstore.records import Worker

DEFAULT_HEARTBEAT = 20
_RETRY_PAUSE = 1
#: A thread that is stuck in a call must not keep the worker's tasks from going back.
_JOIN_PATIENCE = 5

_logger = logging.getLogger("planstore")


class Attachment:
    """The worker that `workers.attach` keeps alive."""

    def __init__(self, worker: Worker) -> None:
        self.id = worker.id
        self.session_id = worker.session_id
        self.provider = worker.provider
        #: True once a heartbeat finds that the worker was ended. Its claims are gone.
        self.lost = False

    def __repr__(self) -> str:
        return f"Attachment(id={self.id!r}, provider={self.provider!r}, lost={self.lost})"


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
def attached(
    database: Database, new: NewWorker, interval: float, *, reap: bool
) -> Iterator[Attachment]:
    """Register a worker in a session of its own, beat until the block ends, then close that."""
    worker = write_retrying(database, _register, new)
    attachment = Attachment(worker)
    stalls = reaper.Stalls(worker.started_at, interval)
    stop, has_beaten = threading.Event(), threading.Event()

    def succeeds(call: Callable[[], object]) -> bool:
        try:
            call()
        except WorkerLost:
            attachment.lost = True
        except Exception as error:  # The next try may get through.
            unexpected = not isinstance(error, PlanstoreError)
            _logger.warning("worker %s: %s", worker.id, error, exc_info=unexpected)
        else:
            return True
        return False

    def keep_beating() -> None:
        pause = interval
        while not (attachment.lost or stop.wait(pause) or database.closed):
            pause = min(interval, _RETRY_PAUSE)
            if succeeds(lambda: write_retrying(database, heartbeats.beat_with_session, worker.id)):
                pause = interval
                has_beaten.set()

    # On a thread of its own, so that a slow reap delays no beat. It runs only after a beat, since
    # whatever stops our beats probably stops the other workers' too.
    def keep_reaping() -> None:
        while has_beaten.wait():
            has_beaten.clear()
            if stop.is_set():
                return
            succeeds(lambda: reaper.reap(database, stalls=stalls))

    jobs = [keep_beating, keep_reaping] if reap else [keep_beating]
    threads = [
        threading.Thread(target=job, name=f"planstore-{job.__name__}", daemon=True) for job in jobs
    ]
    pid = os.getpid()
    for thread in threads:
        thread.start()
    crash = None
    try:
        yield attachment
    except BaseException as error:
        interrupts.close_abandoned_blocks(error)
        if isinstance(error, Exception) and not isinstance(error, CancelledError):
            crash = error
        raise
    finally:
        if os.getpid() == pid:  # A forked child must not end its parent's worker.
            stop.set()
            has_beaten.set()
            for thread in threads:
                thread.join(_JOIN_PATIENCE)
            try:
                write_retrying(database, _end, worker, crash)
            except PlanstoreError as error:
                _logger.warning("worker %s is left for the reaper: %s", worker.id, error)


def _register(tx: Transaction, new: NewWorker) -> Worker:
    pid = os.getpid()
    session = registration.create_session(
        tx, NewSession("worker", socket.gethostname() or None, pid)
    )
    return registration.create_worker(tx, session.id, new._replace(pid=pid))


def _end(tx: Transaction, worker: Worker, crash: Exception | None) -> None:
    """Close the worker's session. After a crash, its tasks are charged as the reaper would."""
    if crash is not None:
        registration.end_workers(
            tx,
            [worker.id],
            f"worker raised {type(crash).__name__}",
            crashed=True,
            actor=worker.session_id,
            max_reclaims=reaper.DEFAULT_MAX_RECLAIMS,
        )
    registration.close_session(tx, worker.session_id)
