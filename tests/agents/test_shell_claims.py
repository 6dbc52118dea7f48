"""`planstore task claim`, and the commands that take its token."""

import json
from concurrent.futures import FIRST_COMPLETED, wait
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import chain
from unittest.mock import patch

import pytest
from sqlalchemy import update

from planstore import Claim, ClaimLost, NothingToClaim, Store, TaskSpec, models
from planstore.cli.app import app
from planstore.db import retrying

from support.agents import CONTROLS, HOSTILE, fall_silent, outcomes
from support.commands import in_process
from support.processes import eventually, in_thread, race
from support.races import stuck, uncommitted
from support.watching import all_events, statements, until_waiting

CLAIM = ("task", "claim", "--provider", "sh")
NOTHING_TO_CLAIM, CLAIM_LOST = 3, 4
UNDER_A_CLAIM = [
    ("task", "heartbeat"),
    ("task", "comment", "Seen"),
    ("task", "add", "More"),
    ("task", "add", "More", "--plan", "p"),
    ("task", "ask", "Why?"),
    ("task", "done"),
    ("task", "fail", "No"),
    ("task", "release"),
    ("task", "send-back", "a", "--note", "Again"),
]


def claim_until_finished(store, plan):
    """`task claim --wait finished`, on any thread."""
    try:
        return store.claims.lease("sh", project_id=plan.project_id, wait="finished")
    except NothingToClaim as nothing:
        return nothing


@pytest.fixture
def claim(run):
    """Claims a task, and gives the option that names its token."""
    return lambda *arguments: f"--claim={run(*CLAIM, *arguments, '--json')['token']}"


def test_a_claim_gives_a_token_the_task_and_its_context(run, store, plan_of, monkeypatch, claim):
    plan = plan_of("a", TaskSpec("b", "Review", depends_on=["a"], time_limit=600))
    run("task", "done", claim(), "--evidence", "-", stdin='{"branch": "fix-7"}\n')

    found = run(*CLAIM, "--json")
    assert (found["plan"], found["task"]["id"], found["attempt"]) == ("p", "b", 1)
    assert found["context"] == store.claims.context(found["token"]).as_markdown()
    assert "fix-7" in found["context"]
    assert found["deadline"] == store.claims.check(found["token"]).deadline.isoformat()

    monkeypatch.setenv("PLANSTORE_CLAIM", found["token"])
    assert "already holds p b" in run(*CLAIM, status=1)
    assert run("task", "heartbeat") == "You hold p b.\n"
    assert run("task", "done", "--json")["outcome"] == "completed"
    assert "the first report stands" in run("task", "done", "--evidence", "2")
    run(*CLAIM, status=NOTHING_TO_CLAIM)
    assert store.plans.progress(plan).done == 2
    assert [worker.status for worker in store.workers.list()] == ["terminated"] * 2
    assert store.sessions.list(live=True) == []


@pytest.mark.sqlite
def test_the_first_line_has_the_token_which_works_from_any_folder(run, store, plan_of, tmp_path):
    plan_of(TaskSpec("a", "x" * 5000))
    first, *rest = run(*CLAIM, "--max-chars", 1000).splitlines()
    assert rest[-1].startswith("[Cut to fit")
    store.projects.create("Other")
    token = first.removeprefix("Token: ")
    assert run("task", "done", "--claim", token, "--project", "Other") == "Completed a.\n"


def test_claims_follow_routing_and_stay_in_their_project(run, store, plan_of):
    other = store.projects.create("Other")
    store.plans.create(
        other, "p", "P", tasks=[TaskSpec("theirs", "x", priority=9)], status="active"
    )
    plan_of(TaskSpec("gpu", "Train", requires=["gpu"], priority=1), "a", "b")
    assert run(*CLAIM, "p", "b", "--json")["task"]["id"] == "b"
    assert run(*CLAIM, "--json")["task"]["id"] == "a"
    assert "gpu needs a worker with gpu" in run(*CLAIM, "p", "gpu", status=NOTHING_TO_CLAIM)
    assert run(*CLAIM, "--capability", "gpu", "--json")["task"]["id"] == "gpu"
    assert "has no task 'theirs'" in run(*CLAIM, "p", "theirs", status=1)


