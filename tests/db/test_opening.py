"""Opening a store, and what happens when its database misbehaves."""

import os
import resource
import stat
import tempfile
import threading
import traceback
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest
from sqlalchemy import StaticPool, create_engine, event, text

from planstore import (
    InvalidInput,
    InvalidState,
    SchemaError,
    Store,
    StoreBusy,
    StoreUnavailable,
    database_url,
    migrate,
)
from planstore.testing import ClaimFactory

from support.commands import python, without
from support.postgres import engine_url
from support.processes import Child, as_ordinary_user, eventually, in_thread, race


def names(store):
    return sorted(project.name for project in store.projects.list())


def test_eight_processes_open_an_empty_database_at_once(empty_url):
    def open(number, go):
        go()
        with Store.open(empty_url) as store:
            return store.projects.create(f"{number}").name

    assert race(8, open) == list("01234567")


def test_eight_threads_open_an_empty_database_at_once(empty_url):
    barrier = threading.Barrier(8)

    def open():
        barrier.wait()
        with Store.open(empty_url) as store:
            return store.check()

    assert [thread.result() for thread in [in_thread(open) for _ in range(8)]] == [[]] * 8


def test_a_current_store_opens_without_alembic(url):
    code = without("alembic") + f"import planstore; print(planstore.Store.open({url!r}).status())"
    assert "ready=0" in python("-c", code).stdout


