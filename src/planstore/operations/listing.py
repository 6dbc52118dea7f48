"""Lists a project's tasks, and shows one."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from planstore.core import lookups
from planstore.core.claims import context, explanations
from planstore.core.claims.request import Claimant
from planstore.core.tasks import listing
from planstore.records import Explanation, Plan, PlanStatus, Task, TaskContext, TaskStatus
from planstore.records.tasks import SUCCEEDED
from planstore.store import Store, database_of

#: A plan that is `failed_partial` is over too, but stays listed, since it needs a person.
_UNLISTED = (PlanStatus.DONE, PlanStatus.ARCHIVED, PlanStatus.ABANDONED)
_PAGE_SIZE = 200


@dataclass(frozen=True)
class Filters:
    """What a task must have, as for `tasks.find`. An empty one lets every task through."""

    text: str | None = None
    statuses: Sequence[TaskStatus] = ()
    labels: Sequence[str] = ()


def open_plans(store: Store, project_id: str) -> list[Plan]:
    """The project's plans that still matter, the one changed last first."""
    return [plan for plan in store.plans.list(project_id) if plan.status not in _UNLISTED]


def ready(
    store: Store,
    project_id: str,
    plan_id: str | None,
    limit: int | None,
    claimant: Claimant | None = None,
) -> list[Task]:
    """The best tasks that a claim could get now. With no claimant, that of any fitting worker."""
    with database_of(store).read(snapshot=True) as tx:
        return explanations.claimable_tasks(tx, project_id, plan_id, claimant, limit)


def find(store: Store, plans: Iterable[Plan], filters: Filters, limit: int | None) -> list[Task]:
    """The first tasks that match, plan by plan, and in the order of their creation."""
    matches = (task for plan in plans for task in _matches_in(store, plan, filters))
    return list(itertools.islice(matches, limit))


def explained(store: Store, plan_id: str, task_id: str) -> tuple[TaskContext, Explanation | None]:
    """All that bears on a task and, unless it has succeeded, why it is where it is."""
    with database_of(store).read(snapshot=True) as tx:
        plan, task = lookups.plan(tx, plan_id), lookups.task(tx, plan_id, task_id)
        found = context.of_task(tx, plan_id, task.pk)
        if task.status in SUCCEEDED:
            return found, None
        return found, explanations.explain_task(tx, plan, Claimant(), task.pk, lock=False)


def direct_dependencies(store: Store, plan_id: str, task_id: str) -> list[str]:
    """One task's entry of `tasks.dependencies`."""
    with database_of(store).read() as tx:
        return listing.dependencies_of.all(tx, lookups.task(tx, plan_id, task_id).pk)


def _matches_in(store: Store, plan: Plan, filters: Filters) -> Iterator[Task]:
    last = None
    while page := store.tasks.find(
        plan_id=plan,
        statuses=filters.statuses or None,
        labels=filters.labels,
        text=filters.text,
        after=last,
        limit=_PAGE_SIZE,
    ):
        yield from page
        last = page[-1]