def test_with_nothing_to_claim_it_says_why_and_leaves_nothing_behind(run, store, plan_of, claim):
    def why(*arguments):
        before = all_events(store), store.sessions.list()
        found = run(*CLAIM, *arguments, "--json", status=NOTHING_TO_CLAIM)
        assert (all_events(store), store.sessions.list()) == before
        assert found["token"] is None
        return found["why"], found["finished"]

    assert why() == ("the project has no active plan", True)
    plan = plan_of(TaskSpec("a", "Ship", requires_approval=True), status="active")
    assert why() == ("p a awaits approval", False)
    store.tasks.approve(plan, "a")
    store.plans.set_status(plan, "paused")
    assert why() == ("p a waits, as its plan is paused", False)
    store.plans.set_status(plan, "active")
    run("worker", "limit", "sh", 0)
    assert why() == ("p a waits for a free slot of sh (limit 0)", False)
    run("worker", "limit", "sh", "none")

    run("task", "ask", "Which port?", claim())
    assert why() == ("p a asks 'Which port?'", False)
    run("task", "answer", "p", "a", "8080")
    run("task", "fail", "Red", "--max-retries", 0, claim())
    assert why() == ("what is left needs a person: p a (failed)", True)
    store.tasks.skip(plan, "a")
    assert why() == ("no task is left to do", True)
    assert why("p", "a") == ("a is skipped", True)
    store.plans.set_status(plan, "archived")
    assert why("p") == ("p is archived", True)


def test_under_a_lost_claim_all_is_refused_but_spend(run, store, plan_of, claim):
    plan = plan_of(TaskSpec("a", "x", done=True), TaskSpec("b", "Review", depends_on=["a"]))
    token = claim()
    fall_silent(store, store.workers.running()[0].id)
    claim()  # It reaps first.
    assert outcomes(store, plan, "b") == ["reaped", None]

    before = all_events(store)
    for command in UNDER_A_CLAIM:
        assert "has ended (reaped)" in run(*command, token, status=CLAIM_LOST)
        assert "no claim has this token" in run(*command, "--claim=null", status=CLAIM_LOST)
    assert all_events(store) == before
    run("spend", "record", "--usd", "0.25", token)
    assert [each.cost_usd for each in store.tasks.attempts(plan, "b")] == [Decimal("0.25"), None]


@pytest.mark.postgres
@pytest.mark.parametrize(
    "write",
    [
        lambda store, held: store.claims.comment(held, "Late"),
        lambda store, held: store.tasks.add(held.plan_id, TaskSpec("", "Late"), claim=held),
    ],
)
def test_a_write_that_meets_a_cancel_is_refused(run, store, plan_of, write):
    plan = plan_of("a")
    held = store.claims.get(run(*CLAIM, "--json")["token"])
    with uncommitted(store) as slow:
        slow.tasks.cancel(plan, "a")
        late = stuck(store.engine, write, store, held)
    assert isinstance(late.exception(), ClaimLost)
    assert (store.messages.list(plan, "a"), store.plans.progress(plan).total) == ([], 1)


@pytest.mark.sqlite
@pytest.mark.parametrize("command", [*UNDER_A_CLAIM[:3], ("spend", "record", "--usd", "1")])
def test_any_use_of_the_token_renews_the_lease(run, store, plan_of, claim, command):
    plan_of("a")
    token = claim("--lease", "2h")
    (worker,) = store.workers.running()
    assert worker.stale_after == timedelta(hours=2)
    fall_silent(store, worker.id)
    run(*command, token)
    assert store.workers.reap() == 0


def test_the_worker_ends_with_its_claim_whoever_ends_that(run, store, plan_of):
    plan = plan_of("a", "b", TaskSpec("c", "Slow", time_limit=0.001), "d")
    supervisor = store.workers.create(store.sessions.create("supervisor").id, "sh")
    run("task", "done", "--claim", store.claims.take(supervisor, plan, "d").token)

    run(*CLAIM, "p", "a")
    run("task", "cancel", "p", "a")
    assert [worker.id for worker in store.workers.list(live=True)] == [supervisor.id]
    store.claims.complete(run(*CLAIM, "p", "b", "--json")["token"])
    fall_silent(store, store.workers.list()[-1].id)
    run(*CLAIM, "p", "c")
    eventually(store.workers.reap)
    assert [worker.status for worker in store.workers.list()] == ["idle", *["terminated"] * 3]


def test_a_waiting_claim_reaps_while_it_waits(run, store, plan_of):
    plan = plan_of("a")
    run(*CLAIM)
    waiting = in_thread(claim_until_finished, store, plan)
    until_waiting(store)
    (holder,) = store.workers.list()
    fall_silent(store, holder.id)
    assert waiting.result().attempt == 2


