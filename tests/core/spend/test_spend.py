"""Recording what work costs."""

import decimal
from decimal import Decimal

import pytest
from sqlalchemy import insert, select

from planstore import InvalidInput, Store
from planstore.models import Spend
from planstore.testing import ClaimFactory, ProjectFactory

from support.processes import race


def test_sums_are_exact_whatever_the_callers_decimal_context(store):
    project = ProjectFactory()
    with decimal.localcontext(prec=2):
        for cost in (0.1, "0.10", Decimal("0.1")):
            store.spend.record(project.id, "claude", cost_usd=cost)
        store.spend.record(project.id, "codex", cost_usd="1234.000000001")
        totals = store.spend.by_provider(project.id)
    assert totals == {"claude": Decimal("0.30"), "codex": Decimal("1234.000000001")}


@pytest.mark.sqlite
@pytest.mark.parametrize("count", [10_000, pytest.param(1_000_000, marks=pytest.mark.long)])
def test_many_tiny_charges_add_up(store, count):
    project = ProjectFactory()
    store.spend.record(project.id, "claude", cost_usd=7.5e-7)
    columns = [column for column in Spend.__table__.c if column.name != "id"]
    with store.engine.begin() as connection:
        for stored in (2**n for n in range(count.bit_length())):
            copies = min(stored, count - stored)
            connection.execute(insert(Spend).from_select(columns, select(*columns).limit(copies)))
    assert store.spend.by_provider(project.id) == {"claude": count * Decimal("0.00000075")}


def test_an_unknown_cost_is_not_zero(store):
    project = ProjectFactory()
    assert store.spend.record(project.id, "subscription", input_tokens=10).cost_usd is None
    store.spend.record(project.id, "free", cost_usd=0)
    assert store.spend.by_provider(project.id) == {"free": 0, "subscription": None}


def test_a_key_is_recorded_once_for_each_project(store, url):
    project, other = ProjectFactory(), ProjectFactory()

    def record(_, go):
        with Store.open(url) as mine:
            go()
            return mine.spend.record(project.id, "claude", cost_usd=1, key="request-1")

    assert len(set(race(4, record))) == 1
    store.spend.record(other.id, "claude", cost_usd=1, key="request-1")
    assert store.spend.by_provider(project.id) == store.spend.by_provider(other.id) == {"claude": 1}


def test_impossible_amounts_are_refused(store):
    project = ProjectFactory()
    costs = [{"cost_usd": cost} for cost in (-1, "inf", float("nan"), "a lot", True, 1e30)]
    for amount in [*costs, {"input_tokens": -1}, {"output_tokens": 1.5}]:
        with pytest.raises(InvalidInput, match=next(iter(amount))):
            store.spend.record(project.id, "claude", **amount)
    assert store.spend.by_provider(project.id) == {}


def test_a_charge_under_a_claim_names_its_task_even_once_the_plan_is_gone(store):
    claim = store.claims.check(ClaimFactory())
    with pytest.raises(InvalidInput, match="the claim is in project"):
        store.spend.record(ProjectFactory().id, "claude", claim=claim)
    store.claims.complete(claim)
    charges = [store.spend.record(claim.project_id, "claude", claim=claim.token)]
    store.plans.delete(claim.plan_id)
    charges.append(store.spend.record(claim.project_id, "claude", claim=claim))

    owners = {(charge.plan_id, charge.task_id, charge.worker_id) for charge in charges}
    assert owners == {(claim.plan_id, claim.task_id, claim.worker_id)}
