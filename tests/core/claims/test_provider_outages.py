"""A provider that is unavailable, and a task that only seems to find it so."""

from datetime import datetime, timedelta

import pytest

from planstore import ProviderUnavailable, TaskSpec
from planstore.testing import TaskFactory, WorkerFactory

from support.watching import all_events, ids, now

DOWN = ProviderUnavailable("Sign in again")


@pytest.fixture
def tasks(plan):
    return TaskFactory.create_batch(12, plan=plan)


@pytest.fixture
def wait_out(store, clock):
    """Lets the pause pass, and gives its length in seconds."""

    def wait():
        (until,) = store.workers.pauses().values()
        clock.advance(seconds := (until - clock()).total_seconds())
        return seconds

    return wait


def test_the_pause_grows_until_a_success(store, clock, tasks, worker, wait_out):
    lengths = []
    for _ in range(11):
        assert store.claims.fail(store.claims.next(worker), DOWN)
        assert store.claims.next(worker) is None
        lengths.append(wait_out())
    assert lengths == [5, 10, 20, 40, 80, 160, 320, 640, 1280, 1800, 1800]
    assert {(t.status, t.retry_count) for t in store.tasks.list(tasks[0].plan_id)} == {
        ("pending", 0)
    }

    store.claims.complete(store.claims.next(worker))
    store.claims.fail(store.claims.next(worker), DOWN)
    assert wait_out() == 5


@pytest.mark.parametrize("until", [None, 3600])
def test_jobs_that_meet_one_outage_make_one_pause(store, clock, tasks, worker, until):
    began = clock()
    for claim in store.claims.batch(worker, limit=8):
        store.claims.fail(claim, ProviderUnavailable("Sign in again", until))
        clock.advance(0.1)
    assert store.workers.pauses() == {"claude": began + timedelta(seconds=until or 5)}
    (event,) = (each for each in all_events(store) if each.kind == "provider.paused")
    (item,) = store.attention()
    assert (event.payload["reason"], item.about, item.since) == (DOWN.reason, DOWN.reason, began)
    assert {why.reason for why in store.plans.explain(claim.plan_id).values()} == {
        "provider_paused"
    }


def test_another_provider_takes_the_task_at_once(store, tasks, worker):
    store.claims.fail(claim := store.claims.next(worker), ProviderUnavailable("Limit", 10_800))
    assert store.claims.next(WorkerFactory(provider="codex")).task_id == claim.task_id


def test_other_tasks_go_first_whatever_its_priority(store, plan, worker, wait_out):
    for id, priority in [("huge", 9), ("a", 0), ("b", 0), ("c", 0)]:
        TaskFactory(plan=plan, id=id, priority=priority)
    store.claims.fail(store.claims.next(worker), DOWN)
    wait_out()
    order = []
    while claim := store.claims.next(worker):
        order.append(claim.task_id)
        store.claims.complete(claim)
    assert order == ["a", "b", "huge", "c"]


@pytest.mark.parametrize("culprits", [1, 2])
def test_a_task_that_keeps_raising_it_while_others_succeed_fails(
    store, clock, tasks, worker, culprits
):
    bad = ids(tasks[:culprits])
    for _ in range(60):
        if claim := store.claims.next(worker):
            store.claims.fail(claim, DOWN) if claim.task_id in bad else store.claims.complete(claim)
        clock.advance(1 if claim else 60)
    assert ids(store.tasks.list(tasks[0].plan_id, ["failed"])) == bad
    assert store.plans.progress(tasks[0].plan_id).done == 12 - culprits


@pytest.mark.parametrize("each_window", [1, 2, 3])
@pytest.mark.parametrize("window", [4, 14, 60, 600])
def test_a_rate_limit_fails_no_task(store, clock, tasks, worker, each_window, window):
    allowed, resets_at = each_window, clock() + timedelta(seconds=window)
    while not store.plans.progress(tasks[0].plan_id).finished:
        if clock() >= resets_at:
            allowed, resets_at = each_window, clock() + timedelta(seconds=window)
        if (claim := store.claims.next(worker)) is None:
            clock.advance(window / 4)
        elif allowed:
            allowed -= 1
            store.claims.complete(claim)
        else:
            store.claims.fail(claim, DOWN, retry_in=1.5)
        clock.advance(0.01)
    assert store.plans.progress(tasks[0].plan_id).done == 12


