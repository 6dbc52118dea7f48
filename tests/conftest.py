"""Every test that uses `store` runs on both databases, and ends with `store.check()`.

`make test` leaves most of the PostgreSQL half to `make test-all`.
"""

import gc
import os
import platform
import shutil
import time
from contextlib import ExitStack, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import planstore
from planstore.testing import PlanFactory, WorkerFactory

from support import browsers, commands, compiling, postgres

pytest.register_assert_rewrite("support.machines", "support.runs", "support.soak")

collect_ignore = ["sdks"]  # They need an environment of their own: `make test-sdks`.

DATABASES = ("sqlite", "postgres")
#: `make test` runs these on both databases, with the tests that are for PostgreSQL alone.
ON_BOTH_AT_ONCE = ("tests/core/test_races.py", "tests/models/", "tests/test_steering.py")
SLOW_FIXTURES = {"postgres_programs", "through_pooler", "strace"}
SHARED = Path(__file__).parents[2] / "shared"
NO_POSTGRES = "no PostgreSQL: install its server programs, or set PLANSTORE_TEST_URL"


def pytest_addoption(parser):
    parser.addoption(
        "--compile-anew", action="store_true", help="let no two engines share their compiled SQL"
    )


def pytest_configure(config):
    # Nothing may rely on local time, so test processes run at UTC+14 and UTC-8.
    number = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    os.environ["TZ"] = os.environ.get("PLANSTORE_TEST_TZ") or ("LINT-14", "PST8")[number % 2]
    time.tzset()
    gc.set_threshold(50_000)  # Tests make many objects that live long, so collect seldom.
    if memory := postgres.memory_folder():
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", memory)
    if hasattr(config, "workerinput") or os.environ.get("PLANSTORE_TEST_URL"):
        return
    if postgres.programs():
        cleanup = ExitStack()
        config.add_cleanup(cleanup.close)
        server = cleanup.enter_context(postgres.Server(**postgres.FAST))
        os.environ["PLANSTORE_TEST_URL"] = server.url


def pytest_xdist_auto_num_workers():
    return os.cpu_count() + 1  # Many tests wait.


def pytest_generate_tests(metafunc):
    if "database" in metafunc.fixturenames:
        marked = [name for name in DATABASES if metafunc.definition.get_closest_marker(name)]
        metafunc.parametrize("database", marked or DATABASES)


def pytest_itemcollected(item):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    if SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.slow)
    if given.get("database") != "postgres" or item.get_closest_marker("postgres"):
        return
    if not item.nodeid.startswith(ON_BOTH_AT_ONCE):
        item.add_marker(pytest.mark.slow)
    has_one_face = any(mark.args[0] == "face" for mark in item.iter_markers("parametrize"))
    if given.get("face") == "threads" and not has_one_face:
        item.add_marker(pytest.mark.long)


def pytest_collection_finish():
    # What is imported by now stays. Each full collection would walk it, and in a fork, copy it.
    gc.collect()
    gc.freeze()


def pytest_terminal_summary(terminalreporter):
    if url := os.environ.get("PLANSTORE_TEST_URL"):
        python, server = platform.python_version(), postgres.version(url)
        terminalreporter.write_line(f"Tested with Python {python} and PostgreSQL {server}.")
    else:
        terminalreporter.write_line(f"Tested on SQLite only; {NO_POSTGRES}.", yellow=True)


def missing(reason):
    (pytest.fail if os.environ.get("PLANSTORE_TEST_REQUIRE_POSTGRES") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def _away_from_the_users_store(monkeypatch, tmp_path):
    monkeypatch.delenv("PLANSTORE_URL", raising=False)
    monkeypatch.delenv("PLANSTORE_CLAIM", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture(scope="session", autouse=True)
def _compile_once(pytestconfig):
    with nullcontext() if pytestconfig.getoption("compile_anew") else compiling.shared():
        yield


@pytest.fixture(params=[commands.in_fork, pytest.param(commands.in_python, marks=pytest.mark.long)])
def run_module(request):
    """Runs a module as `python -m` does. Only the long form waits for a new Python each time."""
    return request.param


@pytest.fixture(scope="session")
def server_url():
    return os.environ.get("PLANSTORE_TEST_URL") or missing(NO_POSTGRES)


@pytest.fixture
def postgres_programs():
    return postgres.programs() or missing("no PostgreSQL server programs: install postgresql")


@pytest.fixture
def strace():
    return shutil.which("strace") or missing("no strace: install the package strace")


@pytest.fixture(scope="module")
def browser():
    if not browsers.chromium():
        missing("no Chromium: install the package chromium")
    with browsers.browser() as started:
        yield started


@pytest.fixture
def own_server(postgres_programs):
    """A server that the test may stop and start."""
    with postgres.Server(**postgres.FAST) as server:
        yield server


@pytest.fixture
def through_pooler():
    """Starts PgBouncer in front of a database, and gives the plain URL that leads through it."""
    if not postgres.pgbouncer():
        missing("no PgBouncer: install the package pgbouncer")
    with ExitStack() as cleanup:
        yield lambda url, size=2: cleanup.enter_context(postgres.pooler(url, size))


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "store.db"
    planstore.migrate(path)
    return path


@pytest.fixture(scope="session")
def postgres_template(server_url):
    with postgres.database(server_url) as url:
        planstore.migrate(url)
        yield url


@pytest.fixture(scope="session")
def postgres_databases(server_url, postgres_template):
    with postgres.Recycler(server_url, postgres_template) as recycler:
        yield recycler


@pytest.fixture
def new_database(request, tmp_path_factory):
    """Makes a database and gives its URL. Its schema is a copy of what the revisions built."""
    with ExitStack() as cleanup:

        def make(kind, *, migrated=True):
            if kind == "postgres" and migrated:
                return cleanup.enter_context(request.getfixturevalue("postgres_databases").lend())
            if kind == "postgres":
                server = request.getfixturevalue("server_url")
                return cleanup.enter_context(postgres.database(server))
            folder = cleanup.enter_context(TemporaryDirectory(dir=tmp_path_factory.getbasetemp()))
            path = Path(folder, "store.db")
            if migrated:
                shutil.copy(request.getfixturevalue("sqlite_template"), path)
            return planstore.database_url(path)

        yield make


@pytest.fixture
def planstore_target(database, new_database):
    return new_database(database)


@pytest.fixture
def url(planstore_target):
    return planstore_target


@pytest.fixture
def empty_url(database, new_database):
    return new_database(database, migrated=False)


@pytest.fixture
def store(planstore_store):
    yield planstore_store
    assert planstore_store.check() == []


@pytest.fixture
def clock(planstore_clock):
    return planstore_clock


@pytest.fixture
def plan(store):
    return PlanFactory()


@pytest.fixture
def worker(store):
    return WorkerFactory()


@pytest.fixture
def shared():
    """Real plans and databases from other projects, which are not ours to ship."""
    if not SHARED.is_dir():
        pytest.skip("the third-party samples are not beside this checkout")
    return SHARED
