"""What holds for every public call: its documentation, its errors and its limits."""

import inspect
import pickle
from datetime import datetime

import pytest

import planstore
from planstore import Fork, InvalidInput, PlanstoreError, Store, TaskSpec, WireFrame, validation
from planstore.repositories import specs
from planstore.repositories.base import Repository
from planstore.repositories.ledger import frames
from planstore.testing import ProjectFactory

from support.filled import fill, rows


def calls(store):
    for noun, repository in vars(store).items():
        if isinstance(repository, Repository):
            for name in (name for name in vars(type(repository)) if not name.startswith("_")):
                yield f"{noun}.{name}", getattr(repository, name)
    for name in ("status", "check", "prune"):
        yield name, getattr(store, name)


def test_every_call_says_what_it_raises():
    with Store.open(":memory:") as store:
        assert [name for name, call in calls(store) if "raises" not in call.__doc__.lower()] == []


def test_every_exported_name_exists_and_every_error_pickles():
    for thing in (getattr(planstore, name) for name in planstore.__all__):
        if isinstance(thing, type) and issubclass(thing, Exception):
            error = thing(["a", "a"])
            assert isinstance(error, PlanstoreError)
            assert str(pickle.loads(pickle.dumps(error))) == str(error)


class Undo(Exception):
    pass


def test_a_bad_value_in_any_argument_is_never_an_untyped_error(store):
    claim = fill(store)
    (run,) = store.runs.interrupted()
    good = {
        "project_id": claim.project_id,
        "plan_id": claim.plan_id,
        "task_id": "part",
        "task_ids": ["part"],
        "depends_on": "whole",
        "worker_id": claim.worker_id,
        "session_id": claim.session_id,
        "claim": claim,
        "claims": [claim],
        "run_id": run.id,
        "execution_id": run.open_steps[0].id,
        "message_id": "m1",
        "leaf_id": "m1",
        "suspended_fork_id": "f#1",
        "frame": WireFrame("m1", None, "vendor", b"", {}),
        "fork": Fork("g", 1, run.open_steps[0].id, []),
        "spec": TaskSpec("new", "New"),
        "tasks": [TaskSpec("new", "New")],
        "fingerprints": [],
        "directory": ".",
        **dict.fromkeys(["limit", "max_retries", "pid", "until", "older_than", "usd"], 1),
    }
    ids = {"projects": claim.project_id, "plans": claim.plan_id, "tasks": "whole"}
    ids |= {"sessions": claim.session_id, "workers": claim.worker_id}
    statuses = {"plans": "paused", "steps": "running", "forks": "resumed", "workers": "idle"}
    bad = [
        None,
        "\x00",
        "\ud800",
        -1,
        10**30,
        float("nan"),
        b"x",
        [[]],
        {1: 2},
        object(),
        datetime.fromordinal(1),
    ]
    before, untyped = rows(store), []

    with store.transaction() as tx:
        for name, call in calls(tx):
            noun, parameters = name.partition(".")[0], inspect.signature(call).parameters
            known = good | {"id": ids.get(noun), "status": statuses.get(noun)}
            required = {n: known.get(n, "x") for n, p in parameters.items() if p.default is p.empty}
            base = required | {n: good[n] for n in ("usd", "tasks") if n in parameters}
            for argument, value in ((argument, value) for argument in parameters for value in bad):
                try:
                    with tx.transaction():
                        call(**base | {argument: value})
                        raise Undo
                except (Undo, PlanstoreError) as error:
                    if isinstance(error, planstore.StoreUnavailable | planstore.SchemaError):
                        untyped.append((name, argument, value, error))
                except Exception as error:
                    untyped.append((name, argument, value, error))
    assert untyped == []
    assert rows(store) == before


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def test_values_at_the_limits_are_stored_and_those_past_them_refused(store):
    longest = "🙂" * validation.MAX_ID_LENGTH
    task = TaskSpec(longest, "Deep", input=nested(validation.MAX_JSON_DEPTH))
    plan = store.plans.create(ProjectFactory().id, longest, "Title", tasks=[task])
    assert store.tasks.get(plan.id, longest).input == task.input

    wide = ["x" * 2**20] * 200
    for past in [
        TaskSpec(longest + "x", "Long id"),
        TaskSpec("a", "x" * (validation.MAX_TEXT_LENGTH + 1)),
        TaskSpec("a", "Deep", input=nested(validation.MAX_JSON_DEPTH + 1)),
        TaskSpec("a", "Large", input=wide),
    ]:
        with pytest.raises(InvalidInput):
            store.tasks.create(plan.id, past)
    with pytest.raises(InvalidInput, match="limit"):
        store.events.after(None, limit=validation.MAX_PAGE_SIZE + 1)
    with pytest.raises(InvalidInput, match="up to"):
        store.plans.sync(plan.id, [task] * (specs.MAX_TASKS + 1))
    with pytest.raises(InvalidInput, match="raw"):
        store.frames.append("token", WireFrame("m", None, "v", bytes(frames.MAX_RAW_BYTES + 1), {}))
