"""Finding tasks across plans."""

import pytest

from planstore import InvalidInput, PlanNotFound, ProjectNotFound, TaskSpec
from planstore.testing import PlanFactory, ProjectFactory, TaskFactory

from support.watching import ids


def pages(store, *arguments, **filters):
    page = store.tasks.find(*arguments, **filters)
    while page:
        yield page
        page = store.tasks.find(*arguments, after=page[-1], **filters)


def test_pages_cover_every_plan_in_scope_once(store):
    ours, theirs = ProjectFactory.create_batch(2)
    for number, project in enumerate([ours, theirs, ours, ours]):
        tasks = [TaskSpec(f"{number}{letter}", "Work") for letter in "zya"]
        store.plans.create(project, f"p{number}", "P", tasks=tasks)
    plans = sorted(store.plans.list(), key=lambda plan: plan.id)

    for project in (None, ours):
        in_scope = [plan for plan in plans if project is None or plan.project_id == ours.id]
        expected = [task for plan in in_scope for task in store.tasks.list(plan)]
        for limit in (1, 2, 100):
            found = list(pages(store, project, limit=limit))
            assert [task for page in found for task in page] == expected
            assert {len(page) for page in found[:-1]} <= {limit}
    assert store.tasks.find(plan_id=plans[1]) == store.tasks.list(plans[1])


def test_a_change_between_pages_repeats_and_skips_nothing(store):
    plans = sorted(PlanFactory.create_batch(2), key=lambda plan: plan.id)
    first, second = (ids(TaskFactory.create_batch(3, plan=plan)) for plan in plans)
    (after,) = store.tasks.find(statuses=["pending"], limit=1)
    store.tasks.skip(after.plan_id, after.id)
    store.tasks.update(plans[1], second[2], priority=9)
    assert ids(store.tasks.find(statuses=["pending"], after=after)) == first[1:] + second
    store.plans.delete(plans[0])
    assert ids(store.tasks.find(after=after)) == second


def test_text_is_plain_and_in_any_letter_case(store, plan):
    texts = ["100% done", "a_b", "a\\b", "ÉCOLE", "e\u0301cole", "Straße", "ΟΔΟΣ", "it's", "axb"]
    for number, text in enumerate(texts):
        TaskFactory(plan=plan, id=f"T{number}", description=text)
    for text, expected in {
        "%": [0],
        "a_b": [1],
        "\\": [2],
        "école": [3, 4],
        "ecole": [],
        "STRASSE": [5],
        "οδος": [6],
        "'": [7],
        "t8": [8],
        ".*": [],
    }.items():
        assert ids(store.tasks.find(text=text)) == [f"T{number}" for number in expected], text


def test_filters_narrow_each_other(store, plan):
    TaskFactory(plan=plan, id="both", labels=["ui", "bug"])
    TaskFactory(plan=plan, id="done", labels=["ui", "bug"], done=True)
    TaskFactory(plan=plan, id="near", labels=["UI", "bugs"])
    TaskFactory.create_batch(30, plan=plan)
    TaskFactory(plan=plan, id="last", labels=["ui"])
    assert ids(store.tasks.find(labels=["ui"], limit=3)) == ["both", "done", "last"]
    assert ids(store.tasks.find(labels=["bug", "ui"], statuses=["pending"])) == ["both"]
    assert ids(store.tasks.find(text="LAST", limit=1)) == ["last"]
    assert store.tasks.find(statuses=[]) == []


def test_claimable_is_what_explain_says(store, plan):
    TaskFactory(plan=plan, id="free")
    TaskFactory(plan=plan, running=True, resources=["src"])
    TaskFactory(plan=plan, resources=["src/a"])
    TaskFactory(plan=plan, depends_on=["free"])
    TaskFactory(plan=plan, gated=True)
    TaskFactory(plan=plan, requires=["gpu"])
    TaskFactory(plan__status="paused")
    assert ids(store.tasks.find(claimable=True)) == ["free"]
    assert store.tasks.find(claimable=False) == [t for t in store.tasks.find() if t.id != "free"]


def test_bad_filters_are_refused(store, plan):
    for error, filters in [
        (ProjectNotFound, {"project_id": "nobody"}),
        (PlanNotFound, {"plan_id": "nobody"}),
        (InvalidInput, {"project_id": ProjectFactory(), "plan_id": plan}),
        (InvalidInput, {"statuses": ["finished"]}),
        (InvalidInput, {"labels": "ui"}),
        (InvalidInput, {"after": "task-1"}),
        (InvalidInput, {"limit": 0}),
    ]:
        with pytest.raises(error):
            store.tasks.find(**filters)
