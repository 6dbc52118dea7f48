"""The table that `plan import --dry-run` shows."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter

from planstore.cli import output
from planstore.records import Task, TaskStatus

_MOST_NAMED = 3


def show(tasks: Sequence[Task], edges: Mapping[str, Sequence[str]]) -> None:
    """List the tasks in the order in which one worker would come to them."""
    by_id = {task.id: task for task in tasks}
    rows = []
    for task in _in_running_order(by_id, edges):
        waits_for = [id for id in edges[task.id] if by_id[id].status != TaskStatus.DONE]
        rows.append((task.id, output.status(_state(task)), _names(waits_for), task.description))
    output.table(rows, ("TASK", "STATE", "WAITS FOR", "DESCRIPTION"), uncut=[0, 1])


def _in_running_order(
    tasks: Mapping[str, Task], edges: Mapping[str, Sequence[str]]
) -> Iterator[Task]:
    """What is done comes first. `edges` has the tasks in the order of their creation."""
    positions = {id: position for position, id in enumerate(edges)}
    sorter = TopologicalSorter(edges)
    sorter.prepare()
    ready: list[tuple[bool, int, int, str]] = []
    while sorter.is_active():
        for task in (tasks[id] for id in sorter.get_ready()):
            needs_worker = task.status != TaskStatus.DONE and not task.milestone
            urgency = -task.priority if needs_worker else 0
            heapq.heappush(ready, (needs_worker, urgency, positions[task.id], task.id))
        id = heapq.heappop(ready)[-1]
        sorter.done(id)
        yield tasks[id]


def _state(task: Task) -> str:
    if task.status != TaskStatus.PENDING:
        return task.status
    if task.milestone:
        return "milestone"
    return "waits" if task.unmet_dependencies or task.start_after else "ready"


def _names(ids: Sequence[str]) -> str:
    more = f" +{len(ids) - _MOST_NAMED:,}" if len(ids) > _MOST_NAMED else ""
    return ", ".join(ids[:_MOST_NAMED]) + more
