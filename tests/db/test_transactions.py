"""Several calls in one transaction: ours, or an application's."""

import contextvars
from contextlib import suppress

import pytest
from sqlalchemy import create_engine, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from planstore import (
    DuplicateTask,
    InvalidInput,
    InvalidState,
    Store,
    StoreBusy,
    StoreUnavailable,
    TaskSpec,
)
from planstore.models import Task
from planstore.testing import ClaimFactory, MessageFactory, TaskFactory, bind

from support.postgres import engine_url
from support.processes import in_thread
from support.watching import ids


def add(store, plan, id):
    return store.tasks.create(plan.id, TaskSpec(id, id))


def test_calls_commit_together_and_a_failed_one_undoes_only_itself(store, plan):
    with store.transaction() as tx:
        add(tx, plan, "a")
        with pytest.raises(DuplicateTask):
            add(tx, plan, "a")
        with pytest.raises(KeyError), tx.transaction() as inner:
            add(inner, plan, "undone") and {}["key"]
        add(tx, plan, "b")
        assert ids(tx.events.recent(None)) == ["b", "a"]
        assert in_thread(store.tasks.list, plan.id).result() == []
    assert ids(store.tasks.list(plan.id)) == ["a", "b"]
    with pytest.raises(InvalidState, match="ended"):
        add(tx, plan, "late")


def test_the_blocks_own_error_comes_out_unchanged(store, plan):
    with pytest.raises(FileNotFoundError), store.transaction() as tx:
        add(tx, plan, "a") and open("/no/such/file")  # noqa: SIM115
    assert store.tasks.list(plan.id) == store.events.recent(None) == []


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_transaction_that_was_rolled_back_inside_its_block_does_not_pass(store, plan, goes_on):
    def block():
        with store.transaction() as tx, tx.orm() as session:
            add(tx, plan, "a")
            session.add(Task(plan_id=plan.id, id="a", description="A clash"))
            with pytest.raises(IntegrityError):
                session.flush()
            if goes_on:
                add(tx, plan, "b")

    with pytest.raises(InvalidState, match="ended inside its block"):
        block()
    assert store.tasks.list(plan.id) == []


@pytest.mark.sqlite
def test_closing_the_store_inside_its_transaction_does_not_pass(url):
    with Store.open(url) as store, pytest.raises(InvalidState), store.transaction() as tx:
        tx.projects.create("Lost") and store.close()


def test_no_call_lands_in_another_threads_inner_block(store, plan):
    with store.transaction() as tx:
        with tx.transaction():
            assert isinstance(in_thread(add, tx, plan, "a").exception(), InvalidState)
        in_thread(add, tx, plan, "a").result()


def test_nothing_waits_inside_a_transaction(store, plan, worker, tmp_path):
    with store.transaction() as tx:
        for each in (tx, store):
            for call, arguments in [
                (each.claims.next, {"worker_id": worker.id, "wait": 1}),
                (each.events.follow, {"project_id": None}),
                (each.workers.attach, {"provider": "claude"}),
                (each.backup, {"directory": tmp_path}),
            ]:
                with pytest.raises(InvalidState, match="inside a transaction"):
                    call(**arguments)
        with pytest.raises(InvalidState, match="call tx"):
            add(store, plan, "a")


@pytest.fixture
def host(url):
    """An application's engine with SQLAlchemy's defaults, and a table of its own."""
    engine = create_engine(engine_url(url))
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE orders (id text)"))
    yield engine
    engine.dispose()


@pytest.mark.parametrize("commit", [True, False])
@pytest.mark.parametrize("begin", [Session, lambda engine: engine.connect()])
def test_our_task_and_the_hosts_row_share_a_fate(store, plan, host, begin, commit):
    with begin(host) as theirs:
        joined = store.using(theirs)
        add(joined, plan, "a")
        with pytest.raises(DuplicateTask):
            add(joined, plan, "a")
        theirs.execute(text("INSERT INTO orders VALUES ('a')"))
        theirs.commit() if commit else theirs.rollback()

        assert ids(store.tasks.list(plan.id)) == ["a"] * commit
        assert theirs.scalars(text("SELECT id FROM orders")).all() == ["a"] * commit
        add(joined, plan, "never committed")
    assert len(store.tasks.list(plan.id)) == commit


def test_a_delete_needs_no_foreign_keys_of_the_host(store, plan, host):
    MessageFactory(task=ClaimFactory(task__plan=plan, outcome="released").task)
    with host.begin() as connection:
        store.using(connection).plans.delete(plan.id)
        assert connection.scalar(text("SELECT count(*) FROM planstore_claims")) == 0


def test_factories_can_seed_a_hosts_transaction(store, host):
    with Session(host) as session, bind(joined := store.using(session)):
        claim = ClaimFactory()
        TaskFactory(depends_on=[claim.task])
        assert len(joined.claims.complete(claim)) == 1
    assert store.plans.list() == []


def test_a_host_that_has_lost_its_connection_is_told_to_start_again(store, plan, host):
    with host.connect() as connection:
        add(store.using(connection), plan, "a")
        connection.invalidate()
        with pytest.raises(StoreUnavailable, match="transaction was lost"):
            add(store.using(connection), plan, "b")
    assert store.tasks.list(plan.id) == []


def test_what_cannot_be_made_safe_is_refused(store, plan, host, database):
    levels = ["AUTOCOMMIT"] + ["REPEATABLE READ"] * (database == "postgres")
    for level in levels:
        with host.connect().execution_options(isolation_level=level) as connection:  # noqa: SIM117
            with pytest.raises(InvalidState, match=r"autocommit|READ COMMITTED"):
                add(store.using(connection), plan, "a")
    with pytest.raises(InvalidInput, match="Connection or a Session"):
        store.using(host)


@pytest.mark.sqlite
def test_a_host_that_read_before_another_wrote_gets_store_busy(store, plan, host):
    with host.connect() as connection:
        connection.exec_driver_sql("BEGIN")
        assert store.using(connection).tasks.list(plan.id) == []
        add(store, plan, "meanwhile")
        with pytest.raises(StoreBusy):
            add(store.using(connection), plan, "on a stale snapshot")


def test_a_thread_that_inherits_the_context_is_outside_the_block(store):
    """As each new thread does on a free-threaded Python, or with `-X thread_inherit_context`."""

    def in_heir(function, *arguments):
        return in_thread(contextvars.copy_context().run, function, *arguments)

    with store.transaction() as tx:
        with suppress(KeyError), tx.transaction():
            for start in (in_thread, in_heir):
                assert isinstance(start(tx.projects.create, "Undone").exception(), InvalidState)
            raise KeyError
        waiting = in_heir(store.projects.create, "After the block")
    assert [waiting.result()] == store.projects.list()
