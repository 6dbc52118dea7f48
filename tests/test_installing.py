"""planstore as users get it: from a wheel or a git URL, outside the checkout.

Installing is slow, so each source has one test, whose environment goes from no extras to all.
"""

import functools
import json
import shutil
import socket
import subprocess
import tarfile
import zipfile

import pytest

from planstore import Store

from support import browsers
from support.commands import ROOT, python
from support.environments import Environment, newest_pip
from support.git import git
from support.pages import blocks, program
from support.postgres import engine_url

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

EXTRAS = "cli,markdown,mcp,postgres,prices,pydantic-ai,testing,web"
#: What working in a checkout leaves in it.
JUNK = [
    ".hypothesis/examples/0",
    ".venv-docs/pyvenv.cfg",
    "agents.db",
    "agents.db-wal",
    "src/planstore/alembic/versions/__pycache__/0001_core.cpython-311.pyc",
    "build/reference/index.html",
    "src/planstore/__pycache__/store.cpython-311.pyc",
]

#: By extra, the statements that need it.
NEEDING = {
    "web": ["from planstore.web import create_app; create_app(store)"],
    "markdown": [
        "from planstore.markdown import parse_plan; parse_plan('- Build it')",
        "from planstore.formats import read_plan; read_plan('plan.md')",
    ],
    "postgres": [
        "planstore.Store.open(url)",
        "planstore.migrate(url)",
        "planstore.restore(store.backup('backups'), url)",
        "store.copy_to(url)",
        "asyncio.run(planstore.AsyncStore.open(url).__aenter__())",
    ],
    "prices": ["assert planstore.Usage(1000, 10).priced('gpt-4o').cost_usd > 0"],
    "pydantic-ai": ["from planstore.integrations.pydantic_ai import PlanstoreDurability"],
    "testing": [
        "from planstore.testing import TaskFactory; TaskFactory()",
        "from planstore.testing import RunFactory; RunFactory()",
    ],
}

#: Runs each statement that it is given, and prints their errors.
TRY_EACH = """
import asyncio, json, sys
import planstore
from planstore.testing import bind

url, errors = sys.argv[1], {}
with planstore.Store.open(":memory:") as store, bind(store):
    for statement in sys.argv[2:]:
        try:
            exec(statement)
            errors[statement] = None
        except (ImportError, planstore.PlanstoreError) as error:
            errors[statement] = str(error)
print(json.dumps(errors))
"""

NEEDS_NO_EXTRA = """
import asyncio
import planstore.models, planstore.ralph
from planstore import *
from planstore.formats import read_plan
from planstore.integrations.claude import RunSessionStore
from planstore.integrations.openai import RunSession

async def main():
    async with AsyncStore.open("async.db") as store:
        async def handler(job):
            await RunSession(store, job.claim).add_items([{"role": "user", "content": "Hello"}])
            sessions = RunSessionStore(store, job.claim)
            usage = {"input_tokens": 5, "output_tokens": 2}
            message = {"id": "m", "model": "claude-sonnet-4-5", "usage": usage}
            entry = {"type": "assistant", "uuid": "u", "message": message}
            await sessions.append({"project_key": "app", "session_id": "s"}, [entry])
            (charge,) = await sessions.record()
            print(charge.input_tokens, "tokens cost", charge.cost_usd)

        project = await store.projects.create("App")
        plan = await store.plans.create(project, "p", "P", tasks=read_plan("prd.json").tasks)
        async with store.workers.attach("claude") as worker:
            print((await worker.run(handler, plan, max_retries=0)).completed, "completed")

asyncio.run(main())
"""

OPENS_A_TICKET = """
from fastapi.testclient import TestClient
from helpdesk.web import create_app

print(TestClient(create_app()).post("/tickets", json={"subject": "Help"}).json()["status"])
"""

USERS_TESTS = """
def test_the_fixtures(planstore_store, planstore_clock):
    assert planstore_store.projects.create("App").created_at == planstore_clock()

def test_the_factories(planstore_store):
    from planstore.testing import TaskFactory

    TaskFactory()
    assert planstore_store.status().ready == 1
"""


@pytest.fixture
def tracked():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    return {name for name in names if (ROOT / name).is_file()}


