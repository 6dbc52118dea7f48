"""What a store keeps in memory, and shares with its transactions and its `using` views."""

import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from planstore.core.claims.search import FruitlessSearches
from planstore.core.watcher import Watcher
from planstore.db import forking
from planstore.db.database import Database

#: How many loops claim at once. More would only wait for a limit's lock, each on a connection.
_CLAIMS_AT_ONCE = 2
#: The seconds after which a loop claims anyway, since those ahead may be stuck.
_LONGEST_QUEUEING = 2
#: The most seconds for which one attachment's reaping serves the others.
_REAPING_LASTS = 2


class UnreceivedClaims:
    """Claims that may have committed though their call raised. The next claim gives them back."""

    def __init__(self) -> None:
        self._workers: dict[str, str] = {}

    def add(self, worker_id: str, tokens: Iterable[str]) -> None:
        """Note claims that the worker has not received."""
        self._workers.update(dict.fromkeys(tokens, worker_id))

    def of(self, worker_id: str) -> list[str]:
        """The tokens that the worker has not received."""
        return [token for token, owner in self._workers.copy().items() if owner == worker_id]

    def clear(self, tokens: Iterable[str]) -> None:
        """Forget claims that have been received after all, or given back."""
        for token in tokens:
            self._workers.pop(token, None)


class SharedState:
    """The watcher and the notes that all calls of one `Store.open` share."""

    def __init__(self, database: Database) -> None:
        self.watcher = Watcher(database)
        self.unreceived = UnreceivedClaims()
        self.fruitless_searches = FruitlessSearches()
        self._reset()
        forking.watch(self)

    def _reset(self) -> None:
        self._claiming = threading.Semaphore(_CLAIMS_AT_ONCE)
        self._last_reaping: tuple[object, float] = (None, -math.inf)

    def before_fork(self) -> None:
        """There is nothing to prepare."""

    def after_fork(self, *, in_child: bool) -> None:
        """The loops that are in line, and the attachments, are the parent's."""
        if in_child:
            self._reset()

    def note_reaping(self, attachment: object) -> None:
        """An attachment begins to reap."""
        self._last_reaping = attachment, time.monotonic()

    def has_another_reaped(self, attachment: object, interval: float) -> bool:
        """Whether one that reaps at this interval would only repeat what another has just read."""
        last, began_at = self._last_reaping
        is_recent = time.monotonic() - began_at < min(interval, _REAPING_LASTS)
        return is_recent and last is not attachment

    @contextmanager
    def in_line_to_claim(self) -> Iterator[None]:
        """Wait for a loop's turn to claim."""
        line = self._claiming
        has_place = line.acquire(timeout=_LONGEST_QUEUEING)
        try:
            yield
        finally:
            if has_place:
                line.release()
