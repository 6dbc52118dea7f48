"""Adds one task, in such a way that an agent which is retried does not file it twice."""

import itertools
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from planstore.core import lookups
from planstore.core.claims import context, fence
from planstore.core.tasks import creating, listing
from planstore.core.tasks.specs import Batch
from planstore.db.ids import digest
from planstore.db.retrying import write_retrying
from planstore.db.transaction import Transaction
from planstore.errors import TaskNotFound
from planstore.records import Claim, Task, TaskSpec
from planstore.store import Store, database_of

_DIGITS_IN_ID = 10


class Added(NamedTuple):
    """A task, and whether this call made it."""

    task: Task
    is_new: bool


def under_claim(store: Store, claim: Claim, spec: TaskSpec) -> Added:
    """Add a task to a live claim's plan, with the claim's task as its parent."""

    def add(tx: Transaction) -> Added:
        fence.enter(tx, claim.token)
        follow_up = replace(spec, parent_task_id=claim.task_id)
        return _add_once(tx, claim.plan_id, follow_up, claim.session_id)

    return write_retrying(database_of(store), add)


def without_claim(store: Store, plan_id: str, spec: TaskSpec, actor: str) -> Added:
    """Add a task for a person."""
    return write_retrying(database_of(store), _add_once, plan_id, spec, actor)


def in_words(added: Added) -> str:
    """What has happened, as a sentence."""
    task = added.task
    return f"Added {task.id}." if added.is_new else f"{task.id} is there already: {task.status}."


def _add_once(tx: Transaction, plan_id: str, spec: TaskSpec, actor: str) -> Added:
    """A spec whose id is empty gets one from its content, by which a repeat is known."""
    lookups.plan(tx, plan_id, lock=True)
    if not spec.id:
        id, same = _find_by_content(tx, plan_id, spec)
        if same is not None:
            return Added(same, is_new=False)
        spec = replace(spec, id=id)
    pks = creating.add_by_hand(tx, plan_id, Batch([spec]), actor)
    return Added(listing.by_keys.one(tx, pks), is_new=True)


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
