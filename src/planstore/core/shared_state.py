"""What a store keeps in memory, and shares with its transactions and its `using` views."""

from collections.abc import Iterable

from planstore.core.claims.search import FruitlessSearches
from planstore.core.watcher import Watcher
from planstore.db.database import Database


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
