"""A store's pool keeps its limit under load, and is not used up by interrupts."""

import threading
from contextlib import ExitStack

import pytest

from planstore import Store, StoreBusy
from planstore.db.postgres.own_engine import MAX_CONNECTIONS
from planstore.db.postgres.pipeline import PipelinedConnection

from support.interrupts import between, interrupting
from support.processes import in_thread

pytestmark = [
    pytest.mark.postgres,
    # An interrupt that lands in a finalizer is printed and dropped, by Python itself.
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]


def interrupted(call, caller, callee):
    """The error of a call that Ctrl-C hits as one function calls another."""
    with interrupting(between(caller, callee)), pytest.raises(KeyboardInterrupt) as caught:
        call()
    return caught.value


def test_interrupts_inside_the_pool_do_not_use_it_up(store, url):
    with Store.open(url, busy_timeout=0.2) as mine:
        # As the pool wraps a connection that it has already counted as in use.
        errors = [
            interrupted(mine.projects.list, "checkout", "__init__") for _ in range(MAX_CONNECTIONS)
        ]
        assert mine.engine.pool.checkedout() == len(errors)
        assert mine.projects.create("After").name == "After"


@pytest.mark.parametrize(
    "call",
    [
        pytest.param(lambda store: store.projects.list(), id="read"),
        pytest.param(lambda store: store.projects.create("Never"), id="write"),
        pytest.param(lambda store: store.transaction().__enter__(), id="transaction"),
    ],
)
def test_an_interrupted_call_holds_no_connection_while_its_error_is_kept(store, url, call):
    with Store.open(url) as mine:
        # As the block that would give the connection back is entered.
        error = interrupted(lambda: call(mine), "begin", "__enter__")
        assert mine.engine.pool.checkedout() == 0, error
        assert mine.projects.list() == []


def test_a_pool_that_is_really_in_use_keeps_its_limit(store, url):
    with Store.open(url, busy_timeout=0.2) as mine, ExitStack() as held:
        for _ in range(MAX_CONNECTIONS):
            held.enter_context(mine.engine.connect())
        with pytest.raises(StoreBusy, match="every connection"):
            mine.projects.list()


def test_a_pool_whose_connections_are_still_being_opened_keeps_its_limit(store, url, monkeypatch):
    begun, may_finish = threading.Semaphore(0), threading.Event()
    connect = PipelinedConnection.connect

    def connect_slowly(*given, **named):
        begun.release()
        may_finish.wait(60)
        return connect(*given, **named)

    # The store has opened one already.
    with Store.open(url, busy_timeout=0.2) as mine, mine.engine.connect():
        monkeypatch.setattr(PipelinedConnection, "connect", connect_slowly)
        calls = []
        try:
            for _ in range(MAX_CONNECTIONS - 1):
                calls.append(in_thread(mine.projects.list))
                assert begun.acquire(timeout=60)
            with pytest.raises(StoreBusy, match="every connection"):
                in_thread(mine.projects.list).result(timeout=30)
        finally:
            may_finish.set()
        assert all(call.result(timeout=60) == [] for call in calls)
