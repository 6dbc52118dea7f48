"""Plans as graphs: creating them, adding edges, and decomposing tasks."""

import random
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import pytest

from planstore import (
    ClaimLost,
    DependencyCycle,
    DuplicateTask,
    InvalidInput,
    InvalidState,
    Store,
    TaskNotFound,
    TaskSpec,
)
from planstore.testing import ClaimFactory, ProjectFactory, TaskFactory

from support.processes import race
from support.watching import ids, now, statements


def spec(id, *depends_on, **more):
    return TaskSpec(id, f"Do {id}", depends_on=depends_on, **more)


def create(store, specs):
    return store.plans.create(ProjectFactory().id, "graph", "Graph", tasks=specs, status="active")


def test_tasks_may_come_in_any_order(store):
    plan = create(store, [spec("c", "b", "a", "a"), spec("b", "a"), spec("a", done=True)])
    assert store.tasks.dependencies(plan.id) == {"c": ["b", "a"], "b": ["a"], "a": []}
    assert ids(store.tasks.ready(plan.id)) == ["b"]


@pytest.mark.parametrize(
    ("specs", "error", "named"),
    [
        ([spec("a", "ghost")], TaskNotFound, "'a' names 'ghost'"),
        ([spec("a", parent_task_id="ghost")], InvalidInput, "'ghost'"),
        ([spec("a"), spec("a")], DuplicateTask, "'a'"),
        ([spec("a", "a")], DependencyCycle, "'a' -> 'a'"),
        ([spec("a", "b"), spec("b", "c"), spec("c", "a")], DependencyCycle, "'b' -> 'c'"),
        ([spec("a", parent_task_id="a")], InvalidInput, "'a' would be its own ancestor"),
        ([TaskSpec("a", " ")], InvalidInput, "'a': description"),
        ([TaskSpec("a", "A", depends_on="fine")], InvalidInput, "must be a list"),
        ([spec("a\x00")], InvalidInput, "NUL"),
        ([{"id": "a"}], InvalidInput, "TaskSpec"),
    ],
)
def test_a_bad_graph_is_refused_whole(store, specs, error, named):
    with pytest.raises(error, match=named):
        create(store, [spec("fine"), *specs])
    assert store.plans.list() == store.events.recent(None) == []


def test_a_task_joins_a_stored_plan(store, plan):
    TaskFactory(plan=plan, id="done", done=True)
    TaskFactory(plan=plan, id="open")
    task = store.tasks.create(plan.id, spec("new", "done", "open", resources=["./src//a/"]))

    assert (task.unmet_dependencies, task.resources) == (1, ("src/a",))
    assert [event.kind for event in store.events.recent(None)] == ["task.created"]
    with pytest.raises(DuplicateTask):
        store.tasks.create(plan.id, spec("open"))


def test_ids_are_only_text(store):
    names = [
        "'; DROP TABLE planstore_tasks; --",
        '"\\',
        "%s :x ?",
        "1",
        "01",
        "{a,b}",
        "NULL",
        "🙂",
    ]
    plan = create(store, [spec(name) for name in names])
    store.tasks.create(plan.id, spec("last", *names))
    assert store.tasks.dependencies(plan.id)["last"] == names


def test_only_a_task_that_has_yet_to_run_takes_an_edge(store, plan):
    target = TaskFactory(plan=plan)
    for state in ("running", "done", "skipped", "decomposed"):
        with pytest.raises(InvalidState, match=state):
            store.tasks.add_dependency(plan.id, TaskFactory(plan=plan, status=state).id, target.id)
    task = TaskFactory(plan=plan)
    for _ in range(2):
        store.tasks.add_dependency(plan.id, task.id, target.id)
    assert now(store, task).unmet_dependencies == 1


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 2))])
def test_the_cycle_check_agrees_with_a_plain_search(store, seed):
    chance, names = random.Random(seed), [f"t{n}" for n in range(20)]
    plan, graph = create(store, map(spec, names)), {name: set() for name in names}
    for _ in range(120):
        task, target = chance.choice(names), chance.choice(names)
        wanted = graph | {task: graph[task] | {target}}
        try:
            TopologicalSorter(wanted).prepare()
        except CycleError:
            with pytest.raises(DependencyCycle) as raised:
                store.tasks.add_dependency(plan.id, task, target)
            path = raised.value.path
            assert path[0] == path[-1]
            assert all(later in wanted[earlier] for earlier, later in pairwise(path))
        else:
            store.tasks.add_dependency(plan.id, task, target)
            graph = wanted
    assert {id: set(to) for id, to in store.tasks.dependencies(plan.id).items()} == graph


