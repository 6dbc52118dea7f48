"""Why a claim got no task, at a cost that does not grow with the plans."""

from dataclasses import dataclass

from planstore.core import lookups
from planstore.core.claims import explanations
from planstore.core.claims.request import Claimant, ClaimScope
from planstore.core.lookups import PlanRow
from planstore.core.plans import unfinished
from planstore.db.transaction import Transaction
from planstore.display import views
from planstore.operations import status
from planstore.records import Plan, PlanStatus, WaitReason
from planstore.records.tasks import SUCCEEDED
from planstore.store import Store, database_of

_MOST_EXAMPLES = 3
_LONGEST_EXAMPLE = 200
_NOT_READY = (WaitReason.RUNNING, WaitReason.BLOCKED, WaitReason.AWAITING_APPROVAL)


@dataclass(frozen=True)
class NoTask:
    """`finished` is true if nothing more can run in the plans, and no question is open."""

    why: str
    finished: bool


def explain(store: Store, scope: ClaimScope, claimant: Claimant) -> NoTask:
    """The reason, with examples."""
    with store.snapshot() as moment, database_of(moment).read() as tx:
        plans = _plans_in(moment, scope)
        going_on = _plans_going_on(tx, scope, plans)
        if scope.plan_id is not None and scope.task_id is not None:
            why = _why_not_this_task(tx, scope.plan_id, scope.task_id, claimant)
        elif going_on:
            why = _why_waiting(tx, plans, going_on, claimant)
        else:
            why = _why_finished(moment, plans)
        return NoTask(why, finished=not going_on)


def is_finished(store: Store, scope: ClaimScope) -> bool:
    """Whether a named task has succeeded, or nothing more can run in the plans."""
    plans = _plans_in(store, scope)
    with database_of(store).read() as tx:
        return not _plans_going_on(tx, scope, plans)


def _plans_going_on(tx: Transaction, scope: ClaimScope, plans: list[Plan]) -> list[PlanRow]:
    """Some of the unfinished plans. None matters once a named task has succeeded."""
    _, plan_id, task_id = scope
    if plan_id and task_id and lookups.task(tx, plan_id, task_id).status in SUCCEEDED:
        return []
    return unfinished.send_query(tx, unfinished.Plans(frozenset(plan.id for plan in plans))).all()


def _plans_in(store: Store, scope: ClaimScope) -> list[Plan]:
    """Paused plans count, since they are meant to go on."""
    if scope.plan_id is not None:
        return [store.plans.get(scope.plan_id)]
    return store.plans.list(scope.project_id, [PlanStatus.ACTIVE, PlanStatus.PAUSED])


def _why_not_this_task(tx: Transaction, plan_id: str, task_id: str, claimant: Claimant) -> str:
    plan, task = lookups.plan(tx, plan_id), lookups.task(tx, plan_id, task_id)
    if task.status in SUCCEEDED:
        return f"{task_id} is {task.status}"
    why = explanations.explain_task(tx, plan, claimant, task.pk, lock=False)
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


def _why_waiting(
    tx: Transaction, plans: list[Plan], going_on: list[PlanRow], claimant: Claimant
) -> str:
    slugs = {plan.id: plan.slug for plan in plans}
    waiting = [task for plan in going_on for task in unfinished.samples(tx, plan, claimant)]
    # What keeps a ready task from this worker, such as a pause, is the likeliest cause.
    waiting.sort(key=lambda task: task.why.reason in _NOT_READY)
    return _listed([f"{slugs[task.plan_id]} {task.task_id} {task.why}" for task in waiting])


def _listed(examples: list[str]) -> str:
    shown = [views.shortened(each, _LONGEST_EXAMPLE) for each in examples[:_MOST_EXAMPLES]]
    return "; ".join(shown if len(examples) <= _MOST_EXAMPLES else [*shown, "and more"])