def test_a_claim_can_wait_until_the_plans_are_finished(run, store, plan_of):
    plan = plan_of("a", TaskSpec("b", "Ship", depends_on=["a"], requires_approval=True))
    first = run(*CLAIM, "--wait", "finished", "--json")["token"]
    both = [in_thread(claim_until_finished, store, plan) for _ in range(2)]
    until_waiting(store)
    store.claims.complete(first)
    store.tasks.approve(plan, "b")
    (winner,), (loser,) = wait(both, return_when=FIRST_COMPLETED)
    store.claims.complete(winner.result())
    assert (loser.result().why, loser.result().finished) == ("no task is left to do", True)
    run(*CLAIM, "--wait", "finished", status=NOTHING_TO_CLAIM)


def test_shells_that_race_keep_a_limit_and_get_each_task_once(url, store, plan_of):
    ids = [f"t{n}" for n in range(24)]
    plan = plan_of(*ids)
    store.workers.set_limit("sh", 2)

    def drain(_, go):
        done = []
        with Store.open(url) as own:
            go()
            while isinstance(held := claim_until_finished(own, plan), Claim):
                assert own.status().running <= 2
                own.claims.complete(held)
                done.append(held.task_id)
        return done

    assert sorted(chain.from_iterable(race(4, drain))) == sorted(ids)
    assert [worker.status for worker in store.workers.list()] == ["terminated"] * len(ids)


@pytest.mark.sqlite
def test_after_a_sleep_a_waiting_claim_gives_the_others_time_to_beat(url, plan_of, clock):
    plan = plan_of("a")
    with Store.open(url, clock=clock) as store:
        worker = store.workers.create(store.sessions.create("supervisor").id, "claude")
        claim = store.claims.next(worker)
        waiting = in_thread(claim_until_finished, store, plan)
        until_waiting(store)
        clock.advance(3600)
        with statements(store) as seen:
            eventually(lambda: sum("planstore_sessions.role" in sql for sql in seen[:]) >= 2)
        store.claims.complete(claim)
        assert waiting.result().finished


def test_a_wait_goes_on_through_an_outage(own_server):
    with Store.open(own_server.url) as store:
        tasks = [TaskSpec("a", "Ship", requires_approval=True)]
        plan = store.plans.create(
            store.projects.create("App"), "p", "P", tasks=tasks, status="active"
        )
        waiting = in_thread(claim_until_finished, store, plan)
        until_waiting(store)
        own_server.stop()
        with patch("planstore.db.retrying.outage_pause", return_value=0.05) as pause:
            eventually(lambda: pause.called or waiting.done())
        own_server.start()
        retrying.wait_out_outage(lambda: store.tasks.approve(plan, "a"))
        assert waiting.result().task_id == "a"


@pytest.mark.sqlite
@pytest.mark.parametrize("error", [OSError("No space left on device"), BrokenPipeError()])
def test_a_token_that_cannot_be_printed_is_given_back(run, store, plan_of, error):
    plan = plan_of("a")
    with patch("planstore.cli.output.as_text", side_effect=error):
        run(*CLAIM, status=1)
    assert outcomes(store, plan, "a") == ["released"]


@pytest.mark.sqlite
def test_a_heartbeat_past_the_time_limit_finds_the_claim_lost(run, plan_of, claim):
    plan_of(TaskSpec("a", "Slow", time_limit=0.001))
    assert "(timed_out)" in run("task", "heartbeat", claim(), status=CLAIM_LOST)


@pytest.mark.sqlite
def test_a_text_may_begin_with_a_bullet(run, store, plan_of, claim):
    plan = plan_of("a")
    token = claim()
    run("task", "comment", "- one\n- hat", token)
    run("task", "comment", "--json", "-- two", token)
    run("task", "release", "--reason", "- three", token)
    assert [each.content for each in store.messages.list(plan, "a")] == ["- one\n- hat", "-- two"]
    assert store.tasks.get(plan, "a").reason == "- three"


@pytest.mark.sqlite
def test_failing_releasing_and_sending_back(run, store, plan_of, claim):
    plan = plan_of("a", TaskSpec("review", "Review", depends_on=["a"]))
    run("task", "release", "--reason", "-", claim(), stdin="Out of time\n")
    assert "will be retried" in run("task", "fail", "-", claim(), stdin="Red\nvery red")
    run("task", "done", claim())
    assert "waits until" in run("task", "send-back", "a", "--note", "No tests", claim())
    context = run(*CLAIM, "--json")
    assert all(text in context["context"] for text in ("Out of time", "very red", "No tests"))

    run("task", "fail", "Limit", "--retry-in", "1h", "--claim", context["token"])
    assert store.tasks.get(plan, "a").not_before > datetime.now(UTC) + timedelta(minutes=50)


