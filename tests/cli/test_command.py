"""The `planstore` command, as real processes."""

import functools
import getpass
import json
import os
import signal
import subprocess
import sys

import pytest
from sqlalchemy import text

import planstore.cli.app  # noqa: F401  So that no fork has to import it.
from planstore import EventPayload, Store, TaskSpec, Usage
from planstore.db.sqlite.wal import has_wal_reset_bug
from planstore.testing import QuestionFactory

from support import ralph
from support.commands import ROOT, in_process, python, without
from support.filled import fill

PLAN = ROOT / "examples/plan.md"
SLUG = "ship-the-exporter"
HOSTILE = '[bold red]x[/] \x1b]0;title\x07\x9b2J \u202e"]; click t0 call evil() <img> :smile:'

pytestmark = pytest.mark.sqlite


@pytest.fixture
def run(run_module, url, tmp_path):
    def command(*arguments, **options):
        done = run_module("planstore", *arguments, cwd=tmp_path, PLANSTORE_URL=url, **options)
        if done.returncode:
            assert done.stderr.splitlines()[-1].startswith("planstore: ")
            assert "Traceback" not in done.stderr
            return done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    return command


@pytest.mark.postgres
def test_an_operators_day(run, store, worker, tmp_path):
    assert "6 tasks, 0 done, 3 ready" in run("plan", "import", PLAN)
    first, second, _ = store.claims.batch(worker.id, limit=3)
    store.claims.block(first, EventPayload(reason="Which dialect?", needs_context=["dialect"]))
    store.claims.fail(second, "red", max_retries=0)
    store.spend.record(first.project_id, "claude", cost_usd="1.50", claim=second)
    run("budget", "set", "--usd", "10")

    screen = run("status")
    for line in ("question  ship-the-exporter  0.0.0  Which dialect?", "$1.50 of $10.00", "0/6"):
        assert line in screen
    run("task", "requeue", SLUG, "0.0.0", "--note", "Excel's")
    run("task", "approve", SLUG, "0.1.1")
    assert "requeued 1 task" in run("worker", "reclaim", worker.id[-8:])
    approval = store.events.for_task(first.plan_id, "0.1.1")[0]
    assert (approval.kind, approval.actor) == ("task.approved", getpass.getuser())
    shown = run("task", "show", SLUG, "0.0.0")
    assert "Excel's" in shown
    assert "unreachable, as '0.0.1' has failed" in run("plan", "show", SLUG)


@pytest.mark.postgres
def test_open_questions_and_cancelled_tasks_that_others_wait_for_need_a_person(run, store, worker):
    run("plan", "import", PLAN, "--slug", "p")
    (plan,) = store.plans.list()
    asker, quitter = store.claims.batch(worker, limit=2)
    QuestionFactory(task=asker.task, text="Which dialect?")
    store.claims.ask(quitter, "Pretty?")
    for id in ("0.0.2", "0.1.2"):
        store.tasks.cancel(plan, id, reason="Not needed")

    assert [tuple(each.values()) for each in run("status", "--json")["needs_a_person"]] == [
        ("question", "p", "0.0.1", "Pretty?"),
        ("question", "p", "0.0.0", "Which dialect?"),
        ("cancelled", "p", "0.0.2", "Not needed"),
    ]


@pytest.mark.postgres
def test_work_that_no_worker_can_take_is_shown(run, store, worker):
    run("plan", "import", PLAN, "--slug", "p")
    (plan,) = store.plans.list()
    tasks = [TaskSpec(id, "Train", requires=["gpu"]) for id in ("a", "b")]
    store.plans.sync(plan, [TaskSpec("c", "Write"), TaskSpec("d", "Write"), *tasks], force=True)
    store.workers.set_limit("claude", 0)

    status = run("status", "--json")
    assert status["limits"] == {"claude": 0}
    assert [(each["task"], each["kind"]) for each in status["needs_a_worker"]] == [
        ("a", "no_capable_worker"),
        ("b", "no_capable_worker"),
        ("c", "provider_full"),
    ]
    assert status["needs_a_worker"][-1]["about"].endswith("with 1 more behind it")
    for screen in (run("status"), run("plan", "show", "p")):
        assert "needs a worker with gpu, and no live worker fits" in screen
        assert "waits for a free slot of claude (limit 0)" in screen
    assert "gpu" in run("task", "show", "p", "a")