@pytest.mark.parametrize("each_window", [1, 2, 3])
def test_a_usage_limit_that_says_when_it_ends_costs_no_retry(
    store, clock, plan, worker, each_window
):
    TaskFactory.create_batch(24, plan=plan)
    for _ in range(24):
        allowed = each_window
        while claim := store.claims.next(worker):
            clock.advance(60)
            if (allowed := allowed - 1) >= 0:
                store.claims.complete(claim)
            else:
                store.claims.fail(claim, ProviderUnavailable("Limit", timedelta(hours=5)))
        clock.advance(hours=5)
    assert {(task.status, task.retry_count) for task in store.tasks.list(plan)} == {("done", 0)}


def test_a_short_end_that_keeps_proving_wrong_does_not_shorten_the_pause(
    store, tasks, worker, wait_out
):
    lengths = []
    for _ in range(4):
        store.claims.fail(store.claims.next(worker), ProviderUnavailable("Limit", 1))
        lengths.append(wait_out())
    assert lengths == [1, 10, 20, 40]


def test_two_outages_a_day_apart_are_not_a_day_of_outage(store, clock, tasks, worker):
    store.claims.fail(store.claims.next(worker), DOWN)
    clock.advance(hours=25)
    for _ in range(2):
        store.claims.complete(store.claims.next(worker))
    store.claims.fail(store.claims.next(worker), DOWN)
    assert (now(store, tasks[0]).status, now(store, tasks[0]).attempts) == ("pending", 2)


@pytest.mark.parametrize(("until", "status"), [(None, "blocked"), (60, "pending")])
def test_a_day_of_it_with_no_end_in_sight_blocks_the_task(store, clock, worker, until, status):
    task = TaskFactory()
    for _ in range(3):
        store.claims.fail(store.claims.next(worker), ProviderUnavailable("No credit", until))
        clock.advance(hours=12)
    assert (now(store, task).status, now(store, task).retry_count) == (status, 0)
    assert now(store, task).reason.endswith("No credit")


def test_a_task_waits_for_the_other_provider_that_it_names(store, clock, tasks, worker):
    for claim in store.claims.batch(worker, limit=2):
        store.claims.fail(claim, ProviderUnavailable("Limit", 3600, provider="codex"))
        clock.advance(10)
    assert list(store.workers.pauses()) == ["codex"]
    assert ids(store.claims.batch(worker, limit=99)) == ids(tasks[2:])
    store.workers.resume("codex")
    assert ids(store.claims.batch(worker, limit=99)) == ids(tasks[:2])


def test_that_wait_grows_though_its_own_provider_works(store, clock, tasks, worker, wait_out):
    lengths = []
    for _ in range(4):
        store.claims.fail(store.claims.next(worker), ProviderUnavailable("Down", provider="codex"))
        lengths.append(wait_out())
        for _ in range(2):
            store.claims.complete(store.claims.next(worker))
    assert (lengths, now(store, tasks[0]).retry_count) == ([5, 10, 20, 40], 0)


@pytest.mark.parametrize("until", [0, -1, "soon", 1_800_000_000, datetime(2040, 1, 1)])  # noqa: DTZ001
def test_an_end_that_makes_no_sense_is_none(store, tasks, worker, wait_out, until):
    store.claims.fail(store.claims.next(worker), ProviderUnavailable("Limit", until))
    assert wait_out() == 5


def caused_by(cause):
    error = RuntimeError("The agent has failed")
    error.__cause__ = cause
    return error


def in_its_own_group():
    error = ValueError()
    error.__cause__ = ExceptionGroup("", [error])
    return error


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (caused_by(caused_by(DOWN)), "provider_unavailable"),
        (ExceptionGroup("", [DOWN, caused_by(DOWN)]), "provider_unavailable"),
        (ExceptionGroup("", [DOWN, ValueError()]), "retried"),
        (in_its_own_group(), "retried"),
        (type("RateLimitError", (Exception,), {"status_code": 429})(), "retried"),
    ],
)
def test_it_counts_as_the_cause_of_another_error(store, plan, worker, error, outcome):
    store.tasks.create(plan, TaskSpec("a", "Work"))
    claim = store.claims.next(worker)
    assert store.claims.fail(claim, error) is store.claims.fail(claim, error) is True
    assert store.claims.get(claim).outcome == outcome
