"""The revisions, and the alembic command."""

import logging
import re
import shutil
from contextlib import closing

import pytest
from sqlalchemy import create_engine, inspect, text

from planstore import EventPayload, SchemaError, Store, TaskSpec, database_url
from planstore.db import migrations, schema
from planstore.db.engines import open_backend
from planstore.models import Base
from planstore.testing import ClaimFactory, MessageFactory, TaskFactory

from support.commands import ROOT
from support.postgres import engine_url


@pytest.fixture
def alembic(run_module):
    def command(*arguments, **options):
        done = run_module("alembic", *arguments, **options)
        return done.stdout + done.stderr

    return command


@pytest.fixture
def checkout(tmp_path):
    """A copy of the revisions, which a test may add to."""
    shutil.copytree(schema.SCRIPTS, tmp_path / "checkout/alembic")
    ini = (ROOT / "alembic.ini").read_text().replace("planstore:alembic", "%(here)s/alembic")
    (tmp_path / "checkout/alembic.ini").write_text(ini)
    return tmp_path / "checkout"


@pytest.fixture
def engine(empty_url):
    engine = create_engine(engine_url(empty_url))
    yield engine
    engine.dispose()


def test_the_command_works_beside_a_hosts_own_tables(alembic, empty_url, engine, checkout):
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE alembic_version (version_num text)"))
        connection.execute(text("CREATE TABLE tasks (name text)"))
        connection.execute(text("INSERT INTO alembic_version VALUES ('theirs')"))

    alembic("upgrade", "head", PLANSTORE_URL=empty_url)
    assert f"{schema.revisions()[-1]} (head)" in alembic("-x", f"url={empty_url}", "current")
    assert "No new upgrade operations" in alembic("check", PLANSTORE_URL=empty_url)
    alembic("revision", "--autogenerate", "-m", "nothing", cwd=checkout, PLANSTORE_URL=empty_url)
    (new,) = checkout.glob(f"alembic/versions/{len(schema.revisions()) + 1:04}_nothing.py")
    assert "op." not in new.read_text()
    alembic("downgrade", "base", PLANSTORE_URL=empty_url)

    assert set(inspect(engine).get_table_names()) == {
        "alembic_version",
        "planstore_alembic_version",
        "tasks",
    }
    with engine.connect() as connection:
        assert connection.scalar(text("SELECT * FROM alembic_version")) == "theirs"
    Store.open(empty_url).close()


APPLICATIONS_INI = """
[alembic]
script_location = migrations
sqlalchemy.url = {url}

[planstore]
script_location = planstore:alembic
"""


@pytest.mark.parametrize("is_a_section", [False, True])
def test_every_command_works_from_a_users_own_ini(
    alembic, run_module, empty_url, tmp_path, is_a_section
):
    if is_a_section:
        theirs = empty_url.replace("sqlite:", "sqlite+aiosqlite:").replace("ql:", "ql+asyncpg:")
        ini, choice = APPLICATIONS_INI.format(url=theirs), ["--name", "planstore"]
    else:
        ini, choice = "[alembic]\nscript_location = planstore:alembic\n", ["-x", f"url={empty_url}"]
    (tmp_path / "alembic.ini").write_text(ini)

    def run(*arguments):
        return alembic(*choice, *arguments, cwd=tmp_path)

    before, latest = schema.revisions()[-2:]
    assert "CREATE TABLE planstore_tasks" in run("upgrade", "head", "--sql")
    run("upgrade", "head")
    assert "No new upgrade operations" in run("check")
    run("downgrade", "-1")
    assert f"{before}\n" in run("current")
    run("upgrade", "+1")
    Store.open(empty_url, migrate=False).close()
    assert not (tmp_path / "data").exists()  # The default store.

    script = run_module("alembic", *choice, "downgrade", f"{latest}:base", "--sql", cwd=tmp_path)
    with closing(open_backend(empty_url)) as backend:
        with backend.engine.connect() as connection:
            driver = connection.connection.driver_connection
            getattr(driver, "executescript", driver.execute)(script.stdout)
            driver.commit()
        assert schema.stored_revision(backend) is None