@pytest.mark.sqlite
@pytest.mark.parametrize("size", [5000, pytest.param(100_000, marks=pytest.mark.long)])
def test_a_long_chain_needs_no_recursion(store, size):
    plan = create(store, (spec(f"{n}", *[f"{n + 1}"][: n + 1 < size]) for n in range(size)))
    assert ids(store.tasks.ready(plan.id)) == [f"{size - 1}"]
    with pytest.raises(DependencyCycle) as raised:
        store.tasks.add_dependency(plan.id, f"{size - 1}", "0")
    assert len(raised.value.path) == size + 1
    assert len(str(raised.value)) < 500


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("size", [40, pytest.param(200, marks=pytest.mark.long)])
def test_each_edge_along_a_chain_costs_the_same(store, direction, size):
    names = [f"{n}" for n in range(size)]
    plan, costs = create(store, map(spec, names)), []
    for earlier, later in list(pairwise(names))[::direction]:
        with statements(store) as seen:
            store.tasks.add_dependency(plan.id, later, earlier)
        costs.append(len(seen))
    assert max(costs) <= costs[0] + 1


def test_of_two_opposite_edges_added_at_once_one_is_a_cycle(store, url):
    plan = create(store, [spec(f"{side}{n}") for side in "ab" for n in range(10)])

    def add(number, go):
        paths = []
        with Store.open(url) as mine:
            for n in range(10):
                go()
                try:
                    mine.tasks.add_dependency(plan.id, *[f"a{n}", f"b{n}"][:: 1 - 2 * number])
                except DependencyCycle as cycle:
                    paths.append(sorted(set(cycle.path)))
        return paths

    first, second = race(2, add)
    assert sorted(first + second) == [[f"a{n}", f"b{n}"] for n in range(10)]


def test_dependencies_completing_at_once_make_a_task_ready_once(store, url, plan):
    pairs = [ClaimFactory.create_batch(2, task__plan=plan) for _ in range(10)]
    joins = [TaskFactory(depends_on=[claim.task for claim in pair]) for pair in pairs]

    def complete(number, go):
        with Store.open(url) as mine:
            return [
                id for pair in pairs for id in ids((go(), mine.claims.complete(pair[number]))[1])
            ]

    first, second = race(2, complete)
    assert sorted(first + second) == sorted(ids(joins))


def test_an_edge_added_while_its_target_completes_is_met(store, url, plan):
    pairs = [(TaskFactory(plan=plan).id, ClaimFactory(task__plan=plan)) for _ in range(10)]

    def act(number, go):
        with Store.open(url) as mine:
            for task_id, claim in pairs:
                go()
                if number:
                    mine.claims.complete(claim)
                else:
                    mine.tasks.add_dependency(plan.id, task_id, claim.task_id)

    race(2, act)
    assert ids(store.tasks.ready(plan.id)) == [task_id for task_id, _ in pairs]


def test_what_waits_for_a_decomposed_task_now_or_later_waits_for_its_parts(store, worker):
    plan = create(store, [spec("whole"), spec("before", "whole"), spec("linked", priority=-1)])
    parts = store.claims.decompose(store.claims.next(worker.id), [spec("x"), spec("y", "x")])
    assert [(part.id, part.parent_task_id) for part in parts] == [("x", "whole"), ("y", "whole")]
    store.claims.decompose(store.claims.next(worker.id), [spec("deep")])
    store.tasks.create(plan.id, spec("after", "whole"))
    store.tasks.add_dependency(plan.id, "linked", "whole")

    assert ids(store.claims.complete(store.claims.next(worker.id))) == ["y"]
    assert ids(store.claims.complete(store.claims.next(worker.id))) == ["before", "linked", "after"]


def test_a_bad_decomposition_leaves_the_claim_good(store, worker):
    plan = create(store, [spec("whole"), spec("next", "whole")])
    claim = store.claims.next(worker.id)
    for parts, error in [
        ([spec("part", "next")], DependencyCycle),
        ([spec("part", "whole")], DependencyCycle),
        ([spec("next")], DuplicateTask),
        ([], InvalidInput),
    ]:
        with pytest.raises(error):
            store.claims.decompose(claim, parts)
    assert store.plans.progress(plan.id).total == 2

    store.claims.decompose(claim, [spec("part")])
    with pytest.raises(ClaimLost):
        store.claims.decompose(claim, [spec("another")])
