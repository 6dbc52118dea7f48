"""Stores and logs an edit of a task, whether a sync or a caller makes it."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Executable, null, update

from planstore import records
from planstore.core import event_log
from planstore.core.event_log import Entry
from planstore.core.runs import states
from planstore.core.tasks import fields, gates, list_overrides, questions, routing_keys
from planstore.db.sql import among
from planstore.db.statements import command
from planstore.db.transaction import Transaction
from planstore.models import Task
from planstore.models.tasks import QUEUED
from planstore.records import EventKind, TaskSpec, TaskStatus, validation


class EdgeEdit(NamedTuple):
    """The ids of the dependencies that a task has gained and lost."""

    added: Sequence[str] = ()
    removed: Sequence[str] = ()


SAME_EDGES = EdgeEdit()


class Edit:
    """How a locked task differs from a checked spec, and what that means for its gate."""

    def __init__(
        self,
        pk: int,
        task: records.Task,
        spec: TaskSpec,
        edges: EdgeEdit = SAME_EDGES,
        *,
        voids_approval: bool = False,
    ) -> None:
        self.pk, self.task, self.spec, self.edges = pk, task, spec, edges
        self.fields = fields.differing(task, spec)
        is_other_work = any(field.is_part_of_work for field in self.fields)
        self.approved_at = None if is_other_work or voids_approval else task.approved_at

    @property
    def names(self) -> list[str]:
        """Those of the fields that change."""
        names = [field.name for field in self.fields]
        return [*names, list_overrides.EDGES] if self.edges.added or self.edges.removed else names

    @property
    def withdraws_approval(self) -> bool:
        """Whether the task had an approval, and loses it."""
        return self.approved_at != self.task.approved_at

    @property
    def is_gated(self) -> bool:
        """Whether the edited task needs an approval that it has not had."""
        return self.spec.requires_approval and self.approved_at is None

    @property
    def queued_status(self) -> TaskStatus:
        """The edited task's status, if it is put in the queue."""
        return gates.queued_status(self.is_gated)

    @property
    def moves_task(self) -> bool:
        """Whether the task must go from the queue to its gate, or the other way."""
        return self.task.status in QUEUED if self.is_gated else self.task.status == gates.AT_GATE

    def payload(self) -> dict[str, Any]:
        """Each change, for the log."""
        changes: dict[str, Any] = {
            name: {"from": fields.as_json(self.task, name), "to": fields.as_json(self.spec, name)}
            for name in (field.name for field in self.fields)
        }
        if list_overrides.EDGES in self.names:
            changes[list_overrides.EDGES] = {
                "added": self.edges.added,
                "removed": self.edges.removed,
            }
        if self.task.approved_at and self.withdraws_approval:
            changes["approved_at"] = {"from": self.task.approved_at.isoformat(), "to": None}
        return changes


@command
def _rewrite_task(
    task_pk: int, approved_at: datetime | None, now: datetime, **column_values: Any
) -> Executable:
    """The `column_values`, which are set too, come from `fields.column_values`."""
    return update(Task).where(Task.pk == task_pk).values(approved_at=approved_at, updated_at=now)


@command
def _forget_wanted_room(pks: Collection[int]) -> Executable:
    return update(Task).where(among(Task.pk, pks)).values(wanted_usd=null(), wanted_tokens=null())


def store(tx: Transaction, edits: Sequence[Edit], actor: str | None) -> None:
    """Write and log the edits that change anything. Edges and statuses are the caller's."""
    edits = [edit for edit in edits if edit.names or edit.withdraws_approval]
    with _rewrite_task.many(tx) as rewrite_task:
        for edit in edits:
            values = fields.column_values(edit.spec, tx.now)
            rewrite_task(edit.pk, edit.approved_at, tx.now, **values)
    routing_keys.refresh(tx, [edit.pk for edit in edits])
    # Whoever names a task's providers anew may overrule its reviewers.
    rerouted = [edit.pk for edit in edits if "providers" in edit.names]
    routing_keys.set_reviewer_providers(tx, rerouted, ())
    event_log.write_all(tx, (_entry(edit, actor) for edit in edits))
    rewritten = [e.pk for e in edits if e.task.attempts and any(f.is_instruction for f in e.fields)]
    if rewritten:
        states.finish_with_tasks(tx, "edited", dict.fromkeys(rewritten))
        questions.forget_answers(tx, rewritten)
        _forget_wanted_room(tx, rewritten)


def _entry(edit: Edit, actor: str | None) -> Entry:
    payload, subject = validation.encoded(edit.payload()), event_log.about_task(edit.task)
    return Entry(EventKind.TASK_UPDATED, event_log.ORCHESTRATOR, actor, payload, subject)
