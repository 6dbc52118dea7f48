"""The geometry of the graph and of the charts."""

import itertools
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import pytest

from planstore import TaskStatus
from planstore.web import charts, graph, states

SHAPES = {
    "apart": lambda n, dice: [],
    "chain": lambda n, dice: range(max(n - 1, 0), n),
    "phases": lambda n, dice: range(max(n // 15 - 1, 0) * 15, n // 15 * 15),
    "dense": lambda n, dice: range(n),
    "tangle": lambda n, dice: dice.sample(range(n), min(n, dice.randrange(4))),
}


def drawn(size, shape, failed=(), **options):
    dice = random.Random(size)
    edges = {f"{n}": list(map(str, SHAPES[shape](n, dice))) for n in range(size)}
    tasks = [
        SimpleNamespace(
            id=id,
            status=TaskStatus.FAILED if id in failed else TaskStatus.PENDING,
            unmet_dependencies=len(ids),
        )
        for id, ids in edges.items()
    ]
    return graph.lay_out([(t, states.of_task(t)) for t in tasks], edges, **options), edges


@pytest.mark.parametrize("shape", SHAPES)
def test_300_tasks_are_each_drawn_or_counted_and_no_boxes_overlap(shape):
    picture, edges = drawn(300, shape, finished=7)
    past, *boxes = picture.boxes
    assert past.label == "7 tasks finished"
    assert sum(1 if box.task else int(box.label.split()[0]) for box in boxes) == 300
    for a, b in itertools.combinations(picture.boxes, 2):
        assert abs(a.x - b.x) > a.WIDTH or abs(a.y - b.y) > a.height
    assert all(0 < box.y < picture.height - box.height < 1500 for box in boxes)
    left_of = {box.task.id: box.x for box in boxes if box.task}
    assert all(left_of.get(other, 0) < left_of[id] for id in left_of for other in edges[id])
    assert len("".join(picture.arrows + picture.lines)) < 100_000


def test_what_needs_a_person_is_not_folded_away():
    picture, _ = drawn(300, "apart", failed=["250"])
    assert [box.task.id for box in picture.boxes if box.state.look == "failed"] == ["250"]


@pytest.mark.parametrize("size", range(2, 18))
def test_the_edges_drawn_imply_just_the_dependencies(size):
    picture, edges = drawn(size, "tangle", most_rows=size)

    def behind(box):
        ids = {source.task.id for source in box.sources if source.task}
        return ids.union(*map(behind, box.sources))

    def needs(id):
        return set(edges[id]).union(*map(needs, edges[id]))

    assert {box.task.id: behind(box) for box in picture.boxes} == {id: needs(id) for id in edges}


@pytest.mark.parametrize(
    ("cost", "labels"),
    [
        (None, "$0.00 $0.50 $1.00"),
        ("0.0007", "$0.0000 $0.0002 $0.0004 $0.0006 $0.0008"),
        ("4", "$0 $1 $2 $3 $4"),
        ("2100", "$0 $1,000 $2,000 $3,000"),
    ],
)
def test_an_axis_of_dollars_has_round_ticks(cost, labels):
    scale = charts.scale_for([], cost and Decimal(cost))
    assert [tick.label for tick in scale.ticks] == labels.split()
    assert scale.of(cost and Decimal(cost)) <= scale.ticks[-1].at == 100


@pytest.mark.parametrize("seconds", [0, 1, 50, 4000, 90_000, 10**8])
def test_attempts_that_overlap_get_rows_of_their_own(seconds):
    start, unit = datetime(2026, 3, 7, 22, 1, 1, tzinfo=UTC), timedelta(seconds=seconds)
    attempts = [
        SimpleNamespace(
            provider="claude", worker_id=id, claimed_at=start + a * unit, ended_at=start + b * unit
        )
        for id, a, b in (("w", 0, 2), ("w", 1, 3), ("w", 2, 4), ("v", 3, 4))
    ]
    timeline = charts.timeline(attempts, None)
    rows = [list(map(len, lane.rows)) for lane in timeline.lanes]
    assert rows == ([[2, 1], [1]] if seconds else [[3], [1]])
    assert 2 <= len({tick.label for tick in timeline.ticks}) == len(timeline.ticks) <= 8
    assert all(0 <= tick.at <= 100 for tick in timeline.ticks)
