"""A process that stops, or a network that goes silent, in the middle of a call to PostgreSQL."""

import os
import signal
import socket
from contextlib import contextmanager

import pytest
from sqlalchemy import create_engine, event

from planstore import Store, StoreUnavailable, TaskSpec
from planstore.db.postgres import backend
from planstore.ralph import import_database
from planstore.testing import BudgetFactory, TaskFactory, WorkerFactory

from support import ralph
from support.postgres import engine_url
from support.processes import Child, eventually

pytestmark = pytest.mark.postgres


@pytest.mark.parametrize(
    ("way", "limit"),
    [
        *((way, "300ms") for way in ("direct", "pooled", "lent")),
        pytest.param("direct", backend.IDLE_LIMIT, marks=pytest.mark.long),
    ],
)
def test_a_stopped_worker_holds_up_nobody_for_long(
    store, url, plan, worker, request, monkeypatch, way, limit
):
    task, victim = TaskFactory(plan=plan), WorkerFactory()
    BudgetFactory(plan=plan)
    target = request.getfixturevalue("through_pooler")(url) if way == "pooled" else url

    def stop_before_commit():
        monkeypatch.setattr("planstore.db.postgres.backend.IDLE_LIMIT", limit)
        with Store.open(create_engine(engine_url(url)) if way == "lent" else target) as mine:
            event.listen(mine.engine, "commit", lambda _: os.kill(os.getpid(), signal.SIGSTOP))
            with pytest.raises(StoreUnavailable):
                mine.claims.next(victim.id)

    child = Child(stop_before_commit)
    try:
        os.waitpid(child.process.pid, os.WUNTRACED)
        later = store.events.emit("later")
        assert store.claims.next(worker.id).task_id == task.id
        assert eventually(lambda: store.events.after(None))[0] == later
    finally:
        os.kill(child.process.pid, signal.SIGCONT)
    child.result()


@contextmanager
def idle_limits(engine):
    """A list that fills with the limit that each transaction had as it committed."""
    seen = []

    def note(connection):
        show = "SHOW idle_in_transaction_session_timeout"
        seen.append(connection.connection.driver_connection.execute(show).fetchone()[0])

    event.listen(engine, "commit", note)
    try:
        yield seen
    finally:
        event.remove(engine, "commit", note)


def test_only_a_single_call_of_ordinary_size_has_a_limit(store, plan, worker, tmp_path):
    many = [TaskSpec(f"{n}", "Work") for n in range(1000)]
    ralph.write(tmp_path / "ralph.db").close()

    def in_own_block():
        with store.transaction() as tx:
            tx.projects.create("Mine")

    def in_hosts_transaction():
        with store.orm() as session, session.begin():
            store.using(session).projects.create("Theirs")

    for call, limit in [
        (lambda: store.plans.sync(plan.id, many[:5]), "20s"),
        (lambda: store.claims.next(worker.id), "20s"),
        (lambda: store.plans.explain(plan.id), "20s"),
        (lambda: store.plans.create(plan.project_id, "big", "Big", tasks=many), "0"),
        (lambda: store.plans.sync(plan.id, many), "0"),
        (lambda: store.plans.sync(plan.id, [], force=True), "0"),
        (lambda: store.copy_to(tmp_path / "copy.db"), "0"),
        (lambda: import_database(store, tmp_path / "ralph.db"), "0"),
        (in_own_block, "0"),
        (in_hosts_transaction, "0"),
    ]:
        with idle_limits(store.engine) as seen:
            call()
        assert seen == [limit]


@pytest.mark.parametrize(("own", "in_force"), [("3s", "3s"), ("1min", "20s")])
def test_the_stricter_of_two_limits_holds(url, own, in_force):
    target = f"{url}?options=-cidle_in_transaction_session_timeout%3D{own}"
    with Store.open(target) as store, idle_limits(store.engine) as seen:
        store.projects.create("App")
    assert seen == [in_force]


def test_a_migration_has_no_limit(empty_url):
    engine = create_engine(engine_url(empty_url))
    with idle_limits(engine) as seen, Store.open(engine):
        assert set(seen) == {"0"}


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="only Linux has the option")
def test_the_kernel_gives_up_on_lost_packets_within_a_minute(store):
    with store.engine.connect() as connection:
        descriptor = connection.connection.driver_connection.fileno()
        with socket.socket(fileno=os.dup(descriptor)) as same:
            assert same.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) == 60_000
