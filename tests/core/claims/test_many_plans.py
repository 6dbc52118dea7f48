"""A claim takes the same statements beside many active plans as beside three."""

import pytest

from planstore import TaskSpec

from support.watching import ids, statements

#: A second heartbeat, and lifting the idle limit.
ONLY_IF_SLOW_OR_LARGE = ("UPDATE planstore_workers SET last_heartbeat", "SET LOCAL")


def add_plans(store, project, numbers, obstacle, worker):
    paths = ["src"] if obstacle == "paths" else []
    with store.transaction() as tx:
        for number in numbers:
            tasks = [TaskSpec("a", "A", resources=paths), TaskSpec("b", "B", resources=paths)]
            plan = tx.plans.create(project, f"{number}", "Plan", tasks=tasks, status="active")
            if obstacle == "delays":
                tx.claims.release(tx.claims.next(worker, plan), retry_in=1)
            elif obstacle == "spent plan budgets":
                tx.budgets.set(project, usd=0, plan_id=plan)


@pytest.mark.parametrize(
    ("many", "obstacle", "gets_a_task"),
    [
        (40, "none", True),
        (40, "budget", True),
        (40, "delays", True),
        (40, "spent budget", False),
        (40, "pause", False),
        (40, "paths", False),
        pytest.param(3000, "budget", True, marks=pytest.mark.long),
        pytest.param(3000, "paths", False, marks=pytest.mark.long),
    ],
)
def test_the_statements_are_the_same(store, worker, clock, many, obstacle, gets_a_task):
    project, counts = store.projects.create("App"), []
    if obstacle.endswith("budget"):
        store.budgets.set(project, usd=0 if obstacle == "spent budget" else 100)
    elif obstacle == "pause":
        store.workers.pause("claude", 3600)
    for numbers in (range(3), range(3, many)):
        add_plans(store, project, numbers, obstacle, worker)
        if obstacle == "paths":
            store.claims.next(worker)
        clock.advance(1)
        with statements(store) as seen:
            claim = store.claims.next(worker)
        assert bool(claim) == gets_a_task
        counts.append(len([sql for sql in seen if not sql.startswith(ONLY_IF_SLOW_OR_LARGE)]))
    assert counts[0] == counts[1]


def test_plans_whose_budgets_are_spent_are_passed_over_together(store, worker):
    project = store.projects.create("App")
    add_plans(store, project, range(40), "spent plan budgets", worker)
    store.plans.create(project, "free", "Free", tasks=[TaskSpec("c", "C")], status="active")
    with statements(store) as seen:
        assert ids(store.claims.batch(worker, limit=5)) == ["c"]
    assert len(seen) < 15
