"""What a store keeps in memory, and shares with its transactions and its `using` views."""

from planstore.core.claiming.fruitless_searches import FruitlessSearches
from planstore.core.claiming.unreceived_tokens import UnreceivedClaims
from planstore.core.waiting.watcher import Watcher
from planstore.db.database import Database


class SharedState:
    """One for each `Store.open`."""

    def __init__(self, database: Database) -> None:
        self.watcher = Watcher(database)
        self.unreceived = UnreceivedClaims()
        self.fruitless_searches = FruitlessSearches()