@pytest.fixture
def checkout(tracked, tmp_path):
    """A repository of the tracked files as they are now, committed or not."""
    folder = tmp_path / "checkout"
    for name in [*tracked, *JUNK]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name in tracked:
        shutil.copy(ROOT / name, folder / name)
    git(folder, "init")
    git(folder, "add", "--force", ".")
    git(folder, "commit", "-m", "Everything")
    for name in JUNK:
        (folder / name).touch()
    return folder


@pytest.fixture(scope="module")
def pip_folder(tmp_path_factory):
    return newest_pip(tmp_path_factory.mktemp("pip"))


@pytest.fixture
def environment(tmp_path, pip_folder):
    environment = Environment(tmp_path, pip_folder)
    story = {"id": "US-1", "title": "Build it", "passes": False}
    (environment.folder / "prd.json").write_text(json.dumps({"userStories": [story]}))
    (environment.folder / "plan.md").write_text("# Ship\n\n- Build it\n")
    (environment.folder / "test_app.py").write_text(USERS_TESTS)
    return environment


@pytest.fixture
def dead_url():
    """A PostgreSQL URL on a port that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"postgresql://app@127.0.0.1:{reserved.getsockname()[1]}/app"


def test_the_distributions_hold_the_tracked_files_and_no_junk(checkout, tracked):
    with tarfile.open(build(checkout, "sdist")) as sdist:
        assert {name.partition("/")[2] for name in sdist.getnames()} == {*tracked, "PKG-INFO"}

    expected = {name.removeprefix("src/") for name in tracked if name.startswith("src/")}
    with zipfile.ZipFile(build(checkout, "wheel")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_a_git_url(checkout, environment, browser):
    url = f"git+{checkout.as_uri()}"
    environment.install(url)
    check_the_readme(environment)
    check_the_refusal(environment, "cli", "planstore", "status")

    environment.install(f"planstore[{EXTRAS}] @ {url}")
    check_the_readme(environment)
    check_the_pages(environment, browser)
    check_a_run(environment)


def test_a_wheel(checkout, environment, dead_url, browser):
    wheel = build(checkout, "wheel")
    environment.install(wheel)
    check_the_readme(environment)
    check_the_library_without_extras(environment, dead_url)
    check_the_refusal(environment, "cli", "planstore", "status")
    check_the_refusal(environment, "cli", "python", "-m", "planstore", "--help")
    check_alembic_without_extras(environment, checkout, dead_url)

    environment.install("pytest")
    report = environment.run("pytest", status=1).stdout
    assert "1 failed, 1 passed" in report
    assert f"ImportError: the factories need: {advice('testing')}" in report

    environment.install(f"{wheel}[cli]")
    environment.run("planstore", "--db", "new.db", "db", "upgrade")
    Store.open(environment.folder / "new.db", migrate=False).close()
    check_the_refusal(environment, "mcp", "planstore", "mcp")
    check_the_refusal(environment, "web", "planstore", "ui")
    check_the_refusal(environment, "postgres", "planstore", "--db", dead_url, "status")

    environment.install(f"{wheel}[{EXTRAS}]")
    check_the_readme(environment)
    check_the_library_with_extras(environment, dead_url)
    check_the_mcp_server(environment)
    check_the_pages(environment, browser)
    check_a_run(environment)
    check_the_readmes_ini_and_test(environment)
    offline = ["-x", f"url={dead_url}", "upgrade", "head", "--sql"]
    assert "CREATE TABLE planstore_" in environment.run("alembic", *offline, cwd=checkout).stdout


def test_the_example_application(checkout, environment, new_database):
    app = shutil.copytree(checkout / "examples/app", environment.folder / "app")
    environment.install(f"{build(checkout, 'wheel')}[postgres,testing,web]")
    environment.install(f"--requirement={app / 'requirements.txt'}")
    shutil.rmtree(checkout)

    def new_url(kind):
        return engine_url(new_database(kind, migrated=False)).render_as_string(hide_password=False)

    for database in ({}, {"PLANSTORE_URL": new_url("postgres")}):
        run = functools.partial(environment.run, cwd=app, **database)
        for history in (["--name", "planstore"], []):
            run("alembic", *history, "upgrade", "head")
        for history in (["--name", "planstore"], []):
            assert "No new upgrade operations" in run("alembic", *history, "check").stdout
        assert run("python", "-c", OPENS_A_TICKET).stdout == "ready_pending_approval\n"

    for database in ({}, {"TEST_DATABASE_URL": new_url("postgres")}):
        assert "7 passed" in environment.run("pytest", cwd=app, **database).stdout


def build(checkout, kind):
    folder = checkout.with_name(kind)
    python("-m", "hatchling", "build", "--target", kind, "--directory", folder, cwd=checkout)
    (built,) = folder.iterdir()
    return built


def advice(extra):
    return f"pip install 'planstore[{extra}]'"


def check_the_readme(environment):
    for earlier in environment.folder.glob("agents.db*"):
        earlier.unlink()
    where = "import planstore; print(planstore.__file__)"
    done = environment.run("python", "-c", f"{program(ROOT / 'README.md')}\n{where}")
    counts, module = done.stdout.splitlines()
    assert done.stderr == ""
    assert counts.startswith("JobCounts(completed=2, retried=0, failed=0")

    (package,) = environment.path.glob("lib/*/site-packages/planstore")
    assert module == str(package / "__init__.py")
    assert (package / "py.typed").exists()
    with Store.open(environment.folder / "agents.db", migrate=False) as store:
        answers = [task.evidence["answer"] for task in store.tasks.find(statuses=["done"])]
    assert [answer.split()[0] for answer in answers] == ["Read"] * 2


def check_the_readmes_ini_and_test(environment):
    (folder := environment.folder / "readme").mkdir()
    for name, language in {"alembic.ini": "ini", "test_readme.py": "py"}.items():
        (folder / name).write_text(*blocks(ROOT / "README.md", language))
    environment.run("alembic", "upgrade", "head", cwd=folder)
    Store.open(folder / "agents.db", migrate=False).close()
    assert "1 passed" in environment.run("pytest", cwd=folder).stdout


def check_a_run(environment):
    (folder := environment.folder / "work").mkdir()
    (folder / "plan.md").write_text("# Ship\n\n- Write the notes `accept: test -s notes.md`\n")
    command = ["run", "plan.md", "--", "/bin/sh", "-c", "cat > notes.md"]
    environment.run("planstore", "--db", "../run.db", *command, cwd=folder)
    assert "Write the notes" in (folder / "notes.md").read_text()


def check_the_refusal(environment, extra, *command):
    done = environment.run(*command, status=1)
    (line,) = (done.stdout + done.stderr).splitlines()
    assert line.endswith(advice(extra))


def errors_by_statement(environment, url):
    statements = [statement for each in NEEDING.values() for statement in each]
    return json.loads(environment.run("python", "-c", TRY_EACH, url, *statements).stdout)


def check_the_library_without_extras(environment, dead_url):
    errors = errors_by_statement(environment, dead_url)
    for extra, statements in NEEDING.items():
        for statement in statements:
            assert advice(extra) in str(errors[statement]), statement
    printed = environment.run("python", "-c", NEEDS_NO_EXTRA).stdout
    assert printed == "5 tokens cost None\n1 completed\n"


def check_the_library_with_extras(environment, dead_url):
    for statement, error in errors_by_statement(environment, dead_url).items():
        if statement in NEEDING["postgres"]:
            assert "refused" in str(error), statement
        else:
            assert error is None, statement


def check_alembic_without_extras(environment, checkout, dead_url):
    """The command is the environment's, and `alembic.ini` is the checkout's."""
    environment.run("alembic", "upgrade", "head", cwd=checkout)
    Store.open(migrate=False).close()

    done = environment.run("alembic", "-x", f"url={dead_url}", "current", cwd=checkout, status=255)
    assert advice("postgres") in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def check_the_mcp_server(environment):
    client = {"name": "test", "version": "1"}
    parameters = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": parameters}
    reply = environment.run("planstore", "mcp", stdin=json.dumps(request) + "\n").stdout
    assert json.loads(reply)["result"]["serverInfo"]["name"] == "planstore"


def check_the_pages(environment, browser):
    """The README's example has left its store in the folder."""
    program = [environment.path / "bin/planstore", "ui"]
    with (
        browsers.ui("--db", "agents.db", program=program, cwd=environment.folder) as ui,
        browsers.tab(browser) as page,
    ):
        page.goto(ui.next_link())
        page.get_by_role("link", name="Ship 1.0").click()
        page.locator("#graph").get_by_text("Test it", exact=True).click()
        page.get_by_label("A note for the agent").fill("Well done")
        page.get_by_role("button", name="Comment").click()
        page.get_by_text("Your note is stored.").wait_for()
        page.locator(".message").get_by_text("Well done").wait_for()
