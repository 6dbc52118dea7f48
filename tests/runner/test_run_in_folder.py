"""`planstore run`, one task at a time, and all that is the same with worktrees."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from datetime import timedelta

import pytest

from planstore import TaskSpec
from planstore.runner import notifier

from support.agents import outcomes
from support.commands import in_process
from support.processes import eventually, in_thread, is_running, pid_in
from support.runs import WRITES, task

PLAN = "# Ship\n\n- [ ] T1 Write one `accept: test -f T1.txt`\n- [ ] T2 Write two\n"
HANGS_ONCE = f'[ $N = 1 ] && {{ echo $$ > "$SEEN/pid"; sleep 600; }}; {WRITES}'


def in_terminal(app, *arguments, typed):
    """What a person sees, and the exit status."""
    ours, theirs = pty.openpty()
    command, seen = [sys.executable, "-m", "planstore", "run", *arguments], b""
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=app.folder, env=env, **streams) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        try:
            while data := os.read(ours, 4096):
                seen += data
        except OSError:
            os.close(ours)
    return seen.decode(), process.returncode


def test_a_file_is_imported_and_worked_through_with_git_left_alone(app):
    shutil.rmtree(app.folder / ".git")
    (app.folder / "plan.md").write_text(PLAN)
    program = app.agent().partition("=")[2]
    output = app.run("--check", "echo all >> checks", "--", program, "--quiet", plan="plan.md")
    assert [(app.folder / f"T{n}.txt").read_text() for n in (1, 2)] == ["T1\n", "T2\n"]
    assert (app.folder / "checks").read_text() == "all\n" * 3
    assert not (app.folder / ".git").exists()
    for words in (
        "pretend --quiet",
        "$ test -f T1.txt",
        "done      T2",
        "ship: 2 of 2 tasks done.",
    ):
        assert words in output
    assert "> test -f T1.txt\n\n> echo all >> checks" in app.prompts("T1")[0]
    for name in ("plan.md", "ship"):
        assert "2 of 2 tasks done" in app.run(app.agent(), plan=name)
    assert len(app.prompts("T1")) == 1


def test_a_retry_comes_first_and_is_shown_why(app, store):
    plan = app.plan(task("a", acceptance={"command": "cat missing"}), "b")
    app.run(app.agent(f'echo $ID >> order; told "missing: No such" && touch missing; {WRITES}'))
    assert (app.folder / "order").read_text().split() == ["a", "a", "b"]
    assert [each.checked for each in store.tasks.attempts(plan, "a")] == [False, True]
    assert store.tasks.get(plan, "a").evidence == {"agent": "pretend", "report": "I wrote a"}


@pytest.mark.parametrize(
    ("script", "options", "why"),
    [
        ("true", [], "there is no a.txt"),
        (f"{WRITES}; exit 3", [], "pretend exited with status 3"),
        (WRITES, ["--check", "! test -e a.txt"], "the check failed"),
        ("sleep 600", ["--idle-limit", "0.1s"], "printed nothing for 0.1 s"),
        ("yes | while read y; do echo; sleep 0.02; done", ["--time-limit=0.2s"], "limit of 0.2 s"),
    ],
)
def test_it_stops_at_the_first_task_that_fails_for_good(app, store, script, options, why):
    plan = app.plan("a", "b")
    output = app.run(app.agent(script), *options, status=1)
    assert outcomes(store, plan, "a") == ["retried", "retried", "failed"]
    assert outcomes(store, plan, "b") == []
    for words in (why, "would mislead the next task", "$ planstore task requeue p a"):
        assert words in output
    assert "`planstore task requeue p a`" in app.run(app.agent(), status=1)
    assert app.prompts("b") == []
    store.tasks.skip(plan, "a")
    app.run(app.agent())


def test_with_no_checks_none_runs(app):
    app.plan(task("a", acceptance={"command": "touch ran; false"}))
    assert "No check is run" in app.run(app.agent(), "--no-checks")
    assert not (app.folder / "ran").exists()


def test_it_says_what_will_not_hold(app):
    app.plan(TaskSpec("a", "Write a"))
    output = app.run(app.agent(), "--budget", "5")
    assert "No task has a check" in output
    assert "pretend does not report what it spends" in output


def test_a_check_that_fails_before_any_work_is_pointed_out(app):
    app.plan("a")
    output = app.run(app.agent(), "--check", "cat a.txt")
    assert "--check does not pass, even before any work" in output
    assert "a.txt: No such file" in output


@pytest.mark.slow
def test_a_terminal_is_asked_and_shows_progress(app):
    (app.folder / "plan.md").write_text(PLAN)
    agent = app.agent(f"sleep 0.5; {WRITES}")
    seen, status = in_terminal(app, "plan.md", agent, "--check", "cat T1.txt", typed="n\n")
    assert (status, app.prompts("T1")) == (1, [])
    assert "Go on? [y/N]" in seen
    (app.folder / "plan.md").write_text(f"{PLAN}- [ ] T3 Write three\n")
    seen, status = in_terminal(app, "plan.md", agent, typed="y\n")
    assert (status, (app.folder / "T3.txt").exists()) == (0, True)
    for words in ("Update the plan? [y/N]", "0 of 3 tasks done", "0:00:00  working    T1  pretend"):
        assert words in seen


@pytest.mark.parametrize(
    ("options", "spec", "status", "words"),
    [
        ([], task("a"), 2, "give --agent claude"),
        (["--agent", "no-such-agent --x"], task("a"), 1, "'no-such-agent' is not installed"),
        (["--agent", "'true"], task("a"), 1, "takes a command line"),
        (["--agent", ""], task("a"), 1, "is not installed"),
        (["--agent", "shared.txt"], task("a"), 1, "must be executable"),
        (["{}", "--check", "make", "test"], task("a"), 2, "extra argument (test)"),
        (["{}", "--check", "mkae test"], task("a"), 1, "mkae: not found"),
        (["{}", "{}"], task("a"), 2, "give each agent once"),
        (["{}", "--setup", "true"], task("a"), 2, "needs --worktrees"),
        (["{}", "--check", "true", "--no-checks"], task("a"), 2, "not both"),
        (["{}", "--time-limit", "0s"], task("a"), 2, "cannot be 0"),
        (["{}", "--budget", "lots"], task("a"), 1, "usd"),
        (["{}"], task("a", providers=["codex"]), 1, "a is only for codex"),
        (["{}"], task("a", requires=["gpu"]), 1, "a needs --capability gpu"),
        (["{}"], task("a", different_from=["first"]), 1, "a needs another agent than does first"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(app, options, spec, status, words):
    app.plan("first", spec)
    assert words in app.run(*(each.format(app.agent()) for each in options), status=status)
    assert list(app.seen.iterdir()) == []


def test_so_is_a_plan_that_cannot_be_read_or_found(app):
    (app.folder / "plan.md").write_text("Only words.\n")
    assert "plan.md:" in app.run(app.agent(), plan="plan.md", status=1)
    assert "neither a file nor a plan" in app.run(app.agent(), plan="plna.md", status=1)


def test_two_agents_share_the_one_job_and_each_takes_what_is_for_it(app, store):
    first, second = task("a", providers=["one"]), task("b", different_from=["a"], requires=["gpu"])
    plan = app.plan(first, second, "c", "d")
    script = f"mkdir busy || exit 9; sleep 0.2; rmdir busy; {WRITES}"
    app.run(app.agent(script, "one"), app.agent(script, "two"), "--capability", "gpu")
    attempts = [store.tasks.attempts(plan, id) for id in "abcd"]
    assert [len(each) for each in attempts] == [1] * 4
    assert [each[0].provider for each in attempts[:2]] == ["one", "two"]


def test_status_75_pauses_the_provider_uses_no_retry_and_keeps_the_tasks_place(app, store):
    plan = app.plan("a", "b")
    script = f"echo $ID >> order; [ $ID$N = a1 ] && echo Over my quota && exit 75; {WRITES}"
    run = in_thread(app.run, app.agent(script))
    (item,) = eventually(store.attention)
    assert item.about == "Over my quota"
    store.workers.resume("pretend")
    run.result()
    assert outcomes(store, plan, "a") == ["provider_unavailable", "completed"]
    assert (app.folder / "order").read_text().split() == ["a", "a", "b"]


def test_an_agent_that_cannot_start_ends_the_run_and_pauses_nobody(app, store):
    plan, agent = app.plan("a"), app.agent()
    (app.top / "pretend").write_text("#!/no/such/shell\n")
    assert "The run has stopped: pretend could not begin" in app.run(agent, status=1)
    assert (outcomes(store, plan, "a"), store.workers.pauses()) == (["released"], {})


def test_it_ends_if_no_agent_is_left_for_a_task(app):
    app.plan("a", "b", task("c", different_from=["a", "b"]))
    script = f'touch "$SEEN/$(basename $0)"; until_there one; until_there two; {WRITES}'
    agents = [app.agent(script, "one"), app.agent(script, "two")]
    assert "no live worker fits" in app.run(*agents, "-j2", status=1).partition("has stopped")[2]


def test_a_plan_that_is_over_is_refused(app, store):
    store.plans.set_status(app.plan("a"), "archived")
    assert "p is archived" in app.run(app.agent(), status=1)


def test_a_budget_keeps_the_plans_cap_on_tokens(app, store):
    plan = app.plan("a")
    store.budgets.set(plan.project_id, plan_id=plan, tokens=1000)
    app.run(app.agent(), "--budget", "$5")
    assert [(each.usd, each.tokens) for each in store.budgets.list(plan.project_id)] == [(5, 1000)]


def test_it_ends_if_only_a_total_cap_holds_the_work(app, store):
    plan = app.plan("a")
    store.spend.record(plan.project_id, "earlier", cost_usd=1)
    store.budgets.set(plan.project_id, usd=1)
    output = app.run(app.agent(), status=1)
    assert "The run has stopped: the budget is used up" in output
    assert app.prompts("a") == []


def test_it_waits_for_an_approval_and_notifies_once_of_that_and_of_the_end(app, store):
    plan, told = app.plan("a", task("b", requires_approval=True)), app.top / "told"
    process = app.start(app.agent(), "--notify", f"cat >> {told}; exit 1")
    eventually(lambda: told.exists() and outcomes(store, plan, "a") == ["completed"])
    store.tasks.approve(plan, "b")
    app.finish(process)
    first, last = map(json.loads, told.read_text().splitlines())
    assert (first["kind"], first["command"]) == ("approval", "planstore task approve p b")
    assert last == {"kind": "end", "plan": "p", "succeeded": True, "message": "2 of 2 tasks done."}
    assert "the command of --notify exited with status 1" in app.output()


def test_a_notifier_that_hangs_is_ended(app, monkeypatch):
    monkeypatch.setattr(notifier, "_TIME_LIMIT", 0.2)
    app.plan("a")
    assert "--notify was ended" in app.run(app.agent(), "--notify", "sleep 600; true")


@pytest.mark.parametrize("options", [[], ["--worktrees"]])
def test_a_note_reaches_the_agent_before_its_task_is_done(app, store, options):
    plan = app.plan(task("a", acceptance={"command": f"touch {app.seen}/checking; sleep 0.3"}))
    run = in_thread(app.run, app.agent(), *options)
    eventually((app.seen / "checking").exists)
    store.messages.append(plan, "a", "operator", "Use tabs")
    run.result()
    assert ["Use tabs" in each for each in app.prompts("a")] == [False, True]
    assert outcomes(store, plan, "a") == ["completed"]


def test_the_agent_gets_no_way_into_the_store(app, monkeypatch, tmp_path):
    monkeypatch.setenv("PLANSTORE_URL", str(tmp_path / "other.db"))
    monkeypatch.setenv("PLANSTORE_CLAIM", "of-an-outer-job")
    app.plan("a")
    app.run(app.agent("env > a.txt"))
    names = {line.partition("=")[0] for line in (app.folder / "a.txt").read_text().splitlines()}
    assert names & {"HOME", "PLANSTORE_URL", "PLANSTORE_CLAIM"} == {"HOME"}


@pytest.mark.parametrize(
    ("number", "status", "outcome"),
    [
        (signal.SIGKILL, -9, "reaped"),
        (signal.SIGTERM, 130, "released"),
        (signal.SIGHUP, 130, "released"),
    ],
)
def test_a_second_run_is_refused_and_after_a_kill_goes_on(app, store, number, status, outcome):
    plan, agent = app.plan("a"), app.agent(HANGS_ONCE)
    app.plan("b", slug="other")
    process = app.start(agent)
    pid = pid_in(app.seen / "pid")
    assert "is at work in this folder" in app.run(agent, plan="other", status=1)
    assert "is at work on p" in app.run(agent, "--worktrees", status=1)
    os.kill(process.pid, number)
    app.finish(process, status)
    assert is_running(pid) == (number == signal.SIGKILL)
    app.run(agent)
    assert outcomes(store, plan, "a") == [outcome, "completed"]


def test_a_kill_during_the_check_does_not_have_the_work_paid_for_again(app):
    check = f"[ -e {app.seen}/pid ] || {{ echo $$ > {app.seen}/pid; sleep 600; }}"
    app.plan(task("a", acceptance={"command": check}))
    process = app.start(app.agent())
    pid_in(app.seen / "pid")
    process.kill()
    process.join()
    app.run(app.agent())
    assert len(app.prompts("a")) == 1


def test_nor_does_a_kill_during_the_trial_of_a_check_leave_it_running(app):
    app.plan("a")
    process = app.start(app.agent(), "--check", f"echo $$ > {app.seen}/pid; exec sleep 600")
    pid = pid_in(app.seen / "pid")
    process.kill()
    process.join()
    app.run(app.agent())
    assert not is_running(pid)


def test_a_tasks_own_time_limit_counts_as_its_failure(app, store):
    plan = app.plan(task("a", time_limit=timedelta(seconds=0.2)), "b")
    app.run(app.agent("sleep 600"), status=1)
    assert outcomes(store, plan, "a") == ["timed_out"] * 3
    assert app.prompts("b") == []


def test_an_output_that_is_closed_is_no_success(app):
    app.plan("a")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "planstore", "run", "p", app.agent("false")]
    assert subprocess.run(command, cwd=app.folder, stdout=writer).returncode == 1
    os.close(writer)


@pytest.mark.parametrize(
    ("edited", "words"),
    [
        (PLAN.replace("[ ]", "[x]"), "completed  2  T1, T2"),
        (PLAN.replace("test -f T1.txt", "touch ran"), "$ touch ran"),
        (PLAN.replace("# Ship", "# Shipped").replace("[ ] T1", "[x] T1"), "completed  1  T1"),
        ("The agent has written over it.\n", "stays as it is stored"),
        (None, "has 2 tasks to do"),
    ],
)
def test_with_no_terminal_a_changed_file_changes_nothing(app, store, edited, words):
    (file := app.folder / "plan.md").write_text(PLAN)
    in_process("plan", "import", file, cwd=app.folder)
    file.write_text(edited) if edited else file.unlink()
    assert words in app.run(app.agent(), plan="plan.md")
    assert {each.name for each in app.folder.glob("[Tr]*")} == {"T1.txt", "T2.txt"}
    assert len(store.plans.list()) == 1


def test_yes_takes_the_changes_and_another_plan_in_the_same_file_is_new(app, store):
    (file := app.folder / "plan.md").write_text(PLAN)
    app.run(app.agent(), plan="plan.md")
    file.write_text(f"{PLAN}- [ ] T3 Write three\n")
    output = app.run(app.agent(), plan="plan.md")
    assert "T3: Write three" in output
    assert "2 of 2 tasks done. plan.md has changes that this run has not taken." in output
    assert "3 of 3 tasks done" in app.run(app.agent(), "--yes", plan="plan.md")
    file.write_text("# Tidy\n\n- [ ] T4 Write four\n")
    assert "tidy: 1 of 1 task done" in app.run(app.agent(), plan="plan.md")
    assert {each.name for each in app.folder.glob("T*")} == {f"T{n}.txt" for n in (1, 2, 3, 4)}