def test_a_users_ini_neither_adds_to_our_revisions_nor_runs_its_own_as_ours(
    alembic, checkout, tmp_path
):
    ours, place = (
        checkout / "alembic/versions",
        {"cwd": tmp_path, "PLANSTORE_URL": tmp_path / "s.db"},
    )
    before = set(ours.glob("*.py"))
    (tmp_path / "alembic.ini").write_text(f"[alembic]\nscript_location = {ours.parent}\n")
    alembic("upgrade", "head", **place)
    for options in ([], ["--autogenerate"]):
        assert "alembic init" in alembic("revision", *options, status=255, **place)
    assert set(ours.glob("*.py")) == before

    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/one.py").write_text("revision, down_revision = 'one', None")
    (tmp_path / "pyproject.toml").write_text("[tool.alembic]\nversion_locations = ['theirs']\n")
    ini = "[alembic]\nscript_location = planstore:alembic\n"
    (tmp_path / "alembic.ini").write_text(ini)
    remedy = re.findall("`(.*?)`", alembic("upgrade", "head", status=255, **place))[:2]
    (tmp_path / "alembic.ini").write_text(ini + "\n".join(remedy))
    assert "(head)" in alembic("current", **place)


def test_the_command_finds_the_default_store_and_odd_paths(alembic, tmp_path):
    alembic("upgrade", "head", HOME=tmp_path, XDG_DATA_HOME=tmp_path)
    (default,) = tmp_path.rglob("planstore/store.db")
    odd = tmp_path / "a ?#%41.db"
    alembic("-x", f"url={database_url(odd)}", "upgrade", "head")
    for path in (default, odd):
        assert path.stat().st_mode & 0o777 == 0o600
        Store.open(path, migrate=False).close()


def test_the_sql_script_builds_a_store(run_module, empty_url, engine, database):
    script = run_module("alembic", "upgrade", "head", "--sql", PLANSTORE_URL=empty_url).stdout
    with engine.connect() as connection:
        driver = connection.connection.driver_connection
        (driver.executescript if database == "sqlite" else driver.execute)(script)
    with Store.open(empty_url, migrate=False) as store:
        assert store.events.emit("tick").id == store.events.last_id(None) == 1


def test_indexes_and_checks_match_the_models(url, engine, database):
    """`alembic check` compares neither the conditions of indexes nor check constraints."""

    def shape(bind):
        query = {
            "sqlite": "SELECT sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL",
            "postgres": "SELECT indexdef FROM pg_indexes WHERE tablename IN "
            f"{tuple(Base.metadata.tables)}",
        }[database]
        with bind.connect() as connection:
            indexes = set(connection.scalars(text(query)))
        checks = (inspect(bind).get_check_constraints(table) for table in Base.metadata.tables)
        return indexes | {f"{each['name']} {each['sqltext']}" for some in checks for each in some}

    Base.metadata.create_all(engine)
    with Store.open(url) as store:
        assert shape(store.engine) == shape(engine)


def test_opening_leaves_the_hosts_logging_and_engines_alone(tmp_path):
    def logging_setup():
        return logging.root.level, logging.root.handlers[:], logging.getLogger("host").disabled

    before = logging_setup()
    Store.open(tmp_path / "store.db").close()
    assert logging_setup() == before
    with create_engine("sqlite://").connect() as connection:
        assert connection.scalar(text("PRAGMA foreign_keys")) == 0


def test_an_old_store_names_the_command_unless_it_may_be_upgraded(empty_url):
    with closing(open_backend(empty_url)) as backend:
        migrations.upgrade(backend, "0001")
    with pytest.raises(SchemaError, match=r"at revision 0001.*planstore db upgrade"):
        Store.open(empty_url, migrate=False)
    with Store.open(empty_url) as store:
        assert store.check() == []


REBUILD = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9000", "{head}"

def upgrade():
    with op.batch_alter_table("planstore_plans", recreate="always") as batch:
        batch.add_column(sa.Column("extra", sa.Text()))
    {also}