def test_an_answer_that_comes_in_time_keeps_the_claim(run, store, plan_of, claim):
    plan = plan_of("a")
    token = claim()

    def answer():
        eventually(lambda: store.plans.explain(plan)["a"].question)
        store.tasks.answer(plan, "a", "Tabs\tand\nlines")

    answering = in_thread(answer)
    assert run("task", "ask", "Which?", "--wait", "1m", token) == "Tabs\tand\nlines\n"
    answering.result()
    found = run("task", "ask", "And then?", token, "--json")
    assert (found["answer"], found["outcome"]) == (None, "blocked")
    assert store.workers.list(live=True) == []


def test_a_task_is_filed_once_however_often_its_finder_is_retried(run, store, plan_of, claim):
    plan = plan_of("a")
    filed = []
    for _ in range(2):
        token = claim()
        filed.append(run("task", "add", "-", "--depends-on", "a", token, "--json", stdin="Docs"))
        run("task", "release", token)
    assert [task["is_new"] for task in filed] == [True, False]
    assert filed[0]["parent_task_id"] == "a"
    assert not store.plans.sync(plan, [TaskSpec("a", "Do a")])
    assert store.tasks.dependencies(plan) == {"a": [], filed[1]["id"]: ["a"]}

    assert run("task", "add", "Docs", "--plan", "p", "--id", "docs") == "Added docs.\n"
    assert "already has" in run("task", "add", "Other", "--plan", "p", "--id", "docs", status=1)


@pytest.mark.sqlite
def test_spend_takes_counts_or_a_vendors_report(run, store, plan_of, claim):
    plan = plan_of("a")
    token = claim()
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}
    result = json.dumps({"usage": usage, "total_cost_usd": 0.5})
    for _ in range(2):
        run("spend", "record", "--anthropic", "-", "--key", "turn-1", token, stdin=result)
    run("spend", "record", "--provider", "codex", "--input-tokens", 7, "--usd", "2")
    totals = {
        row["provider"]: (row["input_tokens"], row["cost_usd"]) for row in run("spend", "--json")
    }
    assert {name: (n, Decimal(usd)) for name, (n, usd) in totals.items()} == {
        "sh": (100, Decimal("0.5")),
        "codex": (7, 2),
    }
    assert store.tasks.attempts(plan, "a")[0].cost_usd == Decimal("0.5")


@pytest.mark.sqlite
def test_bad_input_is_one_line_and_the_claim_stays_good(run, store, plan_of, claim):
    plan = plan_of("a", "b")
    plan_of("c", slug="other")
    token = claim()
    before = all_events(store)
    for command, problem in [
        (("task", "done", token, "--evidence", "all good"), "takes JSON"),
        (("task", "done", token, "--evidence", "NaN"), "not JSON"),
        (("task", "done", token, "--evidence", "[" * 100_000), "takes JSON"),
        (("task", "done", token, "--evidence", "-"), "takes JSON"),
        (("task", "fail", token, " "), "must not be blank"),
        (("task", "comment", token, "-"), "must not be blank"),
        (("task", "add", token, ""), "must not be blank"),
        (("task", "add", token, "x", "--depends-on", "nope"), "'nope'"),
        (("task", "add", token, "x", "--plan", "other"), "the claim's plan"),
        (("task", "add", "x"), "--plan"),
        (("task", "ask", token, "Why?", "--wait", "soon"), "no duration"),
        (("task", "send-back", token, "b", "--note", "x"), "does not depend on"),
        (("task", "send-back", token, "p", "--note", "x"), "has no task 'p'"),
        (("spend", "record", token), "give --usd"),
        (("spend", "record", token, "--usd", "much"), "--usd"),
        (("spend", "record", token, "--openai", "{}"), "usage"),
        (("spend", "record", "--usd", "1"), "--provider"),
        ((*CLAIM, "--lease", "0"), "--lease"),
        ((*CLAIM, "nope"), "has no plan"),
    ]:
        (line,) = run(*command, status=1).splitlines()
        assert problem in line
        assert "()" not in line
    assert "--claim" in run("task", "done", status=2)
    assert "--max-chars" in run(*CLAIM, "--max-chars", "1", status=2)
    assert (all_events(store), outcomes(store, plan, "a")) == (before, [None])


@pytest.mark.sqlite
def test_an_agents_text_stays_text_on_every_screen(run, store, plan_of, claim):
    plan_of("a")
    token = claim()
    run("task", "comment", HOSTILE, token)
    screens = [run("task", "add", HOSTILE, "--id", "\x1b[2J", token)]
    run("task", "ask", HOSTILE, token)
    screens += [run("status"), run(*CLAIM, "p", "a", status=NOTHING_TO_CLAIM)]
    run("task", "answer", "p", "a", HOSTILE)
    screens += [run("task", "ready"), run("task", "find"), run("task", "show", "p", "a")]
    screens += [run("events"), run(*CLAIM), run(*CLAIM)]
    screens.append(run("task", "ask", HOSTILE, "--claim", screens[-2].split()[1]))
    assert not CONTROLS & set("".join(screens))
    assert all("[bold red]x[/]" in screen for screen in screens[1:])
    assert not any("\n# Task `forged`" in screen for screen in screens[:-1])


