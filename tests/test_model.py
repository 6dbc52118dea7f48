"""Random programs, run against a store and against a plain model of one."""

import os

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import (
    run_state_machine_as_test,
)

import planstore
from planstore.core.claiming import fence, taking_back
from planstore.core.claiming.rules.provider_limit import ProviderLimitRule
from planstore.core.spend import budget_usage
from planstore.core.tasks import editing, hand_edits, milestones, readiness, reopening, routing_keys
from planstore.core.tasks.rewriting import Edit

from support.machine import Machine
from support.steering_machine import SteeringMachine

EXAMPLES = int(os.environ.get("MODEL_EXAMPLES", 6))
SETTINGS = settings(
    stateful_step_count=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
)


@pytest.mark.parametrize("examples", [EXAMPLES, pytest.param(25, marks=pytest.mark.long)])
@pytest.mark.parametrize("machine", [Machine, SteeringMachine])
def test_the_store_does_what_the_model_does(store, clock, machine, examples):
    sized = settings(SETTINGS, max_examples=examples)
    run_state_machine_as_test(lambda: machine(store, clock), settings=sized)


SABOTAGE = {
    "the fence": (fence, "admit", lambda claim, repeats=(): claim),
    "the readiness count": (readiness, "tell_dependants", lambda tx, edges, changes: []),
    "the providers that are excluded": pytest.param(
        (routing_keys, "refresh", lambda tx, pks: None), marks=pytest.mark.long
    ),
    "milestones": pytest.param(
        (milestones, "lock_due", lambda tx, pks: []), marks=pytest.mark.long
    ),
    "the provider's limit": pytest.param(
        (ProviderLimitRule, "count_claim", lambda rule, plan, task: None), marks=pytest.mark.long
    ),
    "the deadline": pytest.param(
        (taking_back, "time_out", lambda tx, claims, max_reclaims: None), marks=pytest.mark.long
    ),
    "the budget check": pytest.param(
        (budget_usage, "room", lambda budget, reservation: 100), marks=pytest.mark.long
    ),
}


SABOTAGE_OF_STEERING = {
    "an edit's gate": (Edit, "moves_task", False),
    "a cascade": (reopening, "_with_started_dependants", reopening._with_reached_milestones),
    "the approvals behind a reopened task": (editing, "withdraw_approval", lambda *_: None),
    "the edits that a sync keeps": (hand_edits, "remember", lambda *_: None),
}


@pytest.mark.sqlite
@pytest.mark.parametrize("broken", SABOTAGE.values(), ids=SABOTAGE)
def test_the_model_notices_a_broken_store(planstore_store, clock, monkeypatch, broken):
    monkeypatch.setattr(*broken)
    expect_a_difference(lambda: Machine(planstore_store, clock))


@pytest.mark.long
@pytest.mark.sqlite
@pytest.mark.parametrize("broken", SABOTAGE_OF_STEERING.values(), ids=SABOTAGE_OF_STEERING)
def test_the_model_notices_broken_steering(planstore_store, clock, monkeypatch, broken):
    monkeypatch.setattr(*broken)
    expect_a_difference(lambda: SteeringMachine(planstore_store, clock))


def expect_a_difference(new_machine):
    unshrunk = settings(SETTINGS, phases=[Phase.generate], max_examples=100)
    with pytest.raises((AssertionError, planstore.PlanstoreError)):
        run_state_machine_as_test(new_machine, settings=unshrunk)