def test_each_decision_is_stored(run, store, tmp_path):
    run("plan", "import", PLAN, "--slug", "p")
    (plan,) = store.plans.list()
    for command, status in [("pause", "paused"), ("resume", "active"), ("archive", "archived")]:
        run("plan", command, "p")
        assert store.plans.get(plan.id).status == status
    for command, id, status in [("skip", "0.0.0", "skipped"), ("cancel", "0.0.1", "cancelled")]:
        run("task", command, "p", id)
        assert store.tasks.get(plan.id, id).status == status

    assert "--update" in run("plan", "import", PLAN, "--slug", "p", status=1)
    edited = PLAN.read_text() + "4. Celebrate\n"
    assert "added  1  0.1.3" in run("plan", "import", "-", "--slug", "p", "--update", stdin=edited)
    assert "--slug" in run("plan", "import", "-", "--update", stdin=edited, status=1)
    assert "Updated p." in run(
        "plan", "import", PLAN, "--update", "--yes"
    )  # By its file and title.
    assert "--yes" in run("plan", "delete", "p", stdin="n\n", status=1)
    run("plan", "delete", "p", stdin="y\n")
    assert store.plans.list() == []


def test_every_reading_command_prints_json_and_no_token(run, store):
    claim = fill(store)

    def read(*arguments):
        answer = run(*arguments, "--json", "--project", "Café")
        assert claim.token not in json.dumps(answer)
        return answer

    assert read("status")["counts"]["running"] == 1
    assert read("plan", "list")[0]["progress"]["total"] == 2
    assert read("plan", "show", "ship")["tasks"][0]["explanation"]["reason"] == "waiting"
    assert read("plan", "graph", "ship")[1]["depends_on"] == ["part"]
    assert read("task", "show", "ship", "part")["runs"][0]["open_steps"][0]["step_id"] == "edit"
    assert read("events", "-n", "1")[0]["kind"] == "message.added"
    assert read("spend", "--by", "task")[0]["cost_usd"] == "0.00000075"
    assert read("budget", "list")[0]["usd"] == "10.00"
    assert read("worker", "list")[0]["host"] == "box"
    assert read("project", "list")[0]["path"] == "/app"
    assert read("db", "current")["revision"] == read("db", "current")["latest"]


def test_looking_after_the_database(run, store, tmp_path, clock):
    ralph.write(tmp_path / "ralph.db").close()
    assert "1  hook_verifications" in run("db", "import-ralph", "ralph.db")
    with store.engine.begin() as connection:
        connection.execute(
            text("UPDATE planstore_tasks SET unmet_dependencies = 7 WHERE id = 'next'")
        )
    assert "--repair" in run("db", "check", status=1)
    assert run("db", "check", "--repair", "--json")["problems"][0]["repaired"]
    assert "Took back 2 tasks" in run("worker", "reap")

    run("db", "copy", "copy.db")
    for path in (tmp_path / "copy.db", run("db", "backup", "backups").strip()):
        with Store.open(path, migrate=False) as copy:
            assert copy.status() == store.status()
    run("plan", "archive", "s", "--project", "app")
    assert run("db", "prune", "--older-than", "0s", "--yes", "--json")["plans"] == 1


def test_reading_creates_neither_a_store_nor_a_project(run, store, tmp_path):
    assert "there is no store" in run("status", "--db", "new/store.db", status=1)
    assert "in no project" in run("plan", "list", status=1)
    assert (os.listdir(tmp_path), store.projects.list()) == ([], [])


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["plan", "import", "missing.md"], 1), (["spend", "--by", "mood"], 2), (["plan"], 2)],
)
def test_an_error_is_one_line(run, arguments, status):
    assert len(run(*arguments, status=status).splitlines()) == 1


