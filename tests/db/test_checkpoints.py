"""No checkpoint of ours can meet a commit, and the WAL stays small without SQLite's own."""

import itertools
import sqlite3
from contextlib import closing, contextmanager, suppress

import pytest
from sqlalchemy import create_engine, insert

from planstore import Store, StoreBusy, database_url, migrate, models

from support.processes import FORK, Child, race
from support.sqlite_hooks import pause_in_first_checkpoint

MIB = 2**20
LARGE = "x" * (MIB // 4)


@contextmanager
def by_calls(path):
    with Store.open(path) as store:
        yield lambda: store.events.emit("a", payload=LARGE)


@contextmanager
def by_calls_on_a_lent_engine(path):
    with by_calls(create_engine(database_url(path))) as write:
        yield write


@contextmanager
def by_orm(path):
    with Store.open(path) as store, store.orm() as session:
        yield lambda: (session.add(models.Event(kind="a", payload=LARGE)), session.commit())


@contextmanager
def on_connection(engine, **options):
    with engine.connect().execution_options(**options) as connection:

        def write():
            connection.execute(insert(models.Event).values(kind="a", payload=LARGE))
            if not options:
                connection.commit()

        yield write


@contextmanager
def by_engine(path, **options):
    with Store.open(path) as store, on_connection(store.engine, **options) as write:
        yield write


def by_engine_in_autocommit(path):
    return by_engine(path, isolation_level="AUTOCOMMIT")


def by_an_applications_engine(path):
    return on_connection(create_engine(database_url(path)))


WAYS = [by_calls, by_calls_on_a_lent_engine, by_orm, by_engine, by_engine_in_autocommit]


@pytest.fixture
def path(tmp_path, sqlite_template):
    (tmp_path / "store.db").write_bytes(sqlite_template.read_bytes())
    return tmp_path / "store.db"


def wal_size(path):
    return path.with_name("store.db-wal").stat().st_size


def harm_of_commits_inside_a_checkpoint(path, way):
    """One process is paused in its checkpoint. At each pause, the other commits if it can.

    The first commit's own checkpoint copies the whole WAL, so that the second restarts it.
    """
    here, there = FORK.Pipe()

    def write_until_a_checkpoint():
        pauses = []
        pause_in_first_checkpoint(lambda: pauses.append(there.send("paused") or there.recv()))
        try:
            with way(path) as write:
                assert any((write(), pauses)[1] for _ in range(200)), "there was no checkpoint"
        finally:
            there.send("done")

    acknowledged, numbers = set(), itertools.count()
    with Store.open(path, busy_timeout=0.01) as store:
        child = Child(write_until_a_checkpoint)
        while here.recv() == "paused":
            with suppress(StoreBusy):
                acknowledged.add(store.projects.create(f"During {next(numbers)}").name)
            here.send("go on")
        child.result()
        acknowledged.update(store.projects.create(f"After {n}").name for n in range(20))
    try:
        with closing(sqlite3.connect(path)) as database:
            stored = {name for (name,) in database.execute("SELECT name FROM planstore_projects")}
            report = {line for (line,) in database.execute("PRAGMA integrity_check")}
    except sqlite3.DatabaseError as error:
        return {str(error)}
    return (acknowledged - stored) | (report - {"ok"})


@pytest.mark.parametrize("way", WAYS)
def test_commits_inside_a_checkpoint_do_no_harm(path, way):
    assert harm_of_commits_inside_a_checkpoint(path, way) == set()


@pytest.mark.skipif(sqlite3.sqlite_version_info >= (3, 44, 6), reason="this SQLite may be mended")
def test_that_order_does_corrupt_a_file_that_sqlite_checkpoints_itself(path, monkeypatch):
    monkeypatch.setattr("planstore.db.sqlite.wal.WAL_LIMIT", MIB)  # So ours follows its commit.
    assert harm_of_commits_inside_a_checkpoint(path, by_an_applications_engine)


@pytest.mark.parametrize("way", WAYS)
def test_the_wal_stays_small(path, way):
    with way(path) as write:
        sizes = [(write(), wal_size(path))[1] for _ in range(120)]
    assert max(sizes) < 5 * MIB


def test_the_wal_stays_small_under_several_processes(path):
    def write_much(_, go):
        with by_calls(path) as write:
            go()
            return max((write(), wal_size(path))[1] for _ in range(100))

    assert max(race(4, write_much)) < 40 * MIB  # They write 100.


def test_the_wal_shrinks_once_a_reader_lets_it(path):
    with by_calls(path) as write, Store.open(path) as reader:
        with reader.snapshot():
            for _ in range(64):
                write()
        assert wal_size(path) > 16 * MIB
        for _ in range(4):
            write()
        assert wal_size(path) < 5 * MIB


def test_a_lent_connection_gets_its_own_checkpoints_back(tmp_path):
    migrate(tmp_path / "store.db")
    engine = create_engine(database_url(tmp_path / "store.db"), pool_size=1, max_overflow=0)
    with by_calls(engine) as write:
        write()
    with engine.connect() as connection:
        names = ("wal_autocheckpoint", "journal_size_limit")
        assert [connection.exec_driver_sql(f"PRAGMA {n}").scalar() for n in names] == [1000, -1]
