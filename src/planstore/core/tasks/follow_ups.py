"""Adds one task in such a way that an agent which is retried does not file it twice."""

import itertools
from dataclasses import replace
from datetime import datetime

from planstore.core import lookups
from planstore.core.claims import context, fence
from planstore.core.tasks import creating, family, listing, subtasks
from planstore.core.tasks.specs import Batch
from planstore.db.ids import digest
from planstore.db.transaction import Transaction
from planstore.errors import InvalidInput, TaskNotFound
from planstore.models import TaskOrigin
from planstore.records import Task, TaskSpec
from planstore.records.tasks import check_in

_DIGITS_IN_ID = 10
#: Past so many tasks that descend from one planned task, what an agent files needs approval.
_MOST_UNAPPROVED = 20


def check(spec: TaskSpec) -> None:
    """Refuse a malformed spec, before any lock is taken. Its id may be empty."""
    has_no_id = isinstance(spec, TaskSpec) and spec.id == ""
    Batch([replace(spec, id="new") if has_no_id else spec])


def add_under_claim(
    tx: Transaction, plan_id: str, spec: TaskSpec, token: str, *, blocking: bool
) -> tuple[Task, bool]:
    """`add`, with a live claim's task as the parent. If `blocking`, that then waits for it."""
    claim = fence.enter(tx, token)
    if claim.plan_id != plan_id:
        raise InvalidInput("under a claim, a task goes to the claim's plan")
    if "command" in check_in(spec.acceptance):  # It would be run outside the agent's sandbox.
        raise InvalidInput("a task that an agent files cannot have a command as its check")
    lookups.plan(tx, plan_id, lock=True)
    spec = family.child_of(listing.by_keys.one(tx, [claim.task_pk]), spec, TaskOrigin.PLAN)
    planned = family.lineage(tx, plan_id, claim.task_id)[-1]
    added = family.descendants(tx, plan_id, planned.id, planned=False)
    if len(list(itertools.islice(added, _MOST_UNAPPROVED))) == _MOST_UNAPPROVED:
        spec = replace(spec, requires_approval=True, done=False)
    task, is_new = add(tx, plan_id, spec, claim.session_id)
    if blocking:
        subtasks.spawn(tx, token, Batch(()), [task.id], subtasks.DEFAULT_MAX_DEPTH)
    return task, is_new


def add(tx: Transaction, plan_id: str, spec: TaskSpec, actor: str | None) -> tuple[Task, bool]:
    """The task, and whether it is new. An empty id is replaced by one from the spec's content."""
    lookups.plan(tx, plan_id, lock=True)
    if not spec.id:
        id, same = _find_by_content(tx, plan_id, spec)
        if same is not None:
            return same, False
        spec = replace(spec, id=id)
    return listing.by_keys.one(tx, creating.add_by_hand(tx, plan_id, Batch([spec]), actor)), True


def _find_by_content(tx: Transaction, plan_id: str, spec: TaskSpec) -> tuple[str, Task | None]:
    """The spec's id, and the task that has it already.

    A follow-up that finished before its parent's rework began cannot cover that rework. So it is
    passed over, and the next id is tried.
    """
    content = digest(spec.parent_task_id, spec.description, sorted(set(spec.depends_on)))
    first_id = id = f"added-{content[:_DIGITS_IN_ID]}"
    rework_began = _start_of_rework(tx, plan_id, spec.parent_task_id)
    numbers = itertools.count(2)
    while True:
        try:
            task = listing.by_keys.one(tx, [lookups.task(tx, plan_id, id).pk])
        except TaskNotFound:
            return id, None
        is_outdated = rework_began and task.finished_at and task.finished_at < rework_began
        if not is_outdated:
            return id, task
        id = f"{first_id}-{next(numbers)}"


def _start_of_rework(tx: Transaction, plan_id: str, task_id: str | None) -> datetime | None:
    """When a task that has been reopened was first claimed after that."""
    task = None if task_id is None else lookups.task(tx, plan_id, task_id)
    if task is None or task.attempts_before_reopening is None:
        return None
    attempts = context.attempts.all(tx, task.pk)
    since = (each for each in attempts if each.attempt > task.attempts_before_reopening)
    return next((each.claimed_at for each in since), None)
