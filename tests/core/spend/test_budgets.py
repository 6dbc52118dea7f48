"""Budgets and holds."""

import os
import signal
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from planstore import BudgetExceeded, ClaimLost, InvalidInput, SpendTotal, Store, TaskSpec
from planstore.testing import (
    BudgetFactory,
    ClaimFactory,
    PlanFactory,
    SpendFactory,
    TaskFactory,
    WorkerFactory,
)

from support.processes import Child, race
from support.watching import statements


@pytest.fixture
def project_id(plan):
    TaskFactory.create_batch(10, plan=plan)
    return plan.project_id


def usage(store, project_id):
    (budget,) = store.budgets.list(project_id)
    return str(budget.spent_usd), str(budget.held_usd)


def test_three_dimes_meet_a_cap_of_thirty_cents(store, project_id, worker):
    store.spend.record(project_id, "claude", cost_usd=0.1)
    store.budgets.set(project_id, usd=0.3)
    for _ in range(2):
        assert store.claims.next(worker.id)
        store.spend.record(project_id, "claude", cost_usd=0.1)
    assert store.claims.next(worker.id) is None

    store.spend.record(project_id, "claude", cost_usd=5)
    assert usage(store, project_id) == ("5.30", "0.00")
    store.budgets.set(project_id, usd=6)
    assert store.claims.next(worker.id)
    assert [store.budgets.delete(project_id) for _ in range(2)] == [True, False]


def test_of_ten_racing_holds_only_those_that_fit_get_a_task(store, url, project_id):
    store.budgets.set(project_id, usd=1)
    workers = [worker.id for worker in WorkerFactory.create_batch(10)]

    def claim(number, go):
        with Store.open(url) as mine:
            go()
            return mine.claims.next(workers[number], reserve_usd="0.30") is not None

    assert sum(race(10, claim)) == 3


def test_a_batch_stops_at_the_cap_across_plans(store, plan, project_id, worker):
    TaskFactory.create_batch(2, plan=PlanFactory(project=plan.project), priority=1)
    store.budgets.set(project_id, usd=1)
    assert len(store.claims.batch(worker.id, limit=9, reserve_usd="0.25")) == 4
    with pytest.raises(BudgetExceeded, match=r"budget of \$1.00"):
        store.claims.take(worker.id, plan.id, store.tasks.ready(plan.id)[0].id)


def test_spend_draws_a_hold_down_and_a_reap_frees_the_rest_once(store, project_id, worker, clock):
    store.budgets.set(project_id, usd=1)
    claim = store.claims.next(worker.id, reserve_usd="0.60")
    for _ in range(2):
        store.spend.record(project_id, "claude", cost_usd="0.25", claim=claim, key="once")
    assert usage(store, project_id) == ("0.25", "0.35")
    assert store.claims.check(claim).reserved_usd == Decimal("0.35")

    clock.advance(91)
    store.workers.reap()
    assert store.claims.next(WorkerFactory().id, reserve_usd="0.75")
    store.spend.record(project_id, "claude", cost_usd="0.05", claim=claim)
    with pytest.raises(ClaimLost):
        store.budgets.reserve(claim, usd=0)
    assert usage(store, project_id) == ("0.30", "0.75")


def test_a_hold_can_change_in_mid_task(store, project_id, worker):
    store.budgets.set(project_id, usd=1, tokens=100)
    claim = store.claims.next(worker.id, reserve_usd="0.50", reserve_tokens=10)
    store.budgets.reserve(claim, usd=1)
    for more in ({"usd": "1.01"}, {"tokens": 101}):
        with pytest.raises(BudgetExceeded):
            store.budgets.reserve(claim, **more)
    store.spend.record(project_id, "claude", cost_usd=2)
    store.budgets.reserve(claim, usd="0.10")
    assert (store.claims.check(claim).reserved_tokens, usage(store, project_id)[1]) == (10, "0.10")


def test_reserve_enforces_a_runs_cap(store):
    claim = ClaimFactory()
    store.runs.start(claim, max_cost_usd=1)
    SpendFactory(claim=claim, cost_usd="0.70")
    store.budgets.reserve(claim, usd="0.30")
    with pytest.raises(BudgetExceeded, match="max_cost_usd"):
        store.budgets.reserve(claim, usd="0.31")


def test_a_token_cap_trips_where_no_cost_is_known(store, project_id, worker):
    store.budgets.set(project_id, tokens=1000)
    store.spend.record(project_id, "claude", input_tokens=900, cached_tokens=5000)
    assert store.claims.next(worker.id)
    store.spend.record(project_id, "claude", output_tokens=100)
    assert store.claims.next(worker.id) is None


def test_a_budget_binds_only_its_provider_and_plan(store, plan, project_id, worker):
    other = TaskFactory(plan__project=plan.project)
    store.budgets.set(project_id, usd=0, provider="claude", plan_id=plan.id)
    store.budgets.set(project_id, usd=100)

    assert store.claims.next(worker.id).task_id == other.id
    assert store.claims.next(worker.id) is None
    assert store.claims.next(WorkerFactory(provider="codex").id).plan_id == plan.id
    with pytest.raises(InvalidInput, match="not in project"):
        store.budgets.set(project_id, usd=1, plan_id=PlanFactory().id)


