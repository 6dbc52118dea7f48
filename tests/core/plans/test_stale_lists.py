"""What was approved, answered or done for one version of the work does not count for another."""

from dataclasses import replace
from datetime import timedelta

import pytest

from planstore import InvalidInput, InvalidState, Store, TaskSpec
from planstore.testing import WorkerFactory

from support.filled import rows
from support.watching import ids

COPY = TaskSpec("copy", "Copy the rows")
DROP = TaskSpec("drop", "Drop the table", depends_on=["copy"], requires_approval=True)
TELL = TaskSpec("tell", "Tell the users", depends_on=["drop"])
UNTIED = replace(TELL, depends_on=[])


@pytest.mark.parametrize(
    ("listed", "harm"),
    [
        ([replace(DROP, depends_on=[]), TELL], "cancel the running task 'copy'"),
        ([COPY, replace(DROP, requires_approval=False), TELL], "remove the gate 'drop'"),
        ([COPY, UNTIED], "remove the gate 'drop'"),
        ([COPY, replace(DROP, done=True), TELL], "tick the gate 'drop'"),
        ([COPY, DROP, replace(TELL, done=True)], "let 'tell' past its gate"),
        ([COPY, DROP, UNTIED], "let 'tell' past its gate"),
    ],
)
def test_a_sync_that_does_harm_must_be_forced(store, plan, worker, listed, harm):
    store.plans.sync(plan, [COPY, DROP, TELL])
    store.claims.next(worker)
    before = rows(store)
    for dry_run in (True, False):
        with pytest.raises(InvalidState, match=harm):
            store.plans.sync(plan, listed, dry_run=dry_run)
    assert rows(store) == before
    assert store.plans.sync(plan, listed, force=True)


def test_what_stays_behind_its_gate_or_was_approved_needs_no_force(store, plan):
    store.plans.sync(plan, [COPY, DROP, TELL])
    between = TaskSpec("wait", "Wait a day", depends_on=["drop"])
    assert store.plans.sync(plan, [COPY, DROP, between, replace(TELL, depends_on=["wait"])])
    assert store.plans.sync(plan, [COPY, DROP]).cancelled == ["tell", "wait"]
    store.tasks.approve(plan, "drop")
    assert store.plans.sync(plan, [COPY, replace(DROP, done=True)]).completed == ["drop"]


def test_a_tick_from_before_a_review_does_not_complete_the_rework(store, plan, worker):
    review = TaskSpec("review", "Review", depends_on=["copy"])
    store.plans.sync(plan, [COPY, review])
    store.claims.complete(store.claims.next(worker))
    store.claims.send_back(store.claims.next(worker), ["copy"], "It loses rows")
    assert store.plans.sync(plan, [replace(COPY, done=True), review]).kept == ["copy"]
    assert ids(store.tasks.ready(plan)) == ["copy"]


def test_a_retry_waits_for_a_dependency_that_came_while_it_ran(store, plan, worker):
    store.plans.sync(plan, [COPY])
    claim = store.claims.next(worker)
    listed = [TaskSpec("backup", "Back up"), replace(COPY, depends_on=["backup"])]
    assert store.plans.sync(plan, listed).changed == {"copy": ["depends_on"]}
    assert not store.plans.sync(plan, listed)
    store.claims.fail(claim, "Red")
    assert ids(store.tasks.ready(plan)) == ["backup"]


@pytest.mark.parametrize("by_hand", [False, True])
def test_other_work_under_a_used_id_is_refused(store, plan, worker, by_hand):
    if by_hand:
        store.tasks.create(plan, COPY)
    else:
        store.plans.sync(plan, [COPY])
        store.claims.complete(store.claims.next(worker))
    other = replace(COPY, description="Send an invoice")
    with pytest.raises(InvalidState, match=f"new id, or {'edit' if by_hand else 'reopen'} it"):
        store.plans.sync(plan, [other])
    if not by_hand:
        store.tasks.reopen(plan, "copy")
        assert store.plans.sync(plan, [other]).changed == {"copy": ["description"]}