def test_a_new_claim_spares_a_silent_worker_whose_process_lives(run, store, plan_of):
    plan = plan_of("a")
    with store.workers.attach("claude", reap=False) as worker:
        store.claims.next(worker, plan)
        fall_silent(store, worker.id)
        run(*CLAIM, status=NOTHING_TO_CLAIM)
        run(*CLAIM, "--wait", "0.1", status=NOTHING_TO_CLAIM)
        assert outcomes(store, plan, "a") == [None]

        with store.engine.begin() as connection:
            connection.execute(update(models.Worker).values(stale_after=timedelta(seconds=0.2)))
        run(*CLAIM, "--wait", "finished")
        assert outcomes(store, plan, "a") == ["reaped", None]


def test_the_command_can_begin_to_wait_while_the_server_is_down(own_server, tmp_path):
    with Store.open(own_server.url) as store:
        project = store.projects.ensure(tmp_path)
        store.plans.create(project, "p", "P", tasks=[TaskSpec("a", "Ship")], status="active")
    own_server.stop()
    command = ("--db", own_server.url, *CLAIM)
    assert "waiting" not in in_process(*command, cwd=tmp_path, status=1)
    assert "waiting" in in_process(*command, "--wait", "0.1", cwd=tmp_path, status=1)

    with patch("planstore.cli.output.warn", lambda _: own_server.start()):
        assert "Token: " in in_process(*command, "--wait", "finished", cwd=tmp_path)


@pytest.mark.sqlite
def test_a_wait_can_begin_during_an_outage(url, store, plan_of):
    plan = plan_of("a")
    with Store.open(url, busy_timeout=0.01) as other:
        with (
            store.transaction(),
            patch("planstore.db.retrying.outage_pause", return_value=0.01) as pause,
        ):
            waiting = in_thread(claim_until_finished, other, plan)
            eventually(lambda: pause.called or waiting.done())
        assert waiting.result().task_id == "a"


def test_a_reopened_task_files_its_follow_up_again(run, store, plan_of, claim):
    plan = plan_of("a")
    token = claim()
    assert run("task", "add", "Regenerate the docs", token).startswith("Added")
    run("task", "done", token)
    run("task", "done", claim())

    store.tasks.reopen(plan, "a")
    token = claim()
    assert run("task", "add", "Regenerate the docs", token).startswith("Added")
    run("task", "release", token)
    assert "is there already" in run("task", "add", "Regenerate the docs", claim("p", "a"))
    assert len(store.tasks.list(plan)) == 3


def test_a_follow_up_that_is_still_to_do_is_not_filed_again(run, store, plan_of, claim):
    plan = plan_of("a")
    for _ in range(3):
        token = claim("p", "a")
        run("task", "add", "Regenerate the docs", token)
        run("task", "done", token)
        store.tasks.reopen(plan, "a")
    token = claim("p", "a")
    run("task", "done", claim())
    assert "is there already: done" in run("task", "add", "Regenerate the docs", token)
    assert len(store.tasks.list(plan)) == 2


@pytest.mark.sqlite
@pytest.mark.parametrize("reason", ["--project=x is ignored", "--db", "--", "- one"])
def test_an_options_value_is_never_taken_for_an_option(run, store, plan_of, claim, reason):
    plan = plan_of("a")
    options = ("--reason", reason, "--project", plan.project_id, "--json")
    assert run("task", "release", claim(), *options)["outcome"] == "released"
    assert store.tasks.get(plan, "a").reason == reason


def test_no_option_is_a_flag_in_one_command_and_takes_a_value_in_another():
    def options(command):
        yield from (each for each in command.params if each.param_type_name == "option")
        for subcommand in getattr(command, "commands", {}).values():
            yield from options(subcommand)

    kinds = {(name, each.is_flag) for each in options(app) for name in each.opts}
    assert len(dict(kinds)) == len(kinds)


@pytest.mark.sqlite
def test_a_done_task_does_not_show_why_an_earlier_attempt_failed_as_its_own(run, plan_of, claim):
    plan_of("a")
    run("task", "fail", "Red", claim())
    assert "Last reason" in run("task", "show", "p", "a")
    run("task", "done", claim())
    assert "Last reason" not in run("task", "show", "p", "a")
