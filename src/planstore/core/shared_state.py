"""What a store keeps in memory, and shares with its transactions and its `using` views."""

from planstore.core.claims.fruitless_searches import FruitlessSearches
from planstore.core.claims.unreceived_tokens import UnreceivedClaims
from planstore.core.watcher import Watcher
from planstore.db.database import Database


class SharedState:
    """One for each `Store.open`."""

    def __init__(self, database: Database) -> None:
        self.watcher = Watcher(database)
        self.unreceived = UnreceivedClaims()
        self.fruitless_searches = FruitlessSearches()
