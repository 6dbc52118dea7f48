"""The part of a sync that makes the list's changes of edges, and keeps those made by hand."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from planstore.core.plans.sync_tasks import StoredTask
from planstore.core.runs import states
from planstore.core.tasks import cycle_check, derived_columns, edges, hand_edits, readiness
from planstore.core.tasks.readiness import Edge
from planstore.core.tasks.rewriting import EdgeEdit
from planstore.db.transaction import Transaction
from planstore.errors import DependencyCycle
from planstore.models.tasks import SUCCEEDED
from planstore.records import TaskSpec


class EdgeOutcome(NamedTuple):
    """What the sync did to one task's edges."""

    edit: EdgeEdit
    #: Whether its edges are now other than the list's.
    has_hand_edits: bool


def apply(
    tx: Transaction,
    plan_id: str,
    tasks: Mapping[str, StoredTask],
    listed_specs: Mapping[str, TaskSpec],
    merged_specs: Mapping[str, TaskSpec],
) -> dict[str, EdgeOutcome]:
    """Change the edges of stored tasks that have yet to run, as their specs say.

    A checklist gives a ticked box no edges, and routes the others around it. So while a reopened
    task is still ticked, the edges from it and to it stay.
    """

    def targets(ids: Iterable[str]) -> set[int]:
        named = (tasks[id].as_target() for id in ids if id in tasks)
        return {target.pk for target in edges.with_parts(tx, plan_id, named)}

    plain: defaultdict[int, set[int]] = defaultdict(set)
    spawned: defaultdict[int, set[int]] = defaultdict(set)
    for edge in readiness.edges_of_plan.all(tx, plan_id):
        (spawned if edge.spawned else plain)[edge.task_pk].add(edge.depends_on_pk)
    ticked = {tasks[id].pk for id, spec in listed_specs.items() if spec.done}
    reopened = ticked & {tasks[id].pk for id, spec in merged_specs.items() if not spec.done}
    over = {s.pk for s in tasks.values() if s.task.status in SUCCEEDED} | (ticked - reopened)
    id_of = {stored.pk: id for id, stored in tasks.items()}
    outcomes, added, changed = {}, [], []
    with edges.delete_edge.many(tx) as delete_edge:
        for id, spec in merged_specs.items():
            stored = tasks[id]
            if stored.is_running_or_over or stored.pk in ticked:
                continue
            present, listed = plain[stored.pk], targets(spec.depends_on)
            if stored.pk in listed:
                raise DependencyCycle([id, id])
            noted = (stored.last_listed or {}).get(hand_edits.EDGES)
            last_listed = present if noted is None else targets(noted)
            # A three-way merge: what the list has dropped or gained is applied to what is present.
            wanted = (present - (last_listed - listed - reopened)) | (listed - last_listed)
            wanted |= targets(spec.different_from)
            to_delete, to_add = present - wanted, wanted - present
            replaced = to_add & spawned[stored.pk]  # An edge that the list names needs success.
            for pk in to_delete | replaced:
                delete_edge(stored.pk, pk)
            added += [Edge(stored.pk, pk) for pk in to_add]
            edit = EdgeEdit(
                added=[id_of[pk] for pk in sorted(to_add)],
                removed=[id_of[pk] for pk in sorted(to_delete)],
                changes_waiting=not over.issuperset(to_delete | to_add),
            )
            outcomes[id] = EdgeOutcome(edit, has_hand_edits=wanted != listed)
            if wanted != present:
                changed.append(stored.pk)
    if changed:
        edges.insert(tx, added)
        cycle_check.check_plan(tx, plan_id)
        derived_columns.refresh(tx, changed)
        states.follow_tasks(tx, changed)
    return outcomes
