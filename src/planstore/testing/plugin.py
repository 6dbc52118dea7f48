"""The pytest plugin. It is loaded into every run, so it imports nothing until a fixture is used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from planstore.testing.clock import FakeClock

if TYPE_CHECKING:
    from planstore.db.targets import Target
    from planstore.store import Store


@pytest.fixture
def planstore_clock() -> FakeClock:
    """The clock of `planstore_store`, which moves only when the test moves it."""
    return FakeClock()


@pytest.fixture
def planstore_target(tmp_path_factory: pytest.TempPathFactory) -> "Target":
    """Where `planstore_store` lives: a new SQLite file. Override it to use another database."""
    return tmp_path_factory.mktemp("planstore") / "store.db"


@pytest.fixture
def planstore_store(planstore_target: "Target", planstore_clock: FakeClock) -> Iterator["Store"]:
    """An open store, which the factories write to."""
    from planstore.store import Store
    from planstore.testing.binding import bind

    store = Store.open(planstore_target, clock=planstore_clock, synchronous="NORMAL")
    with store, bind(store):
        yield store
