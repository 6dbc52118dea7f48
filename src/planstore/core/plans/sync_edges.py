"""The part of a sync that makes the list's changes of edges, and keeps those made by hand."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import Executable, delete

from planstore.core.plans.sync_tasks import StoredTask
from planstore.core.runs import states
from planstore.core.tasks import cycle_check, derived_columns, edges, hand_edits, readiness
from planstore.core.tasks.readiness import Edge
from planstore.db.statements import command
from planstore.db.transaction import Transaction
from planstore.errors import DependencyCycle
from planstore.models import Dependency
from planstore.models.tasks import SUCCEEDED
from planstore.records import TaskSpec


class EdgeOutcome(NamedTuple):
    """What the sync did to one task's edges."""

    has_changed: bool = False
    #: Whether the change is to what it still waits for. Ticking a box also moves edges.
    changes_waiting: bool = False
    #: Whether its edges are now other than the list's.
    has_hand_edits: bool = False


@command
def _delete_edge(task_pk: int, target_pk: int) -> Executable:
    is_edge = (Dependency.task_pk == task_pk) & (Dependency.depends_on_pk == target_pk)
    return delete(Dependency).where(is_edge)


def apply(
    tx: Transaction,
    plan_id: str,
    tasks: Mapping[str, StoredTask],
    specs: Iterable[TaskSpec],
    ticked_ids: Collection[str],
) -> dict[str, EdgeOutcome]:
    """Change the edges of stored tasks that have yet to run, as their specs say."""

    def targets(ids: Iterable[str]) -> set[int]:
        named = (tasks[id].as_target() for id in ids if id in tasks)
        return {target.pk for target in edges.with_parts(tx, plan_id, named)}

    plain: defaultdict[int, set[int]] = defaultdict(set)
    spawned: defaultdict[int, set[int]] = defaultdict(set)
    for edge in readiness.edges_of_plan.all(tx, plan_id):
        (spawned if edge.spawned else plain)[edge.task_pk].add(edge.depends_on_pk)
    over = {s.pk for id, s in tasks.items() if s.task.status in SUCCEEDED or id in ticked_ids}
    outcomes, added = {}, []
    with _delete_edge.many(tx) as delete_edge:
        for spec in specs:
            stored = tasks[spec.id]
            if stored.is_running_or_over or spec.done:
                continue
            present, listed = plain[stored.pk], targets(spec.depends_on)
            if stored.pk in listed:
                raise DependencyCycle([spec.id, spec.id])
            noted = (stored.last_listed or {}).get(hand_edits.EDGES)
            last_listed = present if noted is None else targets(noted)
            # A three-way merge: what the list has dropped or gained is applied to what is present.
            wanted = (present - (last_listed - listed)) | (listed - last_listed)
            to_delete, to_add = present - wanted, wanted - present
            replaced = to_add & spawned[stored.pk]  # An edge that the list names needs success.
            for pk in to_delete | replaced:
                delete_edge(stored.pk, pk)
            added += [Edge(stored.pk, pk) for pk in to_add]
            outcomes[spec.id] = EdgeOutcome(
                has_changed=wanted != present,
                changes_waiting=not over.issuperset(to_delete | to_add),
                has_hand_edits=wanted != listed,
            )
    if changed := [tasks[id].pk for id, outcome in outcomes.items() if outcome.has_changed]:
        edges.insert(tx, added)
        cycle_check.check_plan(tx, plan_id)
        derived_columns.refresh(tx, changed)
        states.follow_tasks(tx, changed)
    return outcomes
