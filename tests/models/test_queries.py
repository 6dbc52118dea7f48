"""An application's own queries on the public models."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from sqlalchemy import func, literal, select, text, type_coerce

from planstore.models import Claim, Event, Spend, Task, Worker
from planstore.testing import ClaimFactory, SpendFactory, TaskFactory

TOOK = timedelta(days=3, seconds=90, microseconds=999_999)


@pytest.fixture
def ask(store):
    def values(*columns, where=True):
        with store.orm() as session:
            found = session.execute(select(*columns).where(where)).all()
        return [row[0] if len(row) == 1 else tuple(row) for row in found]

    return values


def test_json_paths_select_and_filter(ask, plan):
    input = {"label": "café", "size": {"lines": 12}, "tags": ["a", "b"], "safe": True}
    TaskFactory(plan=plan, id="a", input=input, resources=["src"])
    TaskFactory(plan=plan, id="b", input={"label": "x", "log": "\x00 \\u0000 \ud800 🙂"})
    TaskFactory(plan=plan, id="c")

    assert dict(ask(Task.id, Task.input["label"])) == {"a": "café", "b": "x", "c": None}
    parts = (Task.input["size"], Task.input["tags"][1], Task.input["size", "lines"])
    assert ask(*parts, Task.resources[0], where=Task.id == "a") == [({"lines": 12}, "b", 12, "src")]
    for condition in (
        Task.input["label"].as_string() == "café",
        Task.input["size"]["lines"].as_integer() > 9,
        Task.input["safe"].as_boolean(),
    ):
        assert ask(Task.id, where=condition) == ["a"]


def test_a_key_need_not_be_ascii(ask):
    TaskFactory(input={"größe": {"🙂": 3}, "a.b": 4})
    nested = (Task.input["größe"]["🙂"], Task.input["größe", "🙂"].as_integer())
    assert ask(*nested, Task.input["a.b"]) == [(3, 3, 4)]


def test_a_payload_can_be_grouped_by(store):
    for stage in ("test", "build", "test"):
        store.events.emit("stage", payload={"name": stage})
    name = Event.payload["name"].as_string().label("name")
    with store.orm() as session:
        counts = session.execute(select(name, func.count()).group_by(name).order_by(name)).all()
    assert counts == [("build", 1), ("test", 2)]


def test_times_give_durations_and_take_them(store, ask, clock):
    claim, start = ClaimFactory(), clock()
    clock.advance(TOOK)
    store.claims.complete(claim)
    took = Claim.ended_at - Claim.claimed_at

    assert ask(took, clock() - Claim.claimed_at, Claim.ended_at - start) == [(TOOK,) * 3]
    assert ask(func.sum(took), func.max(took), func.avg(took, type_=took.type)) == [(TOOK,) * 3]
    assert ask(took * 2, took + took, took - TOOK) == [(TOOK * 2, TOOK * 2, timedelta(0))]
    assert ask(Claim.claimed_at + TOOK, Claim.ended_at - TOOK) == [(clock(), start)]
    assert ask(TOOK + Claim.claimed_at, Claim.claimed_at + literal(TOOK)) == [(clock(), clock())]
    assert ask(2 * took, (took + took) / 2, took / TOOK) == [(TOOK * 2, TOOK, 1)]
    assert ask(Claim.attempt, where=took > timedelta(days=3)) == [1]
    assert ask(Claim.attempt, where=took > TOOK) == []
    assert ask(Worker.stale_after + Worker.last_heartbeat) == [start + timedelta(seconds=90)]
    for is_stale in (
        Worker.last_heartbeat + Worker.stale_after < clock(),
        clock() - Worker.last_heartbeat > Worker.stale_after,
        Worker.stale_after < clock() - Worker.last_heartbeat,
    ):
        assert ask(Worker.id, where=is_stale) == [claim.worker_id]


def test_a_live_claim_has_no_duration(ask):
    ClaimFactory()
    assert ask(Claim.ended_at - Claim.claimed_at, Claim.ended_at + TOOK) == [(None, None)]


def test_arithmetic_on_money_gives_dollars(ask):
    SpendFactory(cost_usd="2.50", input_tokens=1000)
    cost = Spend.cost_usd
    expected = {
        cost + cost: "5",
        cost - 3: "-0.5",
        3 - cost: "0.5",
        1 + cost: "3.5",
        cost * Decimal("1.1"): "2.75",
        2 * cost: "5",
        cost / Spend.input_tokens: "0.0025",
    }
    assert ask(*expected) == [tuple(map(Decimal, expected.values()))]
    total = func.sum(cost)
    of_total = (total / func.count(), 1.2 * total, 100 * total / 20, 20 - total, 1 + total)
    assert ask(*of_total) == [(2.5, 3, 12.5, 17.5, 3.5)]
    assert ask(type_coerce(func.avg(cost), cost.type)) == [2.5]
    assert ask(Spend.input_tokens, where=cost * 2 == 5) == [1000]


def test_a_share_of_money_or_time_is_a_plain_number(ask):
    SpendFactory(cost_usd="2.50"), SpendFactory(cost_usd="7.50"), ClaimFactory()
    shares = ask(Spend.cost_usd / func.sum(Spend.cost_usd).over())
    assert sorted(shares) == [Decimal("0.25"), Decimal("0.75")]
    assert ask(Worker.stale_after / timedelta(seconds=1)) == [90]


@pytest.mark.postgres
def test_a_day_has_24_hours_whatever_the_servers_time_zone(store, clock):
    clock.set(datetime(2030, 3, 9, 18, tzinfo=UTC))  # New York changes its clocks that night.
    TaskFactory()
    with store.orm() as session:
        session.execute(text("SET LOCAL TIME ZONE 'America/New_York'"))
        assert session.scalar(select(Task.created_at + timedelta(days=1))) == clock.advance(days=1)
