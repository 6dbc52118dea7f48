"""The cycle check.

Every task has a level, higher than those of the tasks that it waits for. An edge that points down
can close no cycle and needs no search. For any other, either its start is raised or its end is
lowered. Both are tried in step and the first to finish wins, so the cost is that of the smaller
side. A search that reaches the other side has found a cycle.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from sqlalchemy import Executable, select, update

from planstore.core.tasks import readiness
from planstore.core.tasks.specs import dependencies_first
from planstore.db.sql import among
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.errors import DependencyCycle
from planstore.models import Dependency, Task

#: For the key of each task whose level must change, its new level.
Levels = dict[int, int]

_UP, _DOWN = 1, -1
_LONGEST_SEARCH = 1000  # Past this many queries, reading the whole graph at once is cheaper.


class _Node(NamedTuple):
    pk: int
    id: str
    level: int


_NODES = select(*columns_of(_Node, Task))


@query(_Node)
def _nodes_by_key(pks: Collection[int]) -> Executable:
    return _NODES.where(among(Task.pk, pks))


@query(_Node)
def _dependants(pk: int) -> Executable:
    return _NODES.join(Dependency, Dependency.task_pk == Task.pk).where(
        Dependency.depends_on_pk == pk
    )


@query(_Node)
def _dependencies(pk: int) -> Executable:
    return _NODES.join(Dependency, Dependency.depends_on_pk == Task.pk).where(
        Dependency.task_pk == pk
    )


@query(_Node)
def _nodes_of_plan(plan_id: str) -> Executable:
    return _NODES.where(Task.plan_id == plan_id)


@command
def _set_level(task_pk: int, level: int) -> Executable:
    return update(Task).where(Task.pk == task_pk).values(level=level)


def levels_after_linking(
    tx: Transaction, plan_id: str, task_pks: Collection[int], target_pks: Collection[int]
) -> Levels:
    """What must change now that each task has an edge to each target, or `DependencyCycle`."""
    tasks, targets = _nodes_by_key.all(tx, task_pks), _nodes_by_key.all(tx, target_pks)
    if min(task.level for task in tasks) > max(target.level for target in targets):
        return {}
    searches = (_push(tx, tasks, targets, _UP), _push(tx, targets, tasks, _DOWN))
    for _ in range(_LONGEST_SEARCH):
        for search in searches:
            if (levels := next(search)) is not None:
                return levels
    return levels_of_plan(tx, plan_id)


def levels_of_plan(tx: Transaction, plan_id: str) -> Levels:
    """What must change in a whole plan, or `DependencyCycle`."""
    nodes = {node.pk: node for node in _nodes_of_plan.all(tx, plan_id)}
    graph = defaultdict(list)
    for edge in readiness.edges_of_plan.all(tx, plan_id):
        if edge.depends_on_pk in nodes:
            graph[nodes[edge.task_pk].id].append(nodes[edge.depends_on_pk].id)
    levels = {node.id: node.level for node in nodes.values()}
    for id in dependencies_first(graph):
        levels[id] = max([levels[id], *(levels[other] + 1 for other in graph.get(id, ()))])
    return {node.pk: levels[node.id] for node in nodes.values() if levels[node.id] != node.level}


def store_levels(tx: Transaction, levels: Mapping[int, int]) -> None:
    """Give tasks their new levels."""
    with _set_level.many(tx) as set_level:
        for pk, level in sorted(levels.items()):
            set_level(pk, level)


def check_plan(tx: Transaction, plan_id: str) -> None:
    """Restore the levels of a whole plan, or raise `DependencyCycle`."""
    store_levels(tx, levels_of_plan(tx, plan_id))


def _push(
    tx: Transaction, movers: Collection[_Node], fixed: Collection[_Node], direction: int
) -> Iterator[Levels | None]:
    """Push `movers` past `fixed`. Yields None after each query, and at last the new levels.

    It works in heights, which are levels times the direction, so that it always pushes up.
    """

    def height(node: _Node) -> int:
        return direction * node.level

    neighbours = _dependants if direction == _UP else _dependencies
    fixed_pks, above_fixed = {node.pk for node in fixed}, max(map(height, fixed)) + 1
    new_heights = {node.pk: above_fixed for node in movers if height(node) < above_fixed}
    pushed_by: dict[str, str] = {}
    # In the order of their old heights, each task is visited once, after all that push it.
    queue = sorted((height(node), node) for node in movers if node.pk in new_heights)
    while queue:
        _, node = heapq.heappop(queue)
        for neighbour in neighbours.all(tx, node.pk):
            if neighbour.pk in fixed_pks:
                raise _cycle([neighbour.id, node.id], pushed_by, direction)
            if new_heights.get(neighbour.pk, height(neighbour)) <= new_heights[node.pk]:
                if neighbour.pk not in new_heights:
                    heapq.heappush(queue, (height(neighbour), neighbour))
                new_heights[neighbour.pk] = new_heights[node.pk] + 1
                pushed_by[neighbour.id] = node.id
        if queue:
            yield None
    yield {pk: direction * new_height for pk, new_height in new_heights.items()}


def _cycle(path: list[str], pushed_by: Mapping[str, str], direction: int) -> DependencyCycle:
    """Follow the pushes back from the end of `path` to the mover that began them."""
    while path[-1] in pushed_by:
        path.append(pushed_by[path[-1]])
    closed = [path[-1], *path]
    return DependencyCycle(closed if direction == _UP else closed[::-1])