def test_the_default_store_is_private_and_the_environment_can_move_it(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", lambda *_, **__: tmp_path / "planstore")
    with Store.open() as store:
        store.projects.create("Default")
        files = list((tmp_path / "planstore").iterdir())
        assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    monkeypatch.setenv("PLANSTORE_URL", database_url(tmp_path / "other.db"))
    with Store.open() as store:
        assert names(store) == []


@pytest.mark.parametrize("name", ["a?b=c.db", "a#b.db", "100%41.db", "two words.db", "~x~", "é"])
def test_an_odd_path_opens_the_right_file(tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    for target in (f"~/odd/{name}", tmp_path / "odd" / name, database_url(f"~/odd/{name}")):
        with Store.open(target) as store:
            store.projects.create("Same")
            count = len(names(store))
    assert (count, os.listdir(tmp_path / "odd")) == (3, [name])


def test_memory_stores_are_separate_and_shared_by_threads():
    with Store.open(":memory:") as store, Store.open(":memory:") as other:
        in_thread(store.projects.create, "Here").result()
        assert (names(store), names(other)) == (["Here"], [])


def test_a_memory_store_outlives_ctrl_c():
    def interrupt(*_):
        raise KeyboardInterrupt

    with Store.open(":memory:") as store:
        store.projects.create("Kept")
        event.listen(store.engine, "do_execute", interrupt, once=True)
        with pytest.raises(KeyboardInterrupt):
            store.projects.create("Interrupted")
        assert names(store) == ["Kept"]


@pytest.mark.parametrize(("asked", "level"), [({}, 2), ({"synchronous": "NORMAL"}, 1)])
def test_sqlite_is_set_up_for_many_processes(tmp_path, asked, level):
    with Store.open(tmp_path / "s.db", **asked) as store, store.engine.connect() as connection:
        pragmas = ("journal_mode", "synchronous", "foreign_keys", "busy_timeout", "user_version")
        pragmas += ("fullfsync", "checkpoint_fullfsync")
        found = [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in pragmas]
    assert found == ["wal", level, 1, 30_000, 0, not asked, 1]


@pytest.mark.parametrize("options", [{}, {"isolation_level": "AUTOCOMMIT"}])
def test_a_lent_engine_gives_real_transactions_and_is_left_as_it_was(url, options):
    engine, disposed = create_engine(engine_url(url), **options), []
    event.listen(engine, "engine_disposed", disposed.append)
    with Store.open(engine) as store:
        with pytest.raises(ZeroDivisionError), store.transaction() as tx:
            tx.projects.create("Undone") and 1 / 0
        store.projects.create("Kept")
        assert names(store) == ["Kept"]
    assert not disposed
    engine.dispose()


def test_a_lock_held_too_long_is_store_busy_and_stops_no_reader(store, url):
    claim = ClaimFactory()
    with Store.open(url, busy_timeout=0.05) as impatient:
        with store.transaction() as tx:
            tx.workers.heartbeat(claim.worker_id)
            with pytest.raises(StoreBusy):
                impatient.workers.heartbeat(claim.worker_id)
            assert impatient.claims.check(claim)
        impatient.workers.heartbeat(claim.worker_id)


def test_a_pool_that_has_run_out_is_store_busy_and_says_so(store):
    engine = create_engine(store.engine.url, pool_size=1, max_overflow=0, pool_timeout=0.05)
    with Store.open(engine) as mine:
        with engine.connect(), pytest.raises(StoreBusy, match="every connection"):
            mine.projects.list()
        assert mine.projects.list() == []
    engine.dispose()


def test_both_sides_of_a_fork_can_use_the_store(store):
    store.projects.create("before")
    child = Child(lambda: store.projects.create("child").name)
    store.projects.create("parent")
    assert child.result() == "child"
    store.projects.create("after")
    assert names(store) == ["after", "before", "child", "parent"]


def test_a_closed_store_says_so(url):
    with Store.open(url) as store:
        store.close()
    with pytest.raises(InvalidState, match="closed"):
        store.status()


def test_times_are_utc_to_the_microsecond_and_ids_can_be_chosen(url):
    moment = datetime(2030, 1, 1, 0, 30, 0, 123456, tzinfo=timezone(timedelta(hours=14)))
    with Store.open(url, clock=lambda: moment, ids=lambda: "chosen") as store:
        store.projects.create("Timed")
        created = store.projects.get("chosen").created_at
    assert (created, created.tzinfo) == (moment, UTC)
    with Store.open(url, clock=datetime.now) as store, pytest.raises(InvalidInput, match="zone"):
        store.projects.create("Naive")


def test_a_newer_store_is_refused(url):
    with Store.open(url) as store, store.engine.begin() as connection:
        connection.execute(text("UPDATE planstore_alembic_version SET version_num = '9999'"))
    with pytest.raises(SchemaError, match="upgrade the planstore package"):
        Store.open(url)


def test_without_migrating_nothing_is_created(tmp_path):
    with pytest.raises(SchemaError, match="alembic upgrade head"):
        Store.open(tmp_path / "new" / "store.db", migrate=False)
    assert os.listdir(tmp_path) == []


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (file := tmp_path / "notes.txt").write_text("Notes\n" * 100)
    with pytest.raises(SchemaError, match="not a SQLite database"):
        Store.open(file)
    assert file.read_text() == "Notes\n" * 100


@pytest.mark.parametrize("target", ["", 5, "mysql://localhost/db", "sqlite://host/x", "a\0b"])
def test_a_bad_target_is_invalid_input(target):
    with pytest.raises(InvalidInput):
        Store.open(target)


@pytest.mark.parametrize(
    "target",
    [
        "host=db password=s3cret dbname=y",
        " user = me password = s3cret",
        "sslmode=require password=s3cret://",
        "Server=db;User Id=me;Password=s3cret;",
        "postgresql:/me:s3cret@db/y",
        "postgresql//me:s3cret@db/y",
        '"host=db password=s3cret"',
        "me:s3cret@db/y",
        "me:x/s3cret@db/y",
    ],
)
def test_a_connection_string_is_not_taken_for_a_file(target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInput, match="postgresql://") as raised:
        Store.open(target)
    assert "s3cret" not in "".join(traceback.format_exception(raised.value))
    assert os.listdir() == []


@pytest.mark.parametrize(
    "name", ["user=me.db", "./host=a port=1", "user=me/store", "run-12:30@box.db"]
)
def test_a_file_may_look_a_little_like_a_connection_string(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Store.open(name).close()
    assert Path(name).is_file()


@pytest.mark.parametrize("options", [{}, {"poolclass": StaticPool}])
def test_a_lent_memory_database_that_is_private_to_a_thread_refuses_threads(options):
    with Store.open(create_engine("sqlite://", **options)) as store:
        store.projects.create("Works")
        with pytest.raises(InvalidState, match=":memory:"):
            store.workers.attach("claude")
        assert (names(store), store.workers.list()) == (["Works"], [])


def test_a_lent_memory_database_that_threads_share_can_be_attached_to():
    shared = {"poolclass": StaticPool, "connect_args": {"check_same_thread": False}}
    with Store.open(create_engine("sqlite://", **shared)) as store:
        with store.workers.attach("claude", heartbeat=0.001) as worker:
            for _ in range(100):
                with suppress(KeyError), store.transaction() as tx:
                    tx.projects.create("Undone")
                    raise KeyError
            eventually(
                lambda: (now := store.workers.get(worker.id)).last_heartbeat > now.started_at
            )
        assert names(store) == []


def test_a_read_only_folder_is_a_clear_error():
    def write(folder):
        for name in ("store.db", "new.db"):
            with pytest.raises(StoreUnavailable, match="writable"):
                Store.open(folder / name).projects.create("No")

    with tempfile.TemporaryDirectory() as name:
        migrate(Path(name, "store.db"))
        os.chmod(Path(name, "store.db"), 0o444)
        os.chmod(name, 0o555)
        as_ordinary_user(write, Path(name))


@pytest.mark.sqlite
def test_a_full_disk_is_a_clear_error_and_loses_nothing(store, url):
    claim = ClaimFactory()

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, resource.RLIM_INFINITY))
        with Store.open(url) as mine:
            with pytest.raises(StoreUnavailable, match="free space"):
                mine.claims.complete(claim, "x" * 2**23)
            with pytest.raises(StoreUnavailable), mine.transaction() as tx:  # noqa: PT012
                tx.projects.create("Half")
                with pytest.raises(StoreUnavailable):
                    tx.claims.complete(claim, "x" * 2**23)
            assert "Half" not in names(mine)
            return mine.claims.complete(claim, "short")

    assert Child(fill).result() == []
    assert store.tasks.get(claim.plan_id, claim.task_id).evidence == "short"


def test_postgres_without_its_driver_says_what_to_install():
    code = without("psycopg") + "import planstore; planstore.Store.open('postgresql:///db')"
    assert "pip install 'planstore[postgres]'" in python("-c", code, status=1).stderr