"""


@pytest.mark.sqlite
@pytest.mark.parametrize("also", ["", "op.execute('DELETE FROM planstore_workers')"])
def test_a_table_rebuild_keeps_child_rows_and_cannot_orphan_any(
    store, url, checkout, monkeypatch, also
):
    claim = ClaimFactory()
    MessageFactory(task=TaskFactory(depends_on=[claim.task]))
    revision = REBUILD.format(head=schema.revisions()[-1], also=also)
    (checkout / "alembic/versions/9000_rebuild.py").write_text(revision)
    monkeypatch.setattr(schema, "SCRIPTS", checkout / "alembic")

    with closing(open_backend(url)) as backend:
        if also:
            with pytest.raises(SchemaError, match="rolled back"):
                migrations.upgrade(backend)
        else:
            migrations.upgrade(backend)
        with backend.writing() as connection:
            assert connection.scalar(text("PRAGMA foreign_keys")) == 1
            columns = [each["name"] for each in inspect(connection).get_columns("planstore_plans")]

    assert ("extra" in columns) == (not also)
    assert len(store.claims.complete(claim)) == 1


HOST_ENV = """
import os, planstore, sqlalchemy
from alembic import context

{in_env}
with sqlalchemy.create_engine(os.environ["HOST_URL"]).connect() as connection:
    context.configure(connection=connection)
    with context.begin_transaction():
        context.run_migrations()
"""
HOST_REVISION = """
import planstore, sqlalchemy as sa
from alembic import context, op

revision, down_revision = "host", None

def upgrade():
    {in_revision}
    assert not context.is_offline_mode()
    op.create_table("orders", sa.Column("plan", sa.Text, sa.ForeignKey("planstore_plans.id")))
"""


@pytest.mark.parametrize("place", ["in_env", "in_revision"])
def test_an_applications_own_alembic_run_can_migrate_the_store(
    alembic, empty_url, engine, tmp_path, place
):
    calls = {"in_env": "", "in_revision": "", place: "planstore.migrate()"}
    (tmp_path / "versions").mkdir()
    (tmp_path / "alembic.ini").write_text("[alembic]\nscript_location = .\n")
    (tmp_path / "env.py").write_text(HOST_ENV.format(**calls))
    (tmp_path / "versions/host.py").write_text(HOST_REVISION.format(**calls))
    host_url = engine.url.render_as_string(hide_password=False)

    alembic("upgrade", "head", cwd=tmp_path, PLANSTORE_URL=empty_url, HOST_URL=host_url)
    with engine.connect() as connection:
        assert connection.scalar(text("SELECT * FROM alembic_version")) == "host"
    Store.open(empty_url, migrate=False).close()


def test_an_upgrade_tells_hand_made_tasks_from_those_that_syncs_added(alembic, store, url, plan):
    listed = []
    for step in ["hand-1", "a b", "hand-2", "reword", "hand-3", "c", "hand-4"]:
        if step.startswith("hand"):
            store.tasks.create(plan.id, TaskSpec(step, step))
        else:
            listed += step.split() * (step != "reword")
            store.plans.sync(plan.id, [TaskSpec(id, step) for id in listed])
    alembic("downgrade", "0003", PLANSTORE_URL=url)
    with Store.open(url) as upgraded:
        assert upgraded.plans.sync(plan.id, []).cancelled == ["a", "b", "c"]


def test_an_upgrade_makes_a_request_for_context_a_question(alembic, store, url, plan):
    asks, gave_up = ClaimFactory.create_batch(2, task__plan=plan)
    for claim in (asks, gave_up):
        store.claims.block(claim, EventPayload(reason="Which?", needs_context=["theme"]))
    store.tasks.block(plan, gave_up.task_id, "Not now")
    alembic("downgrade", "0003", PLANSTORE_URL=url)
    with Store.open(url) as upgraded:
        assert [why.question for why in upgraded.plans.explain(plan).values()] == ["Which?", None]
