"""Lays tasks out in columns, each to the right of those that it waits for.

What would not fit a screen is folded into one box: the rest of a long column, and the late columns.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from statistics import fmean
from typing import NamedTuple

from planstore import Task
from planstore.display import units
from planstore.web.states import DONE, WAITING, State

_BOX_WIDTH, _BOX_HEIGHT = 196, 52
_COLUMN_GAP, _ROW_GAP, _MARGIN = 56, 10, 4
_MOST_COLUMNS, _MOST_ROOM_ABOVE = 20, 125
#: In a column that is too long, these keep their boxes before the others.
_SHOWN_FIRST = ("question", "approval", "failed", "held", "running", "cancelled", "queued")


@dataclass(eq=False)
class Box:
    """A task, or with no task, a fold. With no state either, it is room for a long edge to pass."""

    WIDTH = _BOX_WIDTH

    state: State | None = None
    task: Task | None = None
    label: str = ""
    sources: set["Box"] = field(default_factory=set)
    x: int = 0
    y: int = 0

    @property
    def height(self) -> int:
        """Its height in pixels."""
        return _BOX_HEIGHT if self.state else 0

    @property
    def middle(self) -> int:
        """The height at which its edges begin and end."""
        return self.y + self.height // 2


class Graph(NamedTuple):
    """A drawing. `arrows` and `lines` are SVG paths, and `joints` are where edges are bundled."""

    width: int
    height: int
    boxes: list[Box]
    arrows: list[str]
    lines: list[str]
    joints: list[tuple[int, int]]


def lay_out(
    tasks: Sequence[tuple[Task, State]],
    waits_for: Mapping[str, Collection[str]],
    *,
    finished: int = 0,
    most_rows: int = 10,
) -> Graph:
    """The graph of these tasks. So many `finished` ones, which are not among them, get one box."""
    boxes = {task.id: Box(state, task) for task, state in tasks}
    for task, _ in tasks:
        boxes[task.id].sources = {boxes[id] for id in waits_for.get(task.id, ()) if id in boxes}
    columns = _in_columns(list(boxes.values()))
    if finished:
        past = Box(DONE, label=f"{units.count(finished, 'task')} finished")
        for box in columns[0] if columns else ():
            if box.task and waits_for.get(box.task.id) and not box.task.unmet_dependencies:
                box.sources = {past}
        columns.insert(0, [past])
    _fold(columns, most_rows)
    _make_room_for_long_edges(columns)
    height = _place(columns)
    width = max(len(columns), 1) * (_BOX_WIDTH + _COLUMN_GAP) - _COLUMN_GAP + 2 * _MARGIN
    graph = Graph(width, height, [b for column in columns for b in column if b.state], [], [], [])
    for column in columns:
        _draw_edges_into(column, graph)
    return graph


def _in_columns(boxes: Sequence[Box]) -> list[list[Box]]:
    """It also drops each edge that a longer way implies."""
    depth: dict[Box, int] = {}
    ancestors: dict[Box, set[Box]] = {}
    for box in TopologicalSorter({each: each.sources for each in boxes}).static_order():
        implied = set[Box]().union(*(ancestors[source] for source in box.sources))
        ancestors[box] = implied | box.sources
        box.sources -= implied
        depth[box] = max((depth[source] + 1 for source in box.sources), default=0)
    columns: list[list[Box]] = [[] for _ in range(max(depth.values(), default=-1) + 1)]
    for box in boxes:
        columns[depth[box]].append(box)
    return columns


def _fold(columns: list[list[Box]], most_rows: int) -> None:
    fold_of: dict[Box, Box] = {}

    def fold(boxes: Sequence[Box], words: str) -> Box:
        sources = set[Box]().union(*(box.sources for box in boxes)).difference(boxes)
        is_done = all(box.task and box.task.status.has_succeeded for box in boxes)
        folded = Box(DONE if is_done else WAITING, None, f"{len(boxes):,} {words}", sources)
        fold_of.update(dict.fromkeys(boxes, folded))
        return folded

    def rank(box: Box) -> int:
        look = box.state and box.state.look
        return (*_SHOWN_FIRST, look).index(look)

    if len(columns) > _MOST_COLUMNS:
        late = [box for column in columns[_MOST_COLUMNS - 1 :] for box in column]
        columns[_MOST_COLUMNS - 1 :] = [[fold(late, "later tasks")]]
    for column in columns:
        if len(column) > most_rows:
            rest = fold(sorted(column, key=rank)[most_rows - 1 :], "more tasks")
            column[:] = [*(box for box in column if box not in fold_of), rest]
    for box in (box for column in columns for box in column):
        box.sources = {fold_of.get(source, source) for source in box.sources}


def _make_room_for_long_edges(columns: list[list[Box]]) -> None:
    """Afterwards every edge joins two columns that are side by side, so none runs behind a box."""
    for index in range(len(columns) - 1, 1, -1):
        before, passages = columns[index - 1], dict[Box, Box]()
        order = [box for column in columns[: index - 1] for box in column]
        wanted = set[Box]().union(*(box.sources for box in columns[index]))
        for source in (box for box in order if box in wanted):
            passages[source] = Box(sources={source})
        before += passages.values()
        for box in columns[index]:
            box.sources = {passages.get(source, source) for source in box.sources}


def _place(columns: list[list[Box]]) -> int:
    """Sort each column by where its edges come from, centre it, and give the height of all."""
    heights = [sum(box.height + _ROW_GAP for box in column) - _ROW_GAP for column in columns]
    tallest = max(heights, default=0)
    for index, column in enumerate(columns):
        column.sort(
            key=lambda box: (
                bool(box.label),
                fmean([each.middle for each in box.sources] or [tallest]),
            )
        )
        y = _MARGIN + min((tallest - heights[index]) // 2, _MOST_ROOM_ABOVE)
        for box in column:
            box.x, box.y = _MARGIN + index * (_BOX_WIDTH + _COLUMN_GAP), y
            y += box.height + _ROW_GAP
    return tallest + 2 * _MARGIN


def _draw_edges_into(column: Sequence[Box], graph: Graph) -> None:
    """Where several tasks all wait for several others, their edges go through one joint."""
    with_sources: dict[frozenset[Box], list[Box]] = defaultdict(list)
    for box in column:
        if box.sources:
            with_sources[frozenset(box.sources)].append(box)
    for sources, targets in with_sources.items():
        starts = sorted((source.x + _BOX_WIDTH, source.middle) for source in sources)
        if len(sources) > 1 and len(targets) > 1:
            joint = (targets[0].x - _COLUMN_GAP // 2, round(fmean(box.middle for box in targets)))
            if joint not in graph.joints:
                graph.joints.append(joint)
                graph.lines.append(_curves(starts, *joint))
                starts = [joint]
        for box in targets:
            path = _curves(starts, box.x, box.middle)
            if box.state:
                graph.arrows.append(path)
            else:
                graph.lines.append(f"{path}h{_BOX_WIDTH}")


def _curves(starts: Sequence[tuple[int, int]], x: int, y: int) -> str:
    return "".join(f"M{a} {b}C{(a + x) // 2} {b} {(a + x) // 2} {y} {x} {y}" for a, b in starts)
