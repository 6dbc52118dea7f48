"""Forces two calls on PostgreSQL into a given order."""

from contextlib import contextmanager

from sqlalchemy import text

from support.processes import eventually, in_thread

WAITERS = text(
    "SELECT count(*) FROM pg_stat_activity "
    "WHERE datname = current_database() AND wait_event_type = 'Lock'"
)


@contextmanager
def uncommitted(store):
    """A store whose calls commit when the block ends."""
    with store.engine.begin() as connection:
        yield store.using(connection)


def scalar(engine, query):
    with engine.connect() as connection:
        return connection.scalar(query)


def stuck(engine, call, *arguments, **keywords):
    """A future for a call that is now waiting for a lock."""
    future = in_thread(call, *arguments, **keywords)
    eventually(lambda: future.done() or scalar(engine, WAITERS))
    assert not future.done(), future.result()
    return future


def overlap(store, first, second):
    """Have `second` wait for a lock of `first`, and then let both commit. Each takes a store."""
    with uncommitted(store) as slow:
        first(slow)
        waiting = stuck(store.engine, second, store)
    waiting.result()
