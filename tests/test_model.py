"""Random programs, run against a store and against a plain model of one."""

import inspect
import os
from contextlib import nullcontext
from decimal import Decimal
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

import planstore
from planstore.core import prune
from planstore.core.claims import counts, fence, outages, revocation
from planstore.core.claims.rules.provider_limit import ProviderLimitRule
from planstore.core.claims.rules.setback import SetbackRule
from planstore.core.plans.sync_gates import Gates
from planstore.core.runs import states
from planstore.core.spend import budget_usage, reservations
from planstore.core.tasks import (
    editing,
    family,
    list_overrides,
    milestones,
    readiness,
    reopening,
    routing_keys,
)
from planstore.core.tasks.rewriting import Edit
from planstore.db import retrying

from support.filled import repositories
from support.machines.ledger import LedgerMachine
from support.machines.queue import Machine
from support.machines.steering import SteeringMachine
from support.machines.upkeep import UpkeepMachine
from support.model.money import Amounts

MACHINES = [Machine, SteeringMachine, LedgerMachine, UpkeepMachine]
EXAMPLES = int(os.environ.get("MODEL_EXAMPLES", 3))
SETTINGS = settings(
    stateful_step_count=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
)
UNSHRUNK = settings(SETTINGS, phases=[Phase.generate])


@pytest.fixture(autouse=True)
def _no_jitter(monkeypatch):
    monkeypatch.setattr(retrying, "random", SimpleNamespace(uniform=max))


@pytest.mark.parametrize("examples", [EXAMPLES, pytest.param(10, marks=pytest.mark.long)])
@pytest.mark.parametrize("machine", MACHINES)
def test_the_store_does_what_the_model_does(store, clock, machine, examples):
    sized = settings(SETTINGS, max_examples=examples)
    run_state_machine_as_test(lambda: machine(store, clock), settings=sized)


#: These open their own transactions, and so lack the mark of `@writes`.
OTHER_WRITES = {"next", "batch", "take", "ask", "attach", "prune", "check"}


def calls_that_write(store):
    nouns = repositories(store).values()
    for owner in map(type, [store, *nouns]):
        for name, call in inspect.getmembers(owner, inspect.isfunction):
            is_a_read = (owner, name) == (type(store.claims), "check")
            if hasattr(call, "writes") or (name in OTHER_WRITES and not is_a_read):
                yield owner, name, call


@pytest.mark.long
@pytest.mark.sqlite
def test_the_programs_succeed_in_every_call_that_writes(new_database, database, clock, monkeypatch):
    def watched(call):
        def wrapper(*arguments, **keywords):
            result = call(*arguments, **keywords)
            missing.discard(call.__qualname__)
            return result

        return wrapper

    with planstore.Store.open(":memory:") as store:
        calls = list(calls_that_write(store))
    missing = {call.__qualname__ for _, _, call in calls}
    assert {"Forks.resolve", "Store.prune", "Claims.next"} < missing
    for owner, name, call in calls:
        monkeypatch.setattr(owner, name, watched(call))

    for number, machine in enumerate([UpkeepMachine, LedgerMachine, SteeringMachine] * 6):
        with planstore.Store.open(new_database(database), clock=clock) as store:
            programs = seed(number)(lambda machine=machine, store=store: machine(store, clock))
            run_state_machine_as_test(programs, settings=settings(UNSHRUNK, max_examples=8))
        if not missing:
            break
    assert missing == set()


def nothing(*_):
    return None


def draw_down_dollars_only(tx, claim, spent, draw_down=reservations.draw_down):
    draw_down(tx, claim, spent._replace(tokens=0))


#: What is broken, the machine that must notice, and the arguments of `setattr` that break it.
SABOTAGE = {
    "the fence": (Machine, fence, "admit", lambda claim, repeats=(): claim),
    "the readiness count": (Machine, readiness, "tell_dependants", lambda *_: []),
    "routing": (Machine, routing_keys, "refresh", nothing),
    "milestones": (Machine, milestones, "lock_due", lambda *_: []),
    "a provider's limit": (Machine, ProviderLimitRule, "count_claim", nothing),
    "deadlines": (Machine, revocation, "time_out", nothing),
    "the budget check": (Machine, budget_usage, "room", lambda *_: 100),
    "an edit's gate": (SteeringMachine, Edit, "moves_task", False),
    "reopening": (
        SteeringMachine,
        reopening,
        "_with_started_dependants",
        reopening._with_reached_milestones,
    ),
    "approvals behind a reopened task": (SteeringMachine, editing, "withdraw_approval", nothing),
    "the edits that a sync keeps": (SteeringMachine, list_overrides, "remember", nothing),
    "the forks of a finished run": (LedgerMachine, states, "_abort_open_forks", nothing),
    "pruning": (UpkeepMachine, prune, "_remove_plan", nothing),
}
QUICK = ("the fence", "the readiness count")


@pytest.mark.sqlite
@pytest.mark.parametrize(
    "what",
    [what if what in QUICK else pytest.param(what, marks=pytest.mark.long) for what in SABOTAGE],
)
def test_the_model_notices_a_broken_store(planstore_store, clock, monkeypatch, what):
    machine, *broken = SABOTAGE[what]
    monkeypatch.setattr(*broken)

    def run_programs():
        for number in range(8):  # What a seed gives changes with the constants in our source.
            programs = seed(number)(lambda: machine(planstore_store, clock))
            run_state_machine_as_test(programs, settings=settings(UNSHRUNK, max_examples=50))

    with pytest.raises((AssertionError, planstore.PlanstoreError)):
        run_programs()


def spend_tokens(machine):
    machine.spend(0, Amounts(Decimal(0), 100), None)


def give_back_ten_times(machine):
    machine.keep_giving_back(0, 11, None)


def cause_outages(machine):
    machine.meet_outages(0, None, 4, others_succeed=True, wait=5)


def want_too_much(machine):
    machine.reserve(0, Amounts(Decimal(5), 0))


def tick_a_gate(machine):
    machine.sync([("add", 0, 0), ("requires_approval", 0, 0)])
    machine.sync([("done", 0, 0)], force=False)


def split_an_urgent_task(machine):
    machine.add_task(0, {"priority": 9, "resources": ["docs"]})
    machine.claim(0, 1, Amounts(Decimal(0), 0), None, 30)
    for number in range(4):
        machine.decompose(number)
    machine.claim(0, 9, Amounts(Decimal(0), 0), None, 30)


#: Chance seldom gets this far, so each of these programs is broken by `setattr` with its arguments.
SELDOM = {
    spend_tokens: (reservations, "draw_down", draw_down_dollars_only),
    give_back_ten_times: (counts, "LAST_GIVE_BACK", 99),
    cause_outages: (outages, "_MOST_OWN_OUTAGES", 99),
    want_too_much: (SetbackRule, "why_not", nothing),
    split_an_urgent_task: (family, "_FOR_PARTS", ()),
    tick_a_gate: (Gates, "passed", lambda _: []),
}


@pytest.mark.parametrize("is_broken", [False, True])
@pytest.mark.parametrize("program", SELDOM)
def test_the_model_knows_the_rules_that_seldom_apply(store, clock, monkeypatch, program, is_broken):
    machine = SteeringMachine(store, clock)
    machine.begin([{}] * 6, Amounts(Decimal("0.9"), 900), None)
    if is_broken:
        monkeypatch.setattr(*SELDOM[program])
    with pytest.raises(AssertionError) if is_broken else nullcontext():
        program(machine)
        for name in (name for name in dir(machine) if name.startswith("the_")):
            getattr(machine, name)()
