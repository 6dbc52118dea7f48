"""What a store keeps in memory, and shares with its transactions and its `using` views."""

import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from planstore.core.claims.search import FruitlessSearches
from planstore.core.watcher import Watcher
from planstore.db.database import Database

_CLAIMS_AT_ONCE, _LONGEST_QUEUEING = 2, 2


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
        #: The attachment that last began to reap, and when. Many would repeat each other's reads.
        self.last_reaping: tuple[object, float] = (None, -math.inf)
        self._claiming = threading.Semaphore(_CLAIMS_AT_ONCE)

    @contextmanager
    def in_line_to_claim(self) -> Iterator[None]:
        """Have loops queue here for a while, and not with every connection for a limit's lock."""
        has_place = self._claiming.acquire(timeout=_LONGEST_QUEUEING)
        try:
            yield
        finally:
            if has_place:
                self._claiming.release()