def test_text_from_agents_stays_text(run, store, worker, tmp_path):
    project = store.projects.ensure(tmp_path)
    plan = store.plans.create(project.id, "p", HOSTILE, tasks=[TaskSpec(HOSTILE, HOSTILE)])
    store.messages.append(plan.id, HOSTILE, HOSTILE, {"text": HOSTILE})
    store.claims.block(store.claims.next(worker.id, plan.id), HOSTILE)

    for command in (["status"], ["plan", "show", "p"], ["task", "show", "p", HOSTILE], ["events"]):
        screen = run(*command)
        assert "[bold red]x[/] \\x1b]0;title\\x07" in screen
        assert ":smile:" in screen
        assert not set(screen) & set("\x1b\x07\x9b\u202e")
    _, node, _ = run("plan", "graph", "p").splitlines()
    assert (node.count('"'), node.count("]"), node.count("<")) == (2, 1, 1)


def follower(url):
    command = [sys.executable, "-m", "planstore", "--db", url, "events", "--all", "--follow"]
    # A test run that a shell started in the background would pass on its deafness to Ctrl-C.
    listen = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, preexec_fn=listen, **pipes)


def test_ctrl_c_and_a_closed_pipe_end_quietly(store, url):
    store.events.emit("first")
    with follower(url) as interrupted, follower(url) as unread:
        for process in (interrupted, unread):
            assert process.stdout.readline()
            assert "first" in process.stdout.readline()
        unread.stdout.close()
        store.events.emit("second")
        assert "second" in interrupted.stdout.readline()
        interrupted.send_signal(signal.SIGINT)
        assert [(p.stderr.read(), p.wait()) for p in (interrupted, unread)] == [("", 130), ("", 0)]


def test_help_needs_no_sqlalchemy_and_the_command_needs_its_extra():
    main = "from planstore.cli import main; main()"
    assert "import" in python("-c", without("sqlalchemy") + main, "plan", "--help").stdout
    assert "planstore[cli]" in python("-c", without("click") + main, status=1).stderr


def test_the_versions_with_the_wal_reset_bug():
    affected = [(3, 40, 1), (3, 44, 5), (3, 45, 0), (3, 50, 6), (3, 51, 2)]
    fixed = [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 53, 0)]
    assert [version for version in affected + fixed if has_wal_reset_bug(version)] == affected


@pytest.mark.sqlite
@pytest.mark.parametrize(("version", "notes"), [((3, 40, 1), 1), ((3, 51, 3), 0)])
def test_check_names_that_bug_only_beside_an_applications_tables(
    store, url, tmp_path, monkeypatch, version, notes
):
    def count_notes():
        return in_process("db", "check", "--db", url, cwd=tmp_path).count("WAL")

    monkeypatch.setattr("sqlite3.sqlite_version_info", version)
    assert count_notes() == 0
    with store.engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE tickets (id INTEGER)")
    assert count_notes() == notes


def test_spend_shows_every_kind_of_token_and_marks_estimates(run, store, tmp_path):
    project = store.projects.ensure(tmp_path)
    store.spend.record(project, "claude", usage=Usage(100, 9, cost_usd=2))
    assert run("spend").splitlines()[0].split() == ["PROVIDER", "COST", "INPUT", "OUTPUT", "CACHED"]

    huge = Usage(9_876_543_210, 87_654_321, 9_000_000_000, 765_432, 7_654_321, 1234, estimated=True)
    store.spend.record(project, "codex", usage=huge)
    store.spend.record(project, "codex", usage=Usage())
    _, codex, claude, _, note = run("spend").splitlines()
    assert claude.split() == ["claude", "$2.00", "100", "9", "0", "0", "0", "0"]
    assert codex.split()[1::4] == ["~$1,234.00", "765,432"]
    assert note == "~ includes estimated costs: 1 of 3 charges."
    names = ("cache_write_tokens", "reasoning_tokens", "estimated")
    assert [run("spend", "--json")[1][name] for name in names] == [765_432, 7_654_321, 1]
