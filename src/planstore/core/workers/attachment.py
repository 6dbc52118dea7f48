"""The threads that keep an attached worker alive, and reap the others."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from datetime import datetime, timedelta

from planstore import validation
from planstore.core.workers import heartbeats
from planstore.db import interrupts
from planstore.db.database import Database
from planstore.errors import InvalidInput, PlanstoreError, WorkerLost
from planstore.records import Worker
from planstore.repositories.base import retrying
from planstore.repositories.sessions import Sessions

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


class HoldUps:
    """The times at which a reaper could not run, by sleep, a lock or an outage.

    What held it up has probably held up the workers too, so they get one stale period to beat.
    """

    def __init__(self, now: datetime, interval: float) -> None:
        self._seen = now
        self._interval = timedelta(seconds=interval)
        self._ended: list[tuple[datetime, timedelta]] = []

    def note(self, now: datetime) -> None:
        """The reaper is running at this time."""
        if (late := now - self._seen - self._interval) > timedelta(milliseconds=10):
            # A shorter one that ended earlier excuses nobody whom this one does not.
            self._ended = [each for each in self._ended if each[1] > late] + [(now, late)]
        self._seen = now

    def excuse(self, now: datetime, period: timedelta) -> bool:
        """Whether a hold-up that matters to a worker with this stale period has just ended."""
        self.note(now)
        return any(late > period / 2 and now - end <= period for end, late in self._ended)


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
def keeping_alive(
    database: Database, worker: Worker, beat: Callable[[str], None], interval: float, *, reap: bool
) -> Iterator[Attachment]:
    """Beat for a new worker until the block ends, then close its session."""
    attachment = Attachment(worker)
    hold_ups = HoldUps(worker.started_at, interval)
    stop, has_beaten = threading.Event(), threading.Event()

    def succeeds(call: Callable[..., object], *arguments: object) -> bool:
        try:
            call(*arguments)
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
            if succeeds(beat, worker.id):
                pause = interval
                has_beaten.set()

    # On a thread of its own, so that a slow reap delays no beat. It runs only after a beat, since
    # whatever stops our beats probably stops the other workers' too.
    def keep_reaping() -> None:
        while has_beaten.wait():
            has_beaten.clear()
            if stop.is_set():
                return
            succeeds(
                heartbeats.reap, database, None, heartbeats.DEFAULT_MAX_RECLAIMS, hold_ups.excuse
            )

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
                retrying(database, lambda: _end(database, worker, crash))
            except PlanstoreError as error:
                _logger.warning("worker %s is left for the reaper: %s", worker.id, error)


def _end(database: Database, worker: Worker, crash: Exception | None) -> None:
    """Close the worker's session. After a crash, its tasks are charged as the reaper would."""
    with database.transaction(brief=True) as together:
        if crash is not None:
            with together.write() as tx:
                heartbeats.end_workers(
                    tx,
                    [worker.id],
                    f"worker raised {type(crash).__name__}",
                    crashed=True,
                    actor=worker.session_id,
                    max_reclaims=heartbeats.DEFAULT_MAX_RECLAIMS,
                )
        Sessions(together).close(worker.session_id)