@pytest.mark.parametrize(("period", "day"), [("day", (1, 16)), ("month", (2, 1))])
def test_a_period_starts_afresh_at_midnight_utc(store, project_id, worker, clock, period, day):
    clock.set(datetime(2030, 1, 15, 12, tzinfo=UTC))
    store.budgets.set(project_id, usd=1, period=period)
    store.spend.record(project_id, "claude", cost_usd=1)
    clock.set(datetime(2030, *day, tzinfo=UTC) - datetime.resolution)
    assert store.claims.next(worker.id) is None

    clock.advance(microseconds=1)
    assert usage(store, project_id) == ("0.00", "0.00")
    assert store.claims.next(worker.id)


def test_a_change_is_logged_and_so_is_each_time_that_spend_reaches_the_cap(
    store, project_id, clock
):
    def spend(*costs):
        for cost in costs:
            store.spend.record(project_id, "claude", cost_usd=cost)

    for _ in range(2):
        store.budgets.set(project_id, usd=2, period="day", actor="ops")
    spend(1, 1, 1)
    clock.advance(days=1)
    spend(1)
    store.budgets.set(project_id, usd=1, period="day")
    store.budgets.delete(project_id, period="day")
    logged = [(each.kind, each.payload) for each in store.events.after(project_id)]
    assert [(kind, about["usd"] and Decimal(about["usd"])) for kind, about in logged] == [
        ("budget.changed", 2),
        ("budget.exhausted", 2),
        ("budget.changed", 1),
        ("budget.exhausted", 1),
        ("budget.changed", None),
    ]


def test_checking_a_budget_does_not_read_the_spend(store, project_id, worker):
    store.budgets.set(project_id, usd=1, period="day")
    with statements(store) as seen:
        store.budgets.reserve(store.claims.next(worker.id, reserve_usd="0.1"), tokens=5)
    assert not any("planstore_spend" in sql for sql in seen)


def test_seeded_spend_counts(store, plan, project_id, worker):
    BudgetFactory(plan=plan, usd="0.10")
    claim = store.claims.next(worker.id)
    SpendFactory(claim=claim)
    assert store.claims.next(worker.id) is None


def test_sixteen_racers_stay_under_the_cap_though_some_are_killed(store, url, plan):
    specs = [TaskSpec(f"{n}", "Work") for n in range(300)]
    plan = store.plans.create(plan.project_id, "race", "Race", tasks=specs)
    store.budgets.set(plan.project_id, usd=10)

    def work(number):
        with Store.open(url) as mine, mine.workers.attach("claude", reap=False) as worker:
            while claim := mine.claims.next(worker.id, plan.id, reserve_usd="0.30"):
                mine.spend.record(plan.project_id, "claude", cost_usd="0.10", claim=claim)
                if number % 4 == 0:
                    os.kill(os.getpid(), signal.SIGKILL)
                (budget,) = mine.budgets.list(plan.project_id)
                assert budget.spent_usd + budget.held_usd <= 10
                mine.spend.record(plan.project_id, "claude", cost_usd="0.15", claim=claim)
                mine.claims.complete(claim)

    for number, child in [(number, Child(work, number)) for number in range(16)]:
        child.result() if number % 4 else child.process.join()
    (budget,) = store.budgets.list(plan.project_id)
    assert budget.held_usd == Decimal("0.20") * store.status().running > 0

    with Store.open(url) as survivor:
        survivor.workers.reap(stale_after=0)
    work(1)
    assert Decimal("9.70") < store.spend.by_provider(plan.project_id)["claude"] <= 10


def test_a_summary_totals_by_each_key(store, clock):
    claim = ClaimFactory()
    project_id, record = claim.project_id, store.spend.record
    clock.set(datetime(2030, 1, 1, 23, 59, 59, 999999, tzinfo=UTC))
    record(project_id, "claude", cost_usd=1, model="big", input_tokens=5, claim=claim)
    midnight = clock.advance(microseconds=1)
    record(project_id, "claude", output_tokens=7, cached_tokens=2)
    first, second = SpendTotal(1, 5, 0, 0, 1, 0, 0, 0, 0), SpendTotal(None, 0, 7, 2, 1, 1, 0, 0, 0)

    def summary(by, **window):
        return store.spend.summary(project_id, by=by, **window)

    assert summary("provider") == {"claude": SpendTotal(1, 5, 7, 2, 2, 1, 0, 0, 0)}
    assert summary("model") == {"big": first, None: second}
    assert summary("plan") == {claim.plan_id: first, None: second}
    assert summary("task") == {(claim.plan_id, claim.task_id): first, None: second}
    assert summary("day") == {date(2030, 1, 1): first, date(2030, 1, 2): second}
    assert summary("provider", since=midnight) == {"claude": second}
    assert summary("provider", until=midnight) == {"claude": first}
