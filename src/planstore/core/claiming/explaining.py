"""Why a task is not running: for `plans.explain`, and for `claims.take` when it refuses."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from sqlalchemy import bindparam, select

from planstore.core.claiming.rules import paths
from planstore.core.spend import budget_usage
from planstore.core.tasks import readiness
from planstore.core.workers import pauses
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, one_of
from planstore.models import Dependency, Task
from planstore.models.plans import OPEN_BY_NAME
from planstore.models.tasks import SUCCEEDED
from planstore.records import Explanation, TaskStatus, WaitReason

_STUCK = (TaskStatus.BLOCKED, TaskStatus.FAILED, TaskStatus.CANCELLED)
_MOST_NAMED = 5

_TASKS = select(
    Task.pk,
    Task.id,
    Task.status,
    Task.level,
    Task.reason,
    Task.resources,
    Task.not_before,
    Task.claimed_by_worker_id,
)
_UNFINISHED = _TASKS.where(Task.plan_id == bindparam("plan"), ~one_of(Task.status, SUCCEEDED))
_ONE = _TASKS.where(Task.pk == bindparam("pk"))
_EDGES = (
    select(Dependency.task_pk, Dependency.spawned, Task.pk, Task.id, Task.status)
    .add_columns(Task.failed_ancestor)
    .join(Task, Task.pk == Dependency.depends_on_pk)
    .where(~one_of(Task.status, SUCCEEDED))
    .order_by(Task.pk)
)
_EDGES_OF_PLAN = _EDGES.where(Task.plan_id == bindparam("plan"))
_EDGES_OF_TASK = _EDGES.where(Dependency.task_pk == bindparam("pk"))


class Obstacles:
    """What stands between a plan's tasks and a provider's worker who wants a hold."""

    def __init__(
        self,
        tx: Transaction,
        plan: AnyRow,
        provider: str | None,
        hold: budget_usage.Amounts,
        *,
        lock: bool,
    ) -> None:
        self._tx, self._plan, self._provider, self._hold, self._lock = (
            tx,
            plan,
            provider,
            hold,
            lock,
        )

    def of_all(self) -> dict[str, Explanation]:
        """The explanation of each unfinished task, in the order of their creation."""
        tasks = self._tx.all(_UNFINISHED, plan=self._plan.id)
        awaited = defaultdict(list)
        for edge in self._tx.each(_EDGES_OF_PLAN, plan=self._plan.id):
            awaited[edge.task_pk].append(edge)
        found: dict[int, Explanation] = {}
        for task in sorted(tasks, key=lambda task: task.level):
            found[task.pk] = self._explain(task, awaited[task.pk], found)
        return {task.id: found[task.pk] for task in sorted(tasks, key=lambda task: task.pk)}

    def of_one(self, task_pk: int) -> Explanation:
        """The explanation of an unfinished task, looking no further than its own edges."""
        edges = self._tx.all(_EDGES_OF_TASK, pk=task_pk)
        return self._explain(self._tx.one(_ONE, pk=task_pk), edges, {})

    def _explain(
        self, task: AnyRow, edges: Sequence[AnyRow], earlier: dict[int, Explanation]
    ) -> Explanation:
        if task.status == TaskStatus.RUNNING:
            worker_id = task.claimed_by_worker_id
            return Explanation(
                WaitReason.RUNNING, f"is running on {worker_id}", worker_id=worker_id
            )
        if task.status in _STUCK:
            why = f": {task.reason}" if task.reason else ""
            return Explanation(WaitReason(task.status), f"{_is(task.status)}{why}")
        if unmet := list(filter(_is_unmet, edges)):
            return _waiting(unmet, earlier)
        if task.status == TaskStatus.READY_PENDING_APPROVAL:
            return Explanation(WaitReason.AWAITING_APPROVAL, "awaits approval")
        if self._plan.status not in OPEN_BY_NAME:
            return Explanation(
                WaitReason.PLAN_NOT_ACTIVE, f"waits, as its plan is {self._plan.status}"
            )
        if task.not_before and task.not_before > self._tx.now:
            message = f"may not start before {task.not_before:%Y-%m-%d %H:%M:%S} UTC"
            return Explanation(WaitReason.NOT_BEFORE, message, until=task.not_before)
        return self._of_every_task or self._of_paths(task.resources) or _CLAIMABLE

    @cached_property
    def _of_every_task(self) -> Explanation | None:
        tx, provider = self._tx, self._provider
        if until := tx.scalar(pauses.UNTIL, paused=provider, now=tx.now):
            message = f"waits, as {provider} is paused until {until:%Y-%m-%d %H:%M:%S} UTC"
            return Explanation(WaitReason.PROVIDER_PAUSED, message, until=until, provider=provider)
        scope = budget_usage.Scope(self._plan.project_id, self._plan.id, provider)
        for budget in budget_usage.matching(tx, scope, lock=self._lock):
            if not budget_usage.room(budget, self._hold):
                message = f"does not fit the budget of {budget}"
                return Explanation(WaitReason.OVER_BUDGET, message, budget=budget)
        return None

    @cached_property
    def _held(self) -> paths.Held:
        return paths.Held(self._tx, self._plan.project_id, lock=self._lock)

    def _of_paths(self, paths: Sequence[str]) -> Explanation | None:
        if not paths or (clash := self._held.clash(paths)) is None:
            return None
        path, holder = clash
        return Explanation(
            WaitReason.RESOURCE_HELD,
            f"needs {path!r}, which {holder.id!r} holds",
            (holder.id,),
            resource=path,
            holder_plan_id=holder.plan_id,
        )


_CLAIMABLE = Explanation(WaitReason.CLAIMABLE, "can be claimed")


def _is_unmet(edge: AnyRow) -> bool:
    status = readiness.edge_status(edge.status, edge.failed_ancestor)
    return readiness.is_unmet(status, edge.spawned)


def _waiting(unmet: Sequence[AnyRow], earlier: dict[int, Explanation]) -> Explanation:
    for edge in unmet:
        if edge.status in _STUCK:
            message = f"is unreachable, as {edge.id!r} {_is(edge.status)}"
            return Explanation(WaitReason.UNREACHABLE, message, (edge.id,))
        if edge.pk in earlier and earlier[edge.pk].reason == WaitReason.UNREACHABLE:
            return earlier[edge.pk]
    ids = tuple(edge.id for edge in unmet)
    more = f" and {len(ids) - _MOST_NAMED} more" if len(ids) > _MOST_NAMED else ""
    named = ", ".join(map(repr, ids[:_MOST_NAMED]))
    return Explanation(WaitReason.WAITING, f"waits for {named}{more}", ids)


def _is(status: TaskStatus) -> str:
    return "has failed" if status == TaskStatus.FAILED else f"is {status}"
