"""Steps, and the forks that pause inside them."""

import pytest

from planstore import Fork, ForkNotFound, InvalidInput, InvalidState, StepNotFound, WireFrame
from planstore.testing import ClaimFactory


@pytest.fixture
def claim(store):
    claim = ClaimFactory()
    store.runs.start(claim, run_id="run")
    return claim


def test_a_repeated_start_changes_nothing_and_a_different_one_is_refused(store, claim):
    store.steps.start(claim, "a", execution_id="e", stack=[{"x": 1, "y": 2}])
    store.steps.save_stack(claim, "e", ["later"])
    done = store.steps.transition(claim, "e", "completed", output="out", telemetry={"turns": 2})
    store.steps.start(claim, "b")

    assert store.steps.start(claim, "a", execution_id="e", stack=({"y": 2, "x": 1},)) == done
    assert store.steps.start(claim, "a", execution_id="e", stack=["later"]) == done
    assert store.runs.get("run").current_step_id == "b"
    for step_id, stack in [("b", ["later"]), ("a", [])]:
        with pytest.raises(InvalidState, match="differently"):
            store.steps.start(claim, step_id, execution_id="e", stack=stack)


@pytest.mark.parametrize("final", ["completed", "failed"])
def test_completed_and_failed_are_final(store, claim, final):
    step = store.steps.start(claim, "a")
    ended = store.steps.transition(claim, step.id, final, output=1)

    assert store.steps.transition(claim, step.id, final, output=1) == ended
    for status, output in [("running", None), (final, 2)]:
        with pytest.raises(InvalidState, match=final):
            store.steps.transition(claim, step.id, status, output=output)
    with pytest.raises(InvalidState):
        store.steps.save_stack(claim, step.id, ["more"])
    with pytest.raises(StepNotFound):
        store.steps.save_stack(claim, "nothing", [])
    assert store.runs.get("run").outputs == ({"a": 1} if final == "completed" else {})


def test_the_run_follows_a_step_that_suspends_and_resumes(store, claim):
    step = store.steps.start(claim, "a")
    store.steps.transition(claim, step.id, "suspended", head_checkpoint="tree")
    assert store.runs.start(claim).status == "suspended"
    assert store.steps.transition(claim, step.id, "running").head_checkpoint == "tree"
    assert store.runs.get("run").status == "running"
    store.steps.transition(claim, step.id, "interrupted")
    assert store.runs.get("run").open_steps == []


def test_a_rewind_sets_later_outputs_aside_once_its_step_starts(store, claim):
    for step_id in "abc":
        step = store.steps.start(claim, step_id)
        store.steps.transition(claim, step.id, "completed", output=step_id)
    store.steps.start(claim, "d")
    store.runs.update_input(claim, "v2", rewind_to="b")
    store.runs.update_input(claim, "v3")
    assert (store.runs.get("run").rewind_to, len(store.runs.get("run").outputs)) == ("b", 3)

    again = store.steps.start(claim, "b")

    run = store.runs.get("run")
    assert (run.outputs, run.rewind_to, run.open_steps) == ({"a": "a"}, None, [again])
    assert [step.rewound for step in store.steps.list("run")] == [False, True, True, True, False]
    store.runs.update_input(claim, "v4", rewind_to="a")
    store.runs.update_input(claim, "v5", rewind_to=None)
    assert store.runs.get("run").rewind_to is None


def test_two_runs_may_use_the_same_ids(store):
    for name in ("one", "two"):
        claim = ClaimFactory()
        store.runs.start(claim, run_id=name)
        store.steps.start(claim, "a", execution_id="e", stack=[name])
        store.frames.append(claim, WireFrame("m", None, "vendor", b"", name))
        store.forks.suspend(claim, Fork("f", 1, "e", [name]))
    store.forks.resolve(claim, "f#1", "aborted")

    assert store.steps.list("one")[0].stack == ["one"]
    assert store.frames.chain("one", "m")[0].canonical == "one"
    assert store.forks.suspended("one") == [Fork("f", 1, "e", ["one"])]


@pytest.fixture
def forks(store, claim):
    for execution_id in ("e", "other"):
        store.steps.start(claim, "a", execution_id=execution_id)
    pauses = [Fork("f", epoch, "e", [epoch]) for epoch in (3, 1, 2)] + [Fork("g", 1, "other", [])]
    return [store.forks.suspend(claim, fork) for fork in pauses]


def names(forks):
    return " ".join(fork.id for fork in forks)


def test_suspended_forks_are_listed_by_epoch_and_filtered(store, forks):
    assert names(store.forks.suspended("run")) == "f#1 g#1 f#2 f#3"
    assert names(store.forks.suspended("run", fork_ids=["g", "f#2"])) == "g#1 f#2"
    assert (
        names(store.forks.suspended("run", fork_ids=["f", "g"], parent_execution_id="other"))
        == "g#1"
    )
    assert store.forks.suspended("run", fork_ids=[]) == []


def test_resolving_closes_a_forks_epochs_up_to_one(store, claim, forks):
    assert names(store.forks.resolve(claim, "f#2", "resumed")) == "f#1 f#2"
    assert store.forks.resolve(claim, "f#2", "aborted") == []
    assert store.forks.suspend(claim, Fork("f", 1, "e", [1])).status == "resumed"
    assert names(store.forks.suspended("run")) == "g#1 f#3"
    assert names(store.forks.resolve(claim, "f#9", "aborted")) == "f#3"


def test_bad_forks_are_refused(store, claim, forks):
    for id in ("f#2junk", "f", "#1", "f#0", "f#-1", "f#2\n", "f#\u0662"):
        with pytest.raises(InvalidInput):
            store.forks.resolve(claim, id, "resumed")
    with pytest.raises(ForkNotFound):
        store.forks.resolve(claim, "h#1", "resumed")
    with pytest.raises(InvalidState, match="differently"):
        store.forks.suspend(claim, Fork("f", 1, "e", ["changed"]))
    with pytest.raises(StepNotFound):
        store.forks.suspend(claim, Fork("h", 1, "nothing", []))
    assert len(store.forks.suspended("run")) == 4


def test_a_repeat_with_true_for_1_is_no_repeat(store, claim):
    step = store.steps.start(claim, "a")
    store.forks.suspend(claim, Fork("f", 1, step.id, [1]))
    store.steps.transition(claim, step.id, "completed", output={"force": 1})
    with pytest.raises(InvalidState):
        store.forks.suspend(claim, Fork("f", 1, step.id, [True]))
    with pytest.raises(InvalidState):
        store.steps.transition(claim, step.id, "completed", output={"force": True})
