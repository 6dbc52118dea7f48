"""What a call acknowledges is on disk, and a heartbeat costs no sync."""

import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from sqlalchemy import create_engine, text

from planstore import Store, StoreUnavailable, TaskSpec
from planstore.testing import ClaimFactory

from support.postgres import engine_url
from support.processes import race

#: It marks the start and the end of each call with a system call that strace shows.
PROGRAM = """
import os, sys, time
from planstore import Store, TaskSpec, Usage

def watch(name, call, *given, **named):
    os.access(f"start {name}", os.F_OK)
    result = call(*given, **named)
    os.access("end", os.F_OK)
    return result

def wait_for_a_beat(worker):
    before = store.workers.get(worker).last_heartbeat
    while store.workers.get(worker).last_heartbeat == before:
        time.sleep(0.01)

def handler(job):
    watch("step", job.step, "ask", lambda: "paid for")
    watch("job's charge", job.spend, Usage(cost_usd=1))
    os.access("start job's completion", os.F_OK)

with Store.open(sys.argv[1], **dict(each.split("=") for each in sys.argv[2:])) as store:
    tasks = [TaskSpec("a", "A", requires_approval=True), TaskSpec("b", "B", depends_on=["a"])]
    plan = store.plans.create(store.projects.create("P"), "p", "P", tasks=tasks)
    worker = store.workers.create(store.sessions.create("s").id, "claude")
    watch("approval", store.tasks.approve, plan, "a")
    claim = watch("claim", store.claims.next, worker, plan)
    watch("worker's heartbeat", store.workers.heartbeat, worker)
    watch("charge", store.spend.record, plan.project_id, "claude", cost_usd=1, claim=claim)
    watch("claim's heartbeat", store.claims.heartbeat, claim)
    watch("completion", store.claims.complete, claim)
    watch("session's heartbeat", store.sessions.heartbeat, worker.session_id)
    with store.workers.attach("claude", heartbeat=0.05) as attached:
        watch("attached heartbeat", wait_for_a_beat, attached)
    with store.workers.attach("claude", heartbeat=3600, stale_after=7200) as attached:
        attached.run(handler, plan)
        os.access("end", os.F_OK)
"""
WRITES = ["approval", "claim", "charge", "completion", "step", "job's charge", "job's completion"]
HEARTBEATS = [f"{whose} heartbeat" for whose in ("worker's", "claim's", "session's", "attached")]


def traced(strace, tmp_path, *options):
    """For each call, what it did to the WAL, in order: "w" for a write, and "s" for a sync."""
    calls = "trace=/access,pwrite64,fsync,fdatasync"
    tracer = [strace, "--follow-forks", "--seccomp-bpf", "-y", "-e", calls, "-o", "trace"]
    program = [sys.executable, "-c", PROGRAM, "store.db", *options]
    subprocess.run([*tracer, *program], cwd=tmp_path, check=True)
    watched = re.findall(r'"start (.*?)"(.*?)"end"', (tmp_path / "trace").read_text(), re.DOTALL)
    on_wal = re.compile(r"(?:p(w)rite64|f(?:data)?(s)ync)\(\d+<[^>]*-wal>")
    return {name: "".join(map("".join, on_wal.findall(lines))) for name, lines in watched}


def test_a_write_is_synced_before_it_returns_and_a_heartbeat_is_not(strace, tmp_path):
    done = traced(strace, tmp_path)
    assert {name: done[name][-2:] for name in WRITES} == dict.fromkeys(WRITES, "ws")
    assert {name: set(done[name]) for name in HEARTBEATS} == {name: {"w"} for name in HEARTBEATS}


def test_with_synchronous_normal_nothing_waits_for_the_disk(strace, tmp_path):
    assert set("".join(traced(strace, tmp_path, "synchronous=NORMAL").values())) == {"w"}


NOTE_EACH_COMMITS_SETTING = """
CREATE TABLE seen (id serial, setting text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO seen (setting) VALUES (current_setting('synchronous_commit')); RETURN NULL;
END $$;
CREATE TRIGGER note AFTER INSERT ON planstore_events EXECUTE FUNCTION note();
CREATE TRIGGER note AFTER UPDATE ON planstore_sessions EXECUTE FUNCTION note();
"""


@pytest.mark.postgres
@pytest.mark.parametrize("is_lent", [False, True])
def test_postgres_waits_for_its_disk_except_after_a_heartbeat(store, url, is_lent):
    claim, engine = ClaimFactory(), create_engine(engine_url(url))
    with engine.begin() as connection:
        connection.exec_driver_sql(NOTE_EACH_COMMITS_SETTING)
    with Store.open(engine if is_lent else url) as mine:
        mine.claims.heartbeat(claim)
        mine.claims.complete(claim)
    with engine.connect() as connection:
        assert connection.scalars(text("SELECT setting FROM seen ORDER BY id")).all() == [
            "off",
            "on",
        ]
    engine.dispose()


@pytest.fixture
def mount(monkeypatch):
    """Has psutil report these file systems, by their folders."""

    def report(kinds):
        mounts = [SimpleNamespace(mountpoint=str(at), fstype=kind) for at, kind in kinds.items()]
        monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts * all)

    return report


def settings_of(path):
    with Store.open(path) as store, store.engine.connect() as connection:
        names = ("journal_mode", "synchronous")
        return [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in names]


@pytest.mark.parametrize("kind", ["nfs", "nfs4", "cifs", "smbfs", "fuse.sshfs", "9p"])
def test_a_network_file_system_gets_no_wal(tmp_path, mount, kind, sqlite_template):
    for name in ("home", "home/local", "homework"):
        (tmp_path / name).mkdir()
        shutil.copy(sqlite_template, tmp_path / name)  # It is in WAL mode.
    (tmp_path / "link").symlink_to("home")
    mount({"/": "ext4", tmp_path / "home": kind, tmp_path / "home/local": "xfs"})

    assert settings_of(tmp_path / "link/store.db") == ["delete", 3]
    assert settings_of(tmp_path / "home/local/store.db") == ["wal", 2]
    assert settings_of(tmp_path / "homework/store.db") == ["wal", 2]


def test_processes_share_a_store_that_has_no_wal(tmp_path, mount):
    def work(_, go):
        go()
        with Store.open(tmp_path / "store.db") as mine, mine.workers.attach("claude") as worker:
            return worker.run(lambda job: job.step("read", lambda: job.context().task.id)).completed

    mount({"/": "nfs4"})
    with Store.open(tmp_path / "store.db") as store:
        tasks = [TaskSpec(f"{n}", "Work") for n in range(40)]
        store.plans.create(store.projects.create("P"), "p", "P", status="active", tasks=tasks)
        assert sum(race(3, work)) == 40
        assert (store.check(), os.listdir(tmp_path)) == ([], ["store.db"])


def test_a_network_client_stops_if_a_local_process_starts_a_wal(tmp_path, mount):
    mount({"/": "nfs4"})
    with Store.open(tmp_path / "store.db") as client:
        mount({"/": "ext4"})
        with Store.open(tmp_path / "store.db"), pytest.raises(StoreUnavailable, match="one side"):
            client.projects.create("Unsafe")
        assert client.projects.list() == []
