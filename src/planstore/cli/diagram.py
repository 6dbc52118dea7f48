"""A plan as a Mermaid flowchart."""

from collections.abc import Iterator, Mapping, Sequence

from planstore.display.escaping import mermaid
from planstore.records import Task, TaskStatus

MERMAID_EDGE_LIMIT = 500
_LONGEST_LABEL = 40

_FILLS = {
    TaskStatus.DONE: "#b7e4c7",
    TaskStatus.RUNNING: "#a9d6f5",
    TaskStatus.READY_PENDING_APPROVAL: "#ffe8a3",
    TaskStatus.BLOCKED: "#ffc98b",
    TaskStatus.FAILED: "#f5a9a9",
    TaskStatus.PENDING: "#ffffff",
    TaskStatus.READY: "#ffffff",
}
_DEFAULT_FILL = "#dddddd"


def flowchart(tasks: Sequence[Task], edges: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """The lines of the diagram. Nodes are named by number, so no id is ever read as syntax."""
    names = {task.id: f"t{number}" for number, task in enumerate(tasks)}
    yield "flowchart TD"
    for task in tasks:
        words = " ".join(task.description.partition("`accept")[0].split())
        short = words if len(words) <= _LONGEST_LABEL else f"{words[: _LONGEST_LABEL - 3]}..."
        yield f'    {names[task.id]}["{mermaid(task.id)}<br>{mermaid(short)}"]:::{task.status}'
    for task in tasks:
        for target in edges[task.id]:
            yield f"    {names[target]} --> {names[task.id]}"
    for status in sorted({task.status for task in tasks}):
        yield f"    classDef {status} fill:{_FILLS.get(status, _DEFAULT_FILL)},color:#000000"
