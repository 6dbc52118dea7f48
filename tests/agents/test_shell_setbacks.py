"""The shell's side of outages, releases, filed tasks and syncs."""

import io
from unittest.mock import patch

import pytest

from planstore import TaskSpec
from planstore.cli import run as run_in_place

pytestmark = pytest.mark.sqlite

PLAN = (
    "# Ship\n\n- [ ] T1 Build `accept: make`\n- [ ] T2 Drop the table [approval]\n- [ ] T3 Tell\n"
)


@pytest.fixture
def claim(run):
    return lambda: ("--claim", run("task", "claim", "--provider", "claude", "--json")["token"])


def test_an_outage_shows_with_its_reason(store, plan_of, run, claim):
    plan = plan_of("a")
    said = run("task", "fail", "Sign in again", "--unavailable", "--retry-in", "1h", *claim())
    assert said == "a is back in the queue, and the provider is paused.\n"
    for screen in (run("status"), run("plan", "show", "p")):
        assert "Sign in again" in screen
        assert "$ planstore worker resume claude" in screen
    assert store.tasks.get(plan, "a").retry_count == 0


def test_the_tenth_release_says_that_the_task_is_blocked(store, plan_of, run, claim):
    plan_of("a")
    with patch("planstore.db.retrying.backoff", return_value=0):
        *_, ninth, tenth = (run("task", "release", *claim()) for _ in range(10))
    assert ninth == "a is back in the queue.\n"
    assert tenth == "a is blocked for a person: given back 10 times in a row with no progress\n"


def test_a_blocking_task_ends_the_claim_and_a_cancel_names_it(store, plan_of, run, claim):
    plan_of("a")
    said = run("task", "add", "Fix the build", "--id", "fix", "--blocking", *claim())
    assert said == "Added fix. Your claim on a has ended, and that task waits for this one.\n"
    assert store.workers.list(live=True) == []
    assert "Its children go on: fix." in run("task", "cancel", "p", "a")
    assert "Cancelled its children: fix." in run("task", "cancel", "p", "a", "--cascade")


def test_requeueing_all_that_has_failed(store, plan_of, run, claim):
    plan = plan_of("a", "b", TaskSpec("c", "C", done=True))
    for _ in range(2):
        run("task", "fail", "Red", "--max-retries", "0", *claim())
    assert "planstore task requeue p --failed" in run("status")
    for wrong in ([], ["a", "--failed"]):
        assert "only one of them" in run("task", "requeue", "p", *wrong, status=2)
    assert run("task", "requeue", "p", "--failed") == "Requeued 2 failed tasks.\n"
    assert store.plans.progress(plan).ready == 2


@pytest.mark.parametrize(
    ("old", "new", "words", "flag"),
    [
        ("- [ ] T3 Tell\n", "", "would cancel T3.", "--yes"),
        ("[ ] T1", "[x] T1", "skip the check of the ticked T1.", "--yes"),
        ("accept: make", "accept: true", "change the check of T1.", "--yes"),
        (" [approval]", "", "remove the gate 'T2'", "--force"),
        ("[ ] T2", "[x] T2", "tick the gate 'T2'", "--force"),
    ],
)
def test_a_risky_update_needs_a_flag(run, tmp_path, old, new, words, flag):
    (file := tmp_path / "plan.md").write_text(PLAN)
    run("plan", "import", file)
    before = run("plan", "show", "ship", "--json")
    file.write_text(PLAN.replace(old, new))
    said = run("plan", "import", file, "--update", status=1, stdin="y\n")
    assert (words in said, f"give {flag}" in said) == (True, True)
    if flag == "--force":
        run("plan", "import", file, "--update", "--yes", status=1)
    assert run("plan", "show", "ship", "--json") == before
    assert "Updated ship." in run("plan", "import", file, "--update", flag)


@pytest.mark.parametrize(("answer", "status"), [("y", "cancelled"), ("", "pending")])
def test_on_a_terminal_it_asks(store, url, run, tmp_path, monkeypatch, capsys, answer, status):
    (file := tmp_path / "plan.md").write_text(PLAN)
    run("plan", "import", file)
    file.write_text(PLAN.replace("- [ ] T3 Tell\n", ""))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", typed := io.StringIO(f"{answer}\n"))
    typed.isatty = lambda: True
    run_in_place(["--db", url, "plan", "import", "plan.md", "--update"])
    assert "This would cancel T3. Go ahead? [y/N]" in capsys.readouterr().err
    assert store.tasks.find(text="Tell")[0].status == status


@pytest.mark.parametrize("verb", [("block", "ship", "T3", "No"), ("cancel", "ship", "T3")])
def test_a_tick_does_not_quietly_overrule_a_person(run, tmp_path, verb):
    (file := tmp_path / "plan.md").write_text("# Ship\n- [ ] T3 Back up\n- [ ] T4 Drop it\n")
    run("plan", "import", file)
    run("task", *verb)
    file.write_text(file.read_text().replace("[ ] T3", "[x] T3"))
    assert "failed or cancelled T3" in run("plan", "import", file, "--update", status=1)
    assert "T3" in run("plan", "import", file, "--update", "--yes")
