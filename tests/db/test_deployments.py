"""PostgreSQL as people set it up: standbys, roles, settings, URLs and dumps."""

import asyncio
import re
import subprocess
from datetime import timedelta
from urllib.parse import quote

import psycopg
import pytest
from sqlalchemy import create_engine, make_url, select, text

from planstore import AsyncStore, InvalidState, Store, StoreBusy, StoreUnavailable, models
from planstore.testing import ClaimFactory

from support import postgres
from support.commands import ROOT
from support.filled import fill, rows
from support.processes import eventually

pytestmark = pytest.mark.postgres


def run(url, sql):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(sql)


def test_a_standby_serves_reads_but_no_cursor(own_server, tmp_path):
    async def follow(url):
        async with AsyncStore.open(url) as store:
            return [event async for event in store.events.follow(None, timeout=0)]

    with (
        Store.open(own_server.url) as primary,
        postgres.Server(standby_of=own_server) as standby,
        Store.open(standby.url) as replica,
    ):
        claim = fill(primary)
        eventually(lambda: rows(replica) == rows(primary))
        for cursor_read in (replica.events.after, replica.events.last_id, replica.events.follow):
            with pytest.raises(InvalidState, match="standby"):
                cursor_read(None)
        with pytest.raises(InvalidState, match="standby"):
            asyncio.run(follow(standby.url))
        with pytest.raises(StoreUnavailable, match="primary"):
            replica.claims.complete(claim)
        assert replica.events.recent(None) == primary.events.recent(None)
        assert (replica.status(), replica.check()) == (primary.status(), [])

        hosts = f"127.0.0.1:{standby.port},127.0.0.1:{own_server.port}"
        with Store.open(
            f"postgresql://postgres@{hosts}/postgres?target_session_attrs=read-write"
        ) as s:
            s.claims.complete(claim)


def test_libpqs_lists_of_hosts_and_socket_folders_work(own_server, monkeypatch):
    port, folder = own_server.port, quote(str(own_server.folder), safe="")
    for hosts in (
        f"{folder}:{port}/postgres",
        f"{folder}/postgres?port={port}",
        f"127.0.0.1,127.0.0.1/postgres?port={port}",
        f"{folder},127.0.0.1/postgres?port=1,{port}",
        f"{folder}:1,127.0.0.1:{port}/postgres",
    ):
        with Store.open(f"postgresql://postgres:s3,cret@{hosts}") as store:
            assert store.projects.list() == []
            assert "cret" not in repr(store)
    monkeypatch.setenv("PGPORT", str(port))
    Store.open(f"postgresql://postgres@{folder}/postgres").close()


def test_the_grants_in_the_manual_are_enough_and_a_missing_one_is_named(own_server):
    with Store.open(own_server.url) as owner:
        owner.events.emit("first")
    run(own_server.url, "CREATE ROLE reader LOGIN; CREATE ROLE agents LOGIN")
    run(own_server.url, "GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader")

    def open_as(role):
        return Store.open(make_url(own_server.url).set(username=role))

    with open_as("reader") as reader:
        for read in (reader.events.after, reader.events.recent, reader.events.last_id):
            with pytest.raises(StoreUnavailable, match="GRANT SELECT ON SEQUENCE planstore_events"):
                read(None)
        manual = (ROOT / "docs/postgresql.md").read_text()
        run(own_server.url, re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1])
        with open_as("agents") as agents:
            agents.claims.complete(fill(agents))
            assert reader.events.after(None) == agents.events.after(None) != []
        assert reader.check() == []


@pytest.mark.parametrize("way", ["direct", "pooled", "lent"])
def test_times_are_read_in_any_style(url, clock, request, way):
    name = make_url(url).database
    run(url, f"ALTER DATABASE {name} SET DateStyle = 'SQL, DMY'")
    run(url, f"ALTER DATABASE {name} SET IntervalStyle = 'iso_8601'")
    engine = create_engine(postgres.engine_url(url))
    target = request.getfixturevalue("through_pooler")(url) if way == "pooled" else url
    with Store.open(engine if way == "lent" else target) as store:
        claim = fill(store)
        assert store.claims.check(claim).claimed_at == claim.claimed_at
        with store.orm() as session:
            age = select(models.Claim.claimed_at - (claim.claimed_at - timedelta(days=40)))
            assert session.scalar(age) == timedelta(days=40)
            assert session.scalar(select(models.Claim.claimed_at)) == claim.claimed_at
        with engine.begin() as theirs:
            assert store.using(theirs).claims.check(claim).claimed_at == claim.claimed_at
            assert theirs.scalar(text("SHOW DateStyle")) == "SQL, DMY"


def test_a_statement_timeout_says_so(store, url):
    worker_id = ClaimFactory().worker_id
    with Store.open(f"{url}?options=-cstatement_timeout%3D500") as mine, store.transaction() as tx:
        tx.workers.heartbeat(worker_id)
        with pytest.raises(StoreBusy, match="statement timeout"):
            mine.workers.heartbeat(worker_id)


@pytest.mark.parametrize("options", [[], ["--table", "planstore_*"]])
@pytest.mark.usefixtures("postgres_programs")
def test_a_dump_of_the_tables_alone_is_noticed_and_mended(store, url, empty_url, clock, options):
    claim = fill(store)
    dump = subprocess.check_output([postgres.programs() / "pg_dump", *options, url])
    subprocess.run([postgres.programs() / "psql", empty_url], input=dump, capture_output=True)

    with Store.open(empty_url, clock=clock) as restored:
        assert [problem.kind for problem in restored.check()] == ["schema"] * bool(options)
        assert all(problem.repaired for problem in restored.check(repair=True))
        assert restored.check() == []
        restored.claims.complete(claim)
        assert restored.events.after(None, store.events.last_id(None))[0].kind == "worker.completed"
