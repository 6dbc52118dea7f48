"""Lists the tasks that claims would get, without claiming them."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Executable, select

from planstore import records
from planstore.core import lookups
from planstore.core.claims import explanations, queues
from planstore.core.claims.request import Claimant
from planstore.core.tasks import listing
from planstore.db.sql import among
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Task
from planstore.models.tasks import CLAIM_ORDER, IS_READY
from planstore.records import WaitReason

_JUDGED_AT_ONCE = 500


class _ReadyTask(NamedTuple):
    pk: int
    plan_id: str
    id: str
    priority: int


@query(_ReadyTask, replan=True)
def _ready_tasks(plan_ids: Collection[str]) -> Executable:
    ready = select(*columns_of(_ReadyTask, Task)).where(among(Task.plan_id, plan_ids), IS_READY)
    return ready.order_by(*CLAIM_ORDER)


def best_first(
    tx: Transaction,
    project_id: str,
    plan_id: str | None,
    claimant: Claimant | None,
    limit: int | None,
) -> list[records.Task]:
    """In a plan, or in a project's active ones. With no claimant, a worker that fits is assumed."""
    if plan_id is None:
        plans = [queue.plan for queue in queues.of_active_plans(tx, Claimant(), project_id)]
    else:
        plans = [lookups.plan_in(tx, project_id, plan_id)]
    plan_of = {plan.id: plan for plan in plans}
    rank_by_age = {plan.id: rank for rank, plan in enumerate(plans)}
    ready = _ready_tasks.all(tx, plan_of)
    ready.sort(key=lambda task: (-task.priority, rank_by_age[task.plan_id]))

    allowed = {WaitReason.CLAIMABLE} | (set() if claimant else {WaitReason.NO_CAPABLE_WORKER})
    found: list[_ReadyTask] = []
    for start in range(0, len(ready), _JUDGED_AT_ONCE):
        some = ready[start : start + _JUDGED_AT_ONCE]
        pks = [task.pk for task in some]
        reasons = explanations.reasons_of_ready(tx, plan_of, pks, claimant or Claimant())
        found += [task for task in some if reasons.get(task.pk) in allowed]
        if limit is not None and len(found) >= limit:
            del found[limit:]
            break
    tasks = listing.by_keys.all(tx, [task.pk for task in found])
    by_key = {(task.plan_id, task.id): task for task in tasks}
    return [by_key[task.plan_id, task.id] for task in found]
