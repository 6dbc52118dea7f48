"""An upgrade respects attached workers, leaves a backup, and stops the processes it outdates."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from sqlalchemy import create_engine, make_url, text, update

from planstore import SchemaError, Store, migrate, models, restore
from planstore.db import migrations, schema
from planstore.db.engines import open_backend
from planstore.testing import ClaimFactory, TaskFactory

from support import released
from support.commands import ROOT
from support.postgres import engine_url
from support.processes import FORK, Child, eventually, in_thread, race

NEXT_REVISION = """
from alembic import op

revision, down_revision = "9000", "{head}"

def upgrade():
    op.execute("CREATE TABLE planstore_news (id INTEGER)")
"""


@pytest.fixture
def upgrade(url, tmp_path, monkeypatch):
    """Upgrades the store as a later planstore would."""
    scripts = shutil.copytree(schema.SCRIPTS, tmp_path / "scripts")
    (scripts / "versions/9000_next.py").write_text(
        NEXT_REVISION.format(head=schema.revisions()[-1])
    )
    monkeypatch.setattr(schema, "SCRIPTS", scripts)

    def run():
        with closing(open_backend(url)) as backend, backend.translating():
            migrations.upgrade(backend)

    return run


def revision_of(url):
    with closing(open_backend(url)) as backend:
        return schema.stored_revision(backend)


def attach_and_sleep(url, ids):
    with Store.open(url) as store, store.workers.attach("codex") as worker:
        ids.put(worker.id)
        time.sleep(600)


@pytest.fixture
def attached(url):
    """A process with an attached worker, and that worker's id."""
    ids = FORK.SimpleQueue()
    child = Child(attach_and_sleep, url, ids)
    yield child, ids.get()
    child.kill()


def change_workers(store, **values):
    with store.engine.begin() as connection:
        connection.execute(update(models.Worker).values(**values))


def test_a_live_process_holds_an_upgrade_up_however_silent_until_it_is_killed(
    store, url, attached, upgrade
):
    child, worker_id = attached
    os.kill(child.process.pid, signal.SIGSTOP)
    change_workers(store, last_heartbeat=datetime.now(UTC) - timedelta(hours=8))
    with pytest.raises(SchemaError, match=f"codex worker {worker_id}, process {child.process.pid}"):
        upgrade()
    assert revision_of(url) == schema.revisions()[-1]

    change_workers(store, last_heartbeat=datetime.now(UTC))
    child.kill()
    upgrade()
    assert revision_of(url) == "9000"


def test_on_another_machine_the_heartbeat_decides(store, url, attached, upgrade):
    change_workers(store, machine="elsewhere")
    with pytest.raises(SchemaError, match=r"if that is dead, wait \d+ s"):
        upgrade()
    change_workers(store, last_heartbeat=datetime.now(UTC) - timedelta(seconds=91))
    upgrade()
    assert revision_of(url) == "9000"


def test_a_later_process_with_the_pid_of_a_first_releases_worker_is_no_worker(
    store, url, attached, upgrade
):
    change_workers(store, machine=None)
    with pytest.raises(SchemaError, match="stop them"):
        upgrade()
    change_workers(store, last_heartbeat=datetime.now(UTC) - timedelta(days=1))
    upgrade()
    assert revision_of(url) == "9000"


def test_the_command_looks_beside_workers_and_changes_nothing_under_them(url, attached, run_module):
    for arguments in (["current"], ["check"], ["upgrade", "head"], ["upgrade", "heads"]):
        run_module("alembic", *arguments, PLANSTORE_URL=url)
    refusal = run_module("alembic", "downgrade", "-1", PLANSTORE_URL=url, status=255)
    assert attached[1] in refusal.stdout + refusal.stderr
    assert revision_of(url) == schema.revisions()[-1]


@pytest.mark.parametrize("is_lent", [False, True])
def test_a_process_whose_store_is_upgraded_reports_and_claims_no_more(store, url, upgrade, is_lent):
    claim, task = ClaimFactory(), TaskFactory()
    engine = create_engine(engine_url(url))
    with Store.open(engine if is_lent else url) as old:
        upgrade()
        old.claims.complete(claim)
        for call in (
            lambda: old.claims.next(claim.worker_id, wait=60),
            lambda: old.claims.batch(claim.worker_id, limit=2),
            lambda: old.claims.take(claim.worker_id, task.plan_id, task.id),
        ):
            with pytest.raises(SchemaError, match="to 9000 since it was opened"):
                call()
        with old.workers.attach("claude") as worker, pytest.raises(SchemaError):
            worker.run(lambda job: None)
        assert old.tasks.get(task.plan_id, task.id).attempts == 0
    engine.dispose()


@pytest.mark.postgres
def test_a_claim_during_an_upgrade_waits_for_it_and_is_refused(store, worker, upgrade, monkeypatch):
    def claim_meanwhile(*_):
        claims.append(in_thread(store.claims.next, worker.id))
        eventually(lambda: claims[0].done() or is_waiting())

    def is_waiting():
        with store.engine.connect() as connection:
            here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            return connection.scalar(
                text(f"SELECT count(*) FROM pg_locks WHERE NOT granted AND {here}")
            )

    claims = []
    TaskFactory()
    monkeypatch.setattr("planstore.db.backend.Backend.back_up_before_migrating", claim_meanwhile)
    upgrade()
    assert isinstance(claims[0].exception(), SchemaError)


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return list(database.iterdump())


@pytest.mark.sqlite
@pytest.mark.parametrize("way", ["url", "engine", "command"])
def test_a_file_is_backed_up_once_before_it_is_upgraded(empty_url, run_module, way):
    def open_it(_, go):
        go()
        migrate(
            create_engine(empty_url, pool_size=1, max_overflow=0) if way == "engine" else empty_url
        )

    released.thaw(released.RELEASES[0], empty_url)
    path = Path(make_url(empty_url).database)
    before = dump(path)
    if way == "command":
        run_module("alembic", "upgrade", "head", PLANSTORE_URL=empty_url)
    else:
        race(3, open_it)

    backup = path.with_name("store-revision-0003.db")
    assert [each for each in path.parent.iterdir() if not each.name.startswith("store.db")] == [
        backup
    ]
    assert (dump(backup), backup.stat().st_mode & 0o777) == (before, 0o600)
    restore(backup, path)
    assert dump(path) == before


def test_a_new_store_has_nothing_to_back_up(tmp_path):
    migrate(tmp_path / "store.db")
    assert os.listdir(tmp_path) == ["store.db"]


FIRST_RELEASES_WORKER = """
import sys
from planstore import Store

with Store.open(sys.argv[1]) as store, store.workers.attach("claude") as worker:
    print(worker.id, flush=True)
    input()
"""


@pytest.mark.long
def test_a_worker_of_the_first_release_holds_an_upgrade_up_until_it_is_killed(empty_url, tmp_path):
    archive = subprocess.run(["git", "archive", "40fc28b"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout has no history")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    command = [sys.executable, "-c", FIRST_RELEASES_WORKER, empty_url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        command, env=os.environ | {"PYTHONPATH": f"{tmp_path}/src"}, **pipes
    ) as old:
        worker_id = old.stdout.readline().strip()
        with pytest.raises(SchemaError, match=f"claude worker {worker_id}"):
            Store.open(empty_url)
        old.kill()
    with Store.open(empty_url) as store:
        assert store.check() == []
