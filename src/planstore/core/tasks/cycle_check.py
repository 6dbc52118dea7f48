"""The cycle check.

Every task has a level, higher than those of the tasks that it waits for. An edge that points down
can close no cycle and needs no search. For any other, either its start is raised or its end is
lowered. Both are tried in step and the first to finish wins, so the cost is that of the smaller
side. A search that reaches the other side has found a cycle.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from sqlalchemy import bindparam, select, update

from planstore.core.tasks.specs import dependencies_first
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, among
from planstore.errors import DependencyCycle
from planstore.models import Dependency, Task

_UP, _DOWN = 1, -1
_LONGEST_SEARCH = 1000  # Past this many queries, reading the whole graph at once is cheaper.

_NODES = select(Task.pk, Task.id, Task.level)
_GIVEN = _NODES.where(among(Task.pk, "pks"))
_NEIGHBOURS = {
    _UP: _NODES.join(Dependency, Dependency.task_pk == Task.pk).where(
        Dependency.depends_on_pk == bindparam("pk")
    ),
    _DOWN: _NODES.join(Dependency, Dependency.depends_on_pk == Task.pk).where(
        Dependency.task_pk == bindparam("pk")
    ),
}
_ALL_NODES = _NODES.where(Task.plan_id == bindparam("plan"))
_ALL_EDGES = (
    select(Dependency.task_pk, Dependency.depends_on_pk)
    .join(Task, Task.pk == Dependency.task_pk)
    .where(Task.plan_id == bindparam("plan"))
)
_SET = update(Task).where(Task.pk == bindparam("task_pk"))


def order(tx: Transaction, plan_id: str, upper: Collection[int], lower: Collection[int]) -> None:
    """Restore the levels after edges were added from each of `upper` to each of `lower`."""
    tasks, dependencies = tx.all(_GIVEN, pks=upper), tx.all(_GIVEN, pks=lower)
    if min(row.level for row in tasks) > max(row.level for row in dependencies):
        return
    searches = (_shift(tx, tasks, dependencies, _UP), _shift(tx, dependencies, tasks, _DOWN))
    for _ in range(_LONGEST_SEARCH):
        for search in searches:
            if (levels := next(search)) is not None:
                _store(tx, levels)
                return
    rebuild(tx, plan_id)


def rebuild(tx: Transaction, plan_id: str) -> None:
    """Restore the levels of a whole plan, or raise `DependencyCycle`."""
    _store(tx, corrections(tx, plan_id))


def corrections(tx: Transaction, plan_id: str) -> dict[int, int]:
    """The right level for each task of a plan whose level is too low."""
    nodes = {row.pk: row for row in tx.all(_ALL_NODES, plan=plan_id)}
    graph = defaultdict(list)
    for task_pk, depends_on_pk in tx.each(_ALL_EDGES, plan=plan_id):
        if depends_on_pk in nodes:
            graph[nodes[task_pk].id].append(nodes[depends_on_pk].id)
    levels = {row.id: row.level for row in nodes.values()}
    for id in dependencies_first(graph):
        levels[id] = max([levels[id], *(levels[other] + 1 for other in graph.get(id, ()))])
    return {pk: levels[row.id] for pk, row in nodes.items() if levels[row.id] != row.level}


def _shift(
    tx: Transaction, movers: Collection[AnyRow], others: Collection[AnyRow], direction: int
) -> Iterator[dict[int, int] | None]:
    """Push `movers` past `others`. Yields None after each query, and at last the new levels."""
    past = max(direction * row.level for row in others) + 1
    fixed = {row.pk for row in others}
    heights = {row.pk: past for row in movers if direction * row.level < past}
    pushed_by: dict[str, str] = {}
    # In the order of their old levels, each task is visited once, after all that push it.
    queue = sorted((direction * row.level, row.pk, row.id) for row in movers if row.pk in heights)
    while queue:
        _, pk, id = heapq.heappop(queue)
        for row in tx.all(_NEIGHBOURS[direction], pk=pk):
            if row.pk in fixed:
                trail = [row.id, id]
                while trail[-1] in pushed_by:
                    trail.append(pushed_by[trail[-1]])
                raise DependencyCycle([trail[-1], *trail][::direction])
            if heights.get(row.pk, direction * row.level) <= heights[pk]:
                if row.pk not in heights:
                    heapq.heappush(queue, (direction * row.level, row.pk, row.id))
                heights[row.pk] = heights[pk] + 1
                pushed_by[row.id] = id
        if queue:
            yield None
    yield {pk: direction * height for pk, height in heights.items()}


def _store(tx: Transaction, levels: Mapping[int, int]) -> None:
    tx.run_many(_SET, [{"task_pk": pk, "level": level} for pk, level in sorted(levels.items())])
