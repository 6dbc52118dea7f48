"""What holds for every public call: its documentation, its errors and its limits."""

import inspect
import itertools
import pickle
from datetime import datetime

import pytest
from sqlalchemy import bindparam, false, select

import planstore
from planstore import Fork, InvalidInput, PlanstoreError, Store, TaskSpec, WireFrame, models
from planstore.db.statements import query
from planstore.ralph import import_database
from planstore.records import validation
from planstore.records.tasks import EditableFields
from planstore.repositories import frames
from planstore.testing import ProjectFactory, TaskFactory

from support.filled import fill, repositories, rows


def calls(store):
    for noun, repository in repositories(store).items():
        for name in (name for name in vars(type(repository)) if not name.startswith("_")):
            yield f"{noun}.{name}", getattr(repository, name)
    for name in ("status", "attention", "check", "prune"):
        yield name, getattr(store, name)


def test_every_call_that_takes_an_id_says_what_it_raises():
    with Store.open(":memory:") as store:
        for name, call in calls(store):
            if {"project_id", "plan_id", "run_id"} & inspect.signature(call).parameters.keys():
                assert "Raises:" in call.__doc__, name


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
            if name == "tasks.update":
                editable = dict.fromkeys(EditableFields.__annotations__, parameters["actor"])
                parameters = {n: p for n, p in parameters.items() if n != "fields"} | editable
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
        store.plans.sync(plan.id, [task] * (validation.MAX_ITEMS + 1))
    with pytest.raises(InvalidInput, match="raw"):
        store.frames.append("token", WireFrame("m", None, "v", bytes(frames.MAX_RAW_BYTES + 1), {}))


def test_every_flag_and_callback_refuses_text_and_numbers(store, tmp_path):
    claim = fill(store)
    flags = {
        "check repair": lambda value: store.check(repair=value),
        "prune dry_run": lambda value: store.prune(0, dry_run=value),
        "plans.sync dry_run": lambda value: store.plans.sync(claim.plan_id, [], dry_run=value),
        "claims.fail resume": lambda value: store.claims.fail(
            claim, "x", max_retries=1, resume=value
        ),
        "claims.spawn chain": lambda value: store.claims.spawn(
            claim, depends_on=["x"], chain=value
        ),
        "tasks.reopen cascade": lambda value: store.tasks.reopen(
            claim.plan_id, "part", cascade=value
        ),
        "plans.sync force": lambda value: store.plans.sync(claim.plan_id, [], force=value),
        "tasks.cancel cascade": lambda value: store.tasks.cancel(claim.plan_id, "x", cascade=value),
        "tasks.add blocking": lambda value: store.tasks.add(
            claim.plan_id, TaskSpec("", "x"), claim=claim, blocking=value
        ),
        "claims.notes mark_read": lambda value: store.claims.notes(claim, mark_read=value),
        "claims.submit check": lambda value: store.claims.submit(claim, check=value),
        "sessions.list live": lambda value: store.sessions.list(live=value),
        "workers.list live": lambda value: store.workers.list(live=value),
        "workers.attach reap": lambda value: store.workers.attach("claude", reap=value),
        "workers.attach native_fanout": lambda value: store.workers.attach(
            "c", native_fanout=value
        ).__enter__(),
        "workers.create native_fanout": lambda value: store.workers.create(
            claim.session_id, "c", native_fanout=value
        ),
    }
    assert set(flags) == {
        f"{name} {parameter.name}"
        for name, call in calls(store)
        for parameter in inspect.signature(call).parameters.values()
        if isinstance(parameter.default, bool)
    }
    others = [
        lambda value: Store.open(":memory:", migrate=value),
        lambda value: store.prune(0, on_progress=value),
        lambda value: store.copy_to(tmp_path / "copy.db", on_progress=value),
        lambda value: import_database(store, __file__, on_progress=value),
    ]
    before = rows(store)
    for call in (*flags.values(), *others):
        for value in ("no", 0, 1, 5):
            with pytest.raises(InvalidInput, match="must be"):
                call(value)
    assert (rows(store), list(tmp_path.iterdir())) == (before, [])
    for call in flags.values():
        with pytest.raises(InvalidInput, match="True or False"):
            call(None)


@pytest.mark.sqlite
def test_a_generator_with_no_end_is_refused(store, plan, monkeypatch):
    monkeypatch.setattr(validation, "MAX_ITEMS", 1000)
    for call in (
        lambda ids: store.plans.sync(plan.id, (TaskSpec(id, "Work") for id in ids)),
        lambda ids: store.tasks.create(plan.id, TaskSpec("a", "Work", depends_on=ids)),
        lambda ids: store.runs.receipts(plan.id, ids),
        lambda ids: store.claims.complete_many(ids),
    ):
        with pytest.raises(InvalidInput, match="up to 1,000"):
            call(map(str, itertools.count()))


def test_json_that_shares_its_lists_is_measured_without_unfolding_it():
    class Counted(list):
        def __iter__(self):
            visits.append(self)
            return super().__iter__()

    visits, value = [], "x"
    for _ in range(60):
        value = Counted([value, value])
    with pytest.raises(InvalidInput, match="2,000,000 values"):
        validation.document(value, "input")
    assert len(visits) <= 60
    assert validation.document([shared := [1], shared], "input") == "[[1],[1]]"


def test_an_event_cannot_name_another_projects_plan(store, plan):
    with pytest.raises(InvalidInput, match="not in project"):
        store.events.emit("x", project_id=ProjectFactory().id, plan_id=plan.id)
    assert store.events.after(None) == []


@pytest.mark.parametrize(
    "statement", [select(bindparam("missing")), select(models.Task.id).where(false())]
)
def test_a_bug_of_ours_does_not_pass_for_an_outage(store, statement):
    with (
        pytest.raises(PlanstoreError, match="a bug in planstore") as raised,
        store._db.write() as tx,
    ):
        query(int)(lambda: statement).one(tx)
    assert type(raised.value) is PlanstoreError


@pytest.mark.sqlite
@pytest.mark.parametrize("column", ["input", "resources", "created_at"])
def test_a_value_that_cannot_be_read_is_a_typed_error(planstore_store, column):
    task = TaskFactory()
    with planstore_store.engine.begin() as connection:
        connection.exec_driver_sql(f"UPDATE planstore_tasks SET {column} = '{{'")
    with pytest.raises(planstore.SchemaError, match="cannot be read"):
        planstore_store.tasks.list(task.plan_id)
