"""`planstore report`, the filters of `events`, and the calls beneath them."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from planstore import InvalidInput, ProviderUnavailable, TaskSpec
from planstore.testing import FakeClock, PlanFactory, ProjectFactory, TaskFactory, WorkerFactory

from support.commands import in_process

TRACEBACK = "\n\nTraceback (most recent call last):\n  File x\nValueError: bad"


@pytest.fixture
def planstore_clock():
    return FakeClock(datetime.now(UTC) - timedelta(hours=30))


@pytest.fixture
def run(url, night, tmp_path):
    def command(*arguments, **options):
        given = ("--db", url, "--project", night.project_id, *arguments)
        printed = in_process(*given, cwd=tmp_path, **options)
        if "--json" in arguments:
            return json.loads(printed)
        return [" ".join(line.split()) for line in printed.splitlines()]

    return command


@pytest.fixture
def night(store, clock):
    """`old` was done yesterday. Tonight `a` was done twice, and `b` has failed."""
    plan = PlanFactory(slug="p")
    store.plans.sync(plan, [TaskSpec(id, f"Write {id}") for id in ("old", "a", "b")])
    claude, codex = WorkerFactory(provider="claude"), WorkerFactory(provider="codex")

    def attempt(worker, id, minutes, cost):
        claim = store.claims.take(worker, plan, id)
        store.spend.record(plan.project_id, worker.provider, cost_usd=cost, claim=claim)
        clock.advance(minutes=minutes)
        return claim

    store.claims.complete(attempt(claude, "old", 10, 50))
    clock.advance(hours=24)
    store.claims.complete(attempt(claude, "a", 30, 1))
    store.tasks.reopen(plan, "a")
    store.claims.fail(attempt(codex, "a", 5, "0.25"), ProviderUnavailable("Down"))
    store.workers.resume("codex")
    store.claims.complete(attempt(codex, "a", 60, 2))
    store.claims.fail(attempt(codex, "b", 15, 4), "ValueError: bad" + TRACEBACK, max_retries=0)
    for worker in (claude, codex):
        store.workers.reclaim(worker)
    return plan


def test_the_report_says_where_the_time_and_the_money_went(run):
    headline, *lines = run("report")
    assert headline.endswith(
        ": 1 task done, 1h 50m of agents' time, cost $7.25, 1 waiting for a person."
    )
    assert list(filter(None, lines)) == [
        "Unfinished plans",
        "p active ████████░░░░ 2/3 0 running, 0 ready",
        "Done",
        "p a done codex 3 attempts 1h 35m $3.25 Write a",
        "Other tasks worked on",
        "p b failed codex 1 attempt 15m 00s $4.00 Write b",
        "By provider",
        "codex 3 attempts 1h 20m $6.25",
        "claude 1 attempt 30m 00s $1.00",
        "Thrown away: 2 attempts, 45m 00s, $5.00",
        "p b 1 attempt 15m 00s $4.00 ValueError: bad",
        "p a 1 attempt 30m 00s $1.00 reopened",
        "Needs a person",
        "failed p b",
        "ValueError: bad",
        "$ planstore task log p b",
        "$ planstore task requeue p b",
    ]
    assert "and 1 more; --limit 0 lists all" in run("report", "--limit", "1")
    assert "give a longer --since" in run("report", "--since", "1h")[1]
    assert "is no duration" in run("report", "--since", "yesterday", status=1)[0]

    report = run("report", "--since", "2d", "--json")
    assert [(t["task"], t["time"], t["spend"]["cost_usd"]) for t in report["done"]] == [
        ("old", 600, "50.00"),
        ("a", 5700, "3.25"),
    ]
    assert [each["task_id"] for each in report["thrown_away"]] == ["b", "a"]


def test_the_report_keeps_to_a_plan_and_owns_up_to_unknown_costs(run, store, night, worker):
    other = PlanFactory(project=night.project, slug="q")
    claim = store.claims.take(worker, other, TaskFactory(plan=other).id)
    store.spend.record(night.project_id, "claude", input_tokens=5, claim=claim)
    assert "cost $7.25 + unknown" in run("report")[0]
    assert "cost $7.25, " in run("report", "--plan", "p")[0]
    assert "cost unknown" in run("report", "--plan", "q")[0]


def test_events_are_filtered_and_name_the_provider(run, store, night):
    def of(*options):
        return [(each["kind"], each["task_id"]) for each in run("events", "--json", *options)]

    for _ in range(30):
        store.events.emit("noise", plan_id=PlanFactory(project=night.project).id)
    claims = [("task.claimed", id) for id in ("old", "a", "a", "a", "b")]
    assert of("--kind", "task.claimed") == of("--after", "0", "--kind", "task.claimed") == claims
    assert of("--kind", "task.claimed", "--since", "12h") == claims[1:]
    assert of("--kind", "task.claimed", "--since", "12h", "-n", "1") == claims[-1:]
    assert of("--plan", "p", "--task", "b", "-n", "2") == [
        claims[-1],
        ("task.failed_terminal", "b"),
    ]
    assert of("--kind", "task.failed*", "--kind", "task.reopened") == [
        ("task.reopened", "a"),
        ("task.failed_terminal", "b"),
    ]
    assert len(of("--since", "12h")) > 30 > len(of("--plan", "p", "--since", "12h"))
    assert of("--kind", "noi*") == of("--kind", "*") == [("noise", None)] * 20
    assert run("events", "--kind", "noi") == ["No events match."]
    assert "task.failed, task.failed_terminal" in run("events", "--kind", "failed")[0]
    assert [line[9:] for line in run("events", "--task", "b", "-n", "2") if " " in line] == [
        "task.claimed p b (codex)",
        "task.failed_terminal p b (codex, 15m 00s) ValueError: bad",
    ]


def test_screens_show_durations_providers_and_slugs(run, store, night, worker):
    assert [line.split()[:2] for line in run("spend", "--by", "task")[1:4]] == [
        ["p", "old"],
        ["p", "b"],
        ["p", "a"],
    ]
    assert any(
        line.endswith("codex 1h 00m $2.00 completed") for line in run("task", "show", "p", "a")
    )
    store.tasks.requeue(night, "b")
    store.budgets.set(night.project_id, usd=1, plan_id=night)
    assert "Why does not fit the budget of $1.00 in plan p" in run("task", "show", "p", "b")
    store.budgets.delete(night.project_id, plan_id=night)
    store.claims.take(worker, night, "b")
    assert "b running Write b running on claude" in run("plan", "show", "p")
    assert any(line.endswith("4h 00m p b Write b") for line in run("status"))


def test_status_lists_a_task_that_a_worker_only_names(run, store, night, worker):
    store.workers.set_task(worker, night, "b")
    assert f"{worker.provider} p b Write b" in run("status")


def test_history_lists_attempts_and_says_which_were_thrown_away(store, night, clock):
    def listed(**filters):
        found = store.claims.history(night.project_id, **filters)
        return [(each.task_id, each.attempt, each.thrown_away) for each in found]

    store.claims.lease("shell", TaskFactory().plan_id)
    tonight = [("b", 1, True), ("a", 3, False), ("a", 2, False), ("a", 1, True)]
    assert listed() == listed(plan_id=night) == [*tonight, ("old", 1, False)]
    assert listed(since=clock() - timedelta(hours=12)) == tonight
    assert listed(limit=1) == listed(since=clock()) == tonight[:1]
    assert store.claims.history(night.project_id)[0] == store.tasks.attempts(night, "b")[0]
    with pytest.raises(InvalidInput, match="not in project"):
        store.claims.history(ProjectFactory().id, plan_id=night)


def test_work_that_was_handed_back_is_thrown_away_with_its_task(store, plan, worker):
    store.claims.release(store.claims.take(worker, plan, TaskFactory(plan=plan, id="a").id))
    assert not store.tasks.attempts(plan, "a")[0].thrown_away
    store.tasks.cancel(plan, "a")
    assert store.tasks.attempts(plan, "a")[0].thrown_away


def test_a_summary_keeps_the_costliest(store, night):
    store.spend.record(night.project_id, "local", input_tokens=1)
    top = store.spend.summary(night.project_id, "task", top=2)
    assert {key[1]: total.cost_usd for key, total in top.items()} == {"b": 4, "old": Decimal(50)}
    assert list(store.spend.summary(night.project_id, plan_id=night)) == ["claude", "codex"]


def test_neighbours_come_open_first(store, plan):
    specs = [TaskSpec(id, "Before", done=id == "a") for id in "abc"]
    specs += [TaskSpec("x", "It", depends_on=list("abc")), TaskSpec("z", "After", depends_on=["x"])]
    store.plans.sync(plan, specs)
    for limit, expected in ((9, ["bca", "z"]), (2, ["bc", "z"])):
        found = store.tasks.neighbours(plan, "x", limit=limit)
        assert ["".join(task.id for task in side) for side in found] == expected
    assert store.tasks.dependencies(plan, task_ids=["z", "a", "none"]) == {"a": [], "z": ["x"]}
    assert list(store.plans.explain(plan, task_ids=["a", "z", "none"])) == ["z"]
