"""A reviewer sends work back."""

import pytest

from planstore import ClaimLost, InvalidInput, InvalidState, TaskNotFound, TaskSpec
from planstore.testing import ClaimFactory, TaskFactory, WorkerFactory

from support.filled import rows
from support.watching import ids, now


@pytest.fixture
def author(store):
    return WorkerFactory(provider="claude")


@pytest.fixture
def reviewer(store):
    return WorkerFactory(provider="codex")


@pytest.fixture
def review(store, plan, author, reviewer):
    TaskFactory(plan=plan, id="review", different_from=[TaskFactory(plan=plan, id="work")])
    store.claims.complete(store.claims.next(author))
    return store.claims.next(reviewer)


def test_the_reviewer_waits_uncharged_and_then_starts_a_new_run(store, review, author, reviewer):
    store.runs.start(review)
    assert store.claims.send_back(review, ["work"], "Add a test")
    before = rows(store)
    assert store.claims.send_back(review, ["work"], "Add a test")
    with pytest.raises(ClaimLost):
        store.claims.send_back(review, ["work"], "Something else")
    assert rows(store) == before

    waiting = now(store, review)
    assert (waiting.status, waiting.unmet_dependencies, waiting.retry_count) == ("pending", 1, 0)
    assert store.claims.next(reviewer) is None
    rework = store.claims.next(author)
    (note,) = store.claims.context(rework).messages
    assert (note.role, note.content, note.worker_id) == ("reviewer", "Add a test", reviewer.id)
    assert ids(store.claims.complete(rework)) == ["review"]
    assert store.runs.start(store.claims.next(reviewer)).created


def test_past_its_rounds_the_reviewer_is_blocked_until_a_requeue(
    store, plan, review, author, reviewer
):
    assert store.claims.send_back(review, ["work"], "First", max_rounds=1)
    store.claims.complete(store.claims.next(author))
    review = store.claims.next(reviewer)
    for _ in range(2):
        assert not store.claims.send_back(review, ["work"], "Second", max_rounds=1)
    assert [task.status for task in store.tasks.find(plan_id=plan)] == ["done", "blocked"]
    assert "Second" in now(store, review).reason

    store.tasks.requeue(plan, "review")
    assert store.claims.send_back(store.claims.next(reviewer), ["work"], "Third", max_rounds=1)


def test_only_done_ancestors_are_sent_back(store, plan):
    TaskFactory(plan=plan, id="work", done=True)
    TaskFactory(plan=plan, id="stranger", done=True)
    TaskFactory(plan=plan, id="skipped", skipped=True)
    TaskFactory(plan=plan, id="stage", depends_on=["work", "skipped"], milestone=True)
    review = ClaimFactory(task__plan=plan, task__id="review", task__depends_on=["stage"])
    before = rows(store)
    for error, id in [
        (InvalidInput, "stranger"),
        (InvalidInput, "review"),
        (TaskNotFound, "nobody"),
        (InvalidState, "skipped"),
        (InvalidState, "stage"),
    ]:
        with pytest.raises(error):
            store.claims.send_back(review, ["work", id], "Again")
    for none in ([], "work"):
        with pytest.raises(InvalidInput):
            store.claims.send_back(review, none, "Again")
    assert rows(store) == before


@pytest.mark.parametrize("between", [{"milestone": True}, {"done": True}])
def test_the_reviewer_waits_for_an_ancestor_behind_another_task(store, plan, worker, between):
    middle = TaskFactory(depends_on=[TaskFactory(plan=plan, id="work", done=True)], **between)
    review = ClaimFactory(task__plan=plan, task__depends_on=[middle])
    store.claims.send_back(review, ["work"], "Again")
    assert ids(store.tasks.ready(plan)) == ["work"]
    assert ids(store.claims.complete(store.claims.next(worker))) == [review.task_id]


@pytest.mark.parametrize("named", ["work", "stage"])
def test_two_reviewers_send_back_the_same_work(store, plan, review, author, reviewer, named):
    other = WorkerFactory(provider="gemini")
    TaskFactory(plan=plan, id="stage", depends_on=["work"], milestone=True)
    TaskFactory(plan=plan, id="audit", different_from=[named])
    audit = store.claims.next(other)
    store.claims.send_back(review, ["work"], "Style")
    store.claims.send_back(audit, ["work"], "Safety")

    assert store.claims.next(reviewer) is store.claims.next(other) is None
    rework = store.claims.next(author)
    assert [each.content for each in store.claims.context(rework).messages] == ["Style", "Safety"]
    assert ids(store.claims.complete(rework)) == ["review", "audit"]


def test_the_parts_of_the_rework_are_kept_from_the_reviewer_too(store, review, author, reviewer):
    store.claims.send_back(review, ["work"], "Again")
    store.claims.decompose(store.claims.next(author), [TaskSpec("part", "Part")])
    assert store.claims.next(reviewer) is None
    assert store.claims.next(author).task_id == "part"


def test_a_reviewer_that_need_not_differ_may_redo_the_work(store, plan, worker):
    work = TaskFactory(plan=plan, done=True)
    review = ClaimFactory(task__plan=plan, task__depends_on=[work], worker=worker)
    store.claims.send_back(review, [work.id], "Again")
    assert store.claims.next(worker).task_id == work.id


def test_gated_work_that_is_sent_back_needs_approval_again(store, plan, worker):
    work = TaskFactory(plan=plan, approved=True, status="done")
    store.claims.send_back(ClaimFactory(task__plan=plan, task__depends_on=[work]), [work.id], "No")
    assert store.claims.next(worker) is None
    assert now(store, work).status == "ready_pending_approval"
