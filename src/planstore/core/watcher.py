"""The thread that polls for all of a store's waiters, and wakes those whose condition is met.

It reads the log's position often, and looks at the conditions when that has moved. The log alone
is not enough: some changes log nothing, and delays and budget periods run out by the clock. So it
also looks once a second. PostgreSQL's NOTIFY would make commits queue, and poolers drop it.
"""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import ClassVar, Self

from planstore.core import event_log
from planstore.core.event_log import LogPosition
from planstore.db import forking
from planstore.db.database import Database
from planstore.errors import InvalidState, PlanstoreError

POLL_INTERVAL = 0.03
LOOK_INTERVAL = 1.0
#: With many waiters a poll is slow, and must leave the database and the process time to work.
_REST_PER_SECOND_OF_POLLING, _LONGEST_PAUSE = 9, 0.2
_STOP_TIMEOUT = 1

_logger = logging.getLogger("planstore")


class Condition(ABC):
    """Something to wait for, as a frozen value. Equal conditions share one look."""

    #: Whether a waiter uses up what it finds. If so, waiters are woken one after another.
    is_used_up: ClassVar[bool] = False

    @property
    def look_interval(self) -> float:
        """The most seconds between two looks."""
        return LOOK_INTERVAL

    @classmethod
    @abstractmethod
    def look(cls, database: Database, conditions: Collection[Self]) -> Iterable[Self]:
        """Those that seem to be met, in a number of statements that does not grow with theirs."""


class Waiter:
    """A thread or a coroutine that waits."""

    def __init__(self, wake: Callable[[], object], *, wakes_on_errors: bool = True) -> None:
        self._wake = wake
        #: If not, being woken means that a condition is met.
        self.wakes_on_errors = wakes_on_errors
        self.is_woken = False
        self.is_attempting = False

    @property
    def is_asleep(self) -> bool:
        """Whether it will do nothing until it is woken."""
        return not (self.is_woken or self.is_attempting)

    def wake(self) -> None:
        """Have it make an attempt."""
        self.is_woken = True
        self._wake()

    def begin_attempt(self) -> None:
        """Note that the waiter has woken, and is trying."""
        self.is_attempting, self.is_woken = True, False

    def go_back_to_sleep(self) -> None:
        """Note that the waiter's attempt has found nothing."""
        self.is_attempting = False


def _has_one_stuck(waiters: list[Waiter]) -> bool:
    """Whether one sleeps behind another that has not answered its waking."""
    if len(waiters) < 2:
        return False
    return any(each.is_woken for each in waiters) and any(each.is_asleep for each in waiters)


class Watcher:
    """Polls for all of a store's waiters, on a thread that runs only while somebody waits."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._has_thread: bool | None = None
        self._reset()
        forking.watch(self)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        #: For each condition, its waiters, the earliest first.
        self._waiters: dict[Condition, list[Waiter]] = {}
        self._not_looked_at: set[Condition] = set()
        self._position: LogPosition | None = None
        self._next_look_at_all = self._resting_until = 0.0

    @property
    def has_thread(self) -> bool:
        """False for a database that only one thread can reach, whose waiters must call `poll`."""
        if self._has_thread is None:
            try:
                self._database.backend.check_threads()
                self._has_thread = True
            except InvalidState:
                self._has_thread = False
        return self._has_thread

    @contextmanager
    def watching(self, waiter: Waiter, conditions: Collection[Condition]) -> Iterator[None]:
        """For the length of the block, wake the waiter whenever a condition seems to be met."""
        needs_thread = self.has_thread
        try:
            with self._changed:
                for condition in conditions:
                    self._waiters.setdefault(condition, []).append(waiter)
                self._not_looked_at.update(conditions)
                if needs_thread and self._thread is None:
                    thread = threading.Thread(None, self._run, "planstore-watcher", daemon=True)
                    thread.start()
                    self._thread = thread
            yield
        finally:
            self._remove(waiter, conditions)

    def poll(self) -> None:
        """Wake the waiters whose conditions are met. After an error, wake all to see it."""
        if time.monotonic() < self._resting_until:
            return
        try:
            met = self._look()
        except Exception as error:
            if not isinstance(error, PlanstoreError):
                _logger.exception("the watcher failed")
            self._resting_until = time.monotonic() + LOOK_INTERVAL
            self._wake_all()
        else:
            with self._changed:
                for condition in met:
                    self._wake_for(condition)

    def stop(self) -> None:
        """Once the database refuses calls, wake everyone, and let a poll that is under way end."""
        thread = self._thread
        self._wake_all()
        if thread is not None and thread is not threading.current_thread():
            thread.join(_STOP_TIMEOUT)

    def before_fork(self) -> None:
        """There is nothing to prepare."""

    def after_fork(self, *, in_child: bool) -> None:
        """The thread and the waiters are the parent's."""
        if in_child:
            self._reset()

    def _run(self) -> None:
        pause = POLL_INTERVAL
        while True:
            with self._changed:
                self._changed.wait_for(lambda: not self._waiters, pause)
                if not self._waiters:
                    self._thread = None
                    return
            began = time.monotonic()
            self.poll()
            rest = (time.monotonic() - began) * _REST_PER_SECOND_OF_POLLING
            pause = min(max(POLL_INTERVAL, rest), _LONGEST_PAUSE)

    def _look(self) -> list[Condition]:
        with self._database.read() as tx:
            position = event_log.position.one(tx)
        by_kind: defaultdict[type[Condition], list[Condition]] = defaultdict(list)
        for condition in self._due(position):
            by_kind[type(condition)].append(condition)
        return [met for kind, alike in by_kind.items() for met in kind.look(self._database, alike)]

    def _due(self, position: LogPosition) -> list[Condition]:
        with self._changed:
            now = time.monotonic()
            if position != self._position or now >= self._next_look_at_all:
                due = list(self._waiters)
                self._position, self._next_look_at_all = position, now + LOOK_INTERVAL
            else:
                # A waiter that cannot run, as on a blocked event loop, must not delay the others.
                stuck = [c for c, waiters in self._waiters.items() if _has_one_stuck(waiters)]
                new = {each for each in self._not_looked_at if each in self._waiters}
                due = list(new.union(condition for condition in stuck if condition.is_used_up))
            self._not_looked_at.clear()
            for condition in due:
                self._next_look_at_all = min(self._next_look_at_all, now + condition.look_interval)
            return due

    def _wake_for(self, condition: Condition) -> None:
        waiters = self._waiters.get(condition, [])
        if condition.is_used_up:
            # If all are awake, what they are trying may have begun too early to succeed.
            waiters = ([each for each in waiters if each.is_asleep] or waiters)[:1]
        for waiter in waiters:
            waiter.wake()

    def _wake_all(self) -> None:
        with self._changed:
            for waiters in self._waiters.values():
                for waiter in waiters:
                    if waiter.wakes_on_errors:
                        waiter.wake()

    def _remove(self, waiter: Waiter, conditions: Collection[Condition]) -> None:
        with self._changed:
            for condition in conditions:
                waiters = self._waiters.get(condition, [])
                if waiter in waiters:
                    waiters.remove(waiter)
                if not waiters:
                    self._waiters.pop(condition, None)
                elif condition.is_used_up and not waiter.is_asleep:
                    self._wake_for(condition)  # There may be more where it found its own.
            self._changed.notify()
