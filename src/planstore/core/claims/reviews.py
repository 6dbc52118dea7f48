"""A reviewer reopens work that its task depends on, and waits for it again."""

from collections.abc import Sequence

from sqlalchemy import Executable, select
from sqlalchemy.orm import aliased

from planstore.core import event_log, locks, lookups
from planstore.core.claims import endings, fence
from planstore.core.claims.endings import Reason
from planstore.core.claims.fence import ClaimRow
from planstore.core.lookups import TaskRow
from planstore.core.runs import states
from planstore.core.tasks import (
    edges,
    editing,
    messages,
    milestones,
    reopening,
    spawners,
)
from planstore.core.tasks.reopening import Cause
from planstore.db.sql import among, constant
from planstore.db.statements import query
from planstore.db.transaction import Transaction
from planstore.errors import InvalidInput
from planstore.models import Dependency, Task
from planstore.models.tasks import SETTLED
from planstore.records import ClaimOutcome, TaskStatus, validation


@query(int, replan=True)
def _path_from(ancestor_pk: int, task_pk: int) -> Executable:
    """One row if the task waits for the other through any edges. Levels bound the search."""
    goal, dependant = aliased(Task, name="goal"), aliased(Task, name="dependant")
    goal_level = select(goal.level).where(goal.pk == task_pk).scalar_subquery()
    start = select(Task.pk, Task.level).where(Task.pk == ancestor_pk)
    found = start.cte("found", recursive=True)
    next_pks = select(Dependency.task_pk).where(Dependency.depends_on_pk == found.c.pk)
    further = select(dependant.pk, dependant.level).where(found.c.level < goal_level)
    is_next = among(dependant.pk, next_pks.correlate(found))
    found = found.union(further.join_from(found, dependant, is_next))
    is_goal = (found.c.pk == task_pk) & (found.c.pk != ancestor_pk)
    return select(found.c.pk).where(is_goal).limit(constant(1))


def send_back(tx: Transaction, token: str, ids: Sequence[str], note: str, max_rounds: int) -> bool:
    """Returns False if the rounds are used up, and the reviewer is blocked instead."""
    named = ", ".join(map(repr, ids))
    reasons = {
        ClaimOutcome.SENT_BACK: f"sent back {named}: {note}",
        ClaimOutcome.BLOCKED: f"would send back {named} past {max_rounds} rounds: {note}",
    }
    claim = fence.enter(tx, token, repeats=reasons)
    if claim.outcome is not None:
        if claim.reason != reasons[claim.outcome]:
            raise fence.lost(claim)
        return claim.outcome == ClaimOutcome.SENT_BACK

    tasks = _lock_ancestors(tx, claim, ids)
    has_rounds_left = claim.send_back_count < max_rounds
    outcome = ClaimOutcome.SENT_BACK if has_rounds_left else ClaimOutcome.BLOCKED
    payload = validation.encoded({"reason": reasons[outcome], "tasks": ids})
    why = Reason(reasons[outcome], payload)
    if not has_rounds_left:
        endings.end(tx, [claim], endings.BLOCKED, why)
        return False
    _reopen(tx, claim, tasks, note)
    states.finish_with_tasks(tx, outcome, {claim.task_pk: payload})
    endings.end(tx, [claim], endings.SENT_BACK, why, send_back_count=claim.send_back_count + 1)
    spawners.review(tx, claim.plan_id)
    return True


def _lock_ancestors(tx: Transaction, claim: ClaimRow, ids: Sequence[str]) -> list[TaskRow]:
    """Each is done, or is open because somebody else has reopened it during this review."""
    lookups.plan(tx, claim.plan_id, lock=True)
    locks.tasks(tx, [lookups.task(tx, claim.plan_id, id).pk for id in ids])
    tasks = [lookups.task(tx, claim.plan_id, id) for id in ids]
    for task in tasks:
        is_direct = edges.between.all(tx, [claim.task_pk], [task.pk])
        if not is_direct and _path_from.first(tx, task.pk, claim.task_pk) is None:
            raise InvalidInput(
                f"task {claim.task_id!r} does not depend on {task.id!r}, so cannot send it back"
            )
        if not _is_being_redone(task):
            reopening.refuse_unless_done(tx, task)
    return tasks


def _is_being_redone(task: TaskRow) -> bool:
    was_reopened = task.attempts_before_reopening is not None
    return was_reopened and task.status not in SETTLED and not task.milestone


def _reopen(tx: Transaction, claim: ClaimRow, tasks: Sequence[TaskRow], note: str) -> None:
    plan_id = claim.plan_id
    if indirect := [task.id for task in tasks if not _would_wait_for(tx, claim, task)]:
        editing.add_edges_for_reopening(tx, plan_id, claim.task_id, indirect, claim.session_id)
    for task in tasks:
        messages.append(tx, task, messages.REVIEWER, note, claim.worker_id, claim.session_id)
    if done := [task.pk for task in tasks if task.status == TaskStatus.DONE]:
        reopening.reopen(tx, plan_id, done, Cause(claim.session_id, event_log.WORKER, note))
    reopening.keep_from_reviewers(tx, plan_id, [task.pk for task in tasks if task.pk not in done])


def _would_wait_for(tx: Transaction, claim: ClaimRow, task: TaskRow) -> bool:
    """Whether reopening the task makes the reviewer wait. A done task in between prevents it."""
    return bool(edges.between.all(tx, [claim.task_pk], milestones.standing_for(tx, [task.pk])))
