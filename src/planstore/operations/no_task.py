"""Why a claim got no task, at a cost that does not grow with the plans."""

from dataclasses import dataclass

from planstore.core import lookups
from planstore.core.claiming import explaining
from planstore.core.claiming.explaining import WaitingTask
from planstore.core.claiming.request import Claimant, ClaimScope
from planstore.core.plans import unfinished
from planstore.core.waiting.for_jobs import Finished
from planstore.db.transaction import Transaction
from planstore.models.tasks import SUCCEEDED
from planstore.operations import status, views
from planstore.records import Plan, PlanStatus
from planstore.store import Store

_MOST_EXAMPLES = 3
_LONGEST_EXAMPLE = 300


@dataclass(frozen=True)
class NoTask:
    """`finished` is true if nothing more can run in the plans, and no question is open."""

    why: str
    finished: bool


def explain(store: Store, scope: ClaimScope, claimant: Claimant) -> NoTask:
    """The reason, with examples. A paused plan is not finished, since it is meant to go on."""
    with store.snapshot() as moment, moment._db.read() as tx:
        plans = _plans_in(moment, scope)
        slugs = {plan.id: plan.slug for plan in plans}
        going_on = unfinished.send_query(tx, unfinished.Plans(frozenset(slugs))).all()
        if scope.plan_id is not None and scope.task_id is not None:
            why = _why_not_this_task(tx, scope.plan_id, scope.task_id, claimant)
        elif going_on:
            waiting = [task for plan in going_on for task in unfinished.samples(tx, plan, claimant)]
            why = _listed([_in_words(slugs[task.plan_id], task) for task in waiting])
        else:
            why = _why_finished(moment, plans)
        return NoTask(why, finished=not going_on)


def finished_condition(store: Store, scope: ClaimScope) -> Finished:
    """What to wait for, until `explain` may say that the plans are finished."""
    ids = frozenset(plan.id for plan in _plans_in(store, scope))
    return Finished(unfinished.Plans(ids, scope.plan_id is None, scope.project_id))


def _plans_in(store: Store, scope: ClaimScope) -> list[Plan]:
    if scope.plan_id is not None:
        return [store.plans.get(scope.plan_id)]
    return store.plans.list(scope.project_id, [PlanStatus.ACTIVE, PlanStatus.PAUSED])


def _why_not_this_task(tx: Transaction, plan_id: str, task_id: str, claimant: Claimant) -> str:
    plan, task = lookups.plan(tx, plan_id), lookups.task(tx, plan_id, task_id)
    if task.status in SUCCEEDED:
        return f"{task_id} is {task.status}"
    why = explaining.explain_task(tx, plan, claimant, task.pk, lock=False)
    return _listed([f"{task_id} {why}"])


def _why_finished(store: Store, plans: list[Plan]) -> str:
    if not plans:
        return "the project has no active plan"
    if len(plans) == 1 and plans[0].status not in unfinished.NOT_OVER:
        return f"{plans[0].slug} is {plans[0].status}"
    if stuck := status.needing_a_person(store, plans):
        examples = [f"{each.plan} {each.task} ({each.kind})" for each in stuck]
        return f"what is left needs a person: {_listed(examples)}"
    return "no task is left to do"


def _in_words(slug: str, task: WaitingTask) -> str:
    return f"{slug} {task.task_id} {task.why}"


def _listed(examples: list[str]) -> str:
    shown = [views.shortened(each, _LONGEST_EXAMPLE) for each in examples[:_MOST_EXAMPLES]]
    return "; ".join(shown if len(examples) <= _MOST_EXAMPLES else [*shown, "and more"])