@pytest.mark.parametrize("by_sync", [False, True])
def test_an_approval_goes_with_a_milestones_dependency(store, plan, by_sync):
    stage = TaskSpec("stage", "Stage", milestone=True, depends_on=["copy"])
    ship = replace(DROP, depends_on=["stage"])
    store.plans.sync(plan, [COPY, stage, ship])
    store.tasks.create(plan, replace(ship, id="mine"))
    for id in ("drop", "mine"):
        store.tasks.approve(plan, id)
    if by_sync:
        changes = store.plans.sync(plan, [COPY, replace(stage, depends_on=[]), ship])
        assert changes.regated == ["drop", "mine"]
    else:
        store.tasks.remove_dependency(plan, "stage", "copy")
    assert ids(store.tasks.list(plan, ["ready_pending_approval"])) == ["drop", "mine"]


def test_an_approval_goes_with_reopened_work_whatever_the_clock_did(
    store, url, plan, worker, clock
):
    store.plans.sync(plan, [COPY, DROP])
    store.claims.complete(store.claims.next(worker))
    with Store.open(url, clock=lambda: clock() - timedelta(minutes=1)) as behind:
        behind.tasks.approve(plan, "drop")
    store.tasks.reopen(plan, "copy")
    assert store.tasks.get(plan, "drop").approved_at is None


@pytest.mark.parametrize("by_sync", [False, True])
@pytest.mark.parametrize("field", ["description", "input", "acceptance", "priority"])
def test_new_instructions_end_the_run_and_its_answers(store, plan, worker, field, by_sync):
    store.plans.sync(plan, [COPY])
    run = store.runs.start(claim := store.claims.next(worker))
    store.claims.ask(claim, "May I?")
    store.tasks.answer(plan, "copy", "Yes")
    change = {field: 5 if field == "priority" else "Copy the rows to production"}
    if by_sync:
        store.plans.sync(plan, [replace(COPY, **change)])
    else:
        store.tasks.update(plan, "copy", **change)

    claim, is_same_work = store.claims.next(worker), field == "priority"
    assert (store.runs.start(claim).id == run.id) == is_same_work
    assert store.claims.ask(claim, "May I?") == ("Yes" if is_same_work else None)


def test_a_person_approves_and_answers_only_what_they_saw(store, plan, worker):
    store.plans.sync(plan, [COPY, DROP])
    seen = store.tasks.get(plan, "drop")
    current = store.tasks.update(plan, "drop", description="Drop every table", input=[1])
    with pytest.raises(InvalidState, match=r"changed since it was seen \(description, input\)"):
        store.tasks.approve(plan, "drop", seen=seen)
    with pytest.raises(InvalidInput, match="which is another"):
        store.tasks.approve(plan, "drop", seen=store.tasks.get(plan, "copy"))
    store.tasks.update(plan, "drop", priority=1)
    assert store.tasks.approve(plan, "drop", seen=current)

    store.claims.ask(store.claims.next(worker), "In production?")
    with pytest.raises(InvalidState, match="now asks something else"):
        store.tasks.answer(plan, "copy", "Yes", question="In staging?")
    store.tasks.answer(plan, "copy", "No", question="In production?")


@pytest.mark.parametrize("by_hand", [False, True])
def test_rework_never_goes_to_its_reviewer(store, plan, worker, by_hand):
    codex, review = (
        WorkerFactory(provider="codex"),
        TaskSpec("review", "R", different_from=["copy"]),
    )
    store.plans.sync(plan, [COPY, review, TaskSpec("test", "Test", depends_on=["review"])])
    store.claims.complete(store.claims.next(worker))
    store.claims.complete(store.claims.next(codex))
    if by_hand:
        store.tasks.reopen(plan, "copy", cascade=True)
    else:
        store.claims.send_back(store.claims.next(worker), ["copy", "review"], "Red")

    assert store.claims.next(codex) is None
    store.claims.complete(store.claims.next(worker))
    assert store.claims.next(worker) is None
    assert store.claims.next(codex).task_id == "review"


def test_rework_avoids_the_only_provider_that_may_review_it(store, plan, worker):
    review = TaskSpec("review", "Review", different_from=["copy"], providers=["codex"])
    store.plans.sync(plan, [COPY, review])
    store.claims.complete(store.claims.next(worker))
    store.tasks.reopen(plan, "copy")
    assert store.claims.next(WorkerFactory(provider="codex")) is None
