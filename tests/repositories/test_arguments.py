"""Records in place of ids, and plain strings in place of enums."""

import inspect
import typing

import pytest

import planstore
from planstore import InvalidInput, TaskSpec, aio, repositories
from planstore.core.spend.summaries import GROUPINGS
from planstore.records import enum_literals
from planstore.testing import PlanFactory, TaskFactory, WorkerFactory

from support import filled
from support.filled import fill


class Undo(Exception):
    pass


def test_every_call_that_takes_an_id_takes_the_record(store):
    claim = fill(store)
    records = {
        "project_id": store.projects.get(claim.project_id),
        "plan_id": store.plans.get(claim.plan_id),
        "worker_id": store.workers.get(claim.worker_id),
    }
    others = {"task_id": "part", "task_ids": ["part"], "spec": TaskSpec("new", "New"), "limit": 1}
    others |= {"tasks": [], "fingerprints": [], "depends_on": "whole", "pid": 1, "usd": 1}

    def outcome(noun, name, arguments):
        try:
            with store.transaction() as tx:
                raise Undo(type(getattr(getattr(tx, noun), name)(**arguments)))
        except (Undo, planstore.PlanstoreError) as end:
            return type(end), end.args

    tried = 0
    for noun, repository in filled.repositories(store).items():
        own = {"id": records.get(f"{noun[:-1]}_id", "whole")}
        for name in (n for n in vars(type(repository)) if "_" not in (noun[0], n[0])):
            parameters = inspect.signature(getattr(repository, name)).parameters.values()
            known = records | own | others
            given = {
                p.name: known.get(p.name, "x")
                for p in parameters
                if p.default is p.empty or p.name in (*records, "usd")
            }
            by_id = {n: v.id if v in records.values() else v for n, v in given.items()}
            if by_id != given:
                tried += 1
                assert outcome(noun, name, given) == outcome(noun, name, by_id), (noun, name)
    assert tried > 50


def test_factories_rows_and_attachments_will_do(store):
    plan = PlanFactory()
    TaskFactory.create_batch(2, plan=plan)
    with store.workers.attach("claude") as attached:
        assert store.claims.next(attached, plan, project_id=plan.project).worker_id == attached.id
    assert store.claims.next(WorkerFactory(), plan)
    assert store.status(plan.project).running == 1


def test_a_record_of_another_kind_is_refused(store, plan):
    task = store.tasks.get(plan, TaskFactory(plan=plan).id)
    with pytest.raises(InvalidInput, match="plan_id must be a str or a Plan, not Task"):
        store.plans.get(task)
    with pytest.raises(InvalidInput, match="worker_id must be"):
        store.claims.next(plan)


def literals(alias):
    kinds = typing.get_args(alias)
    return {value for kind in kinds for value in typing.get_args(kind)}


@pytest.mark.parametrize(
    ("alias", "left_out"),
    [
        (enum_literals.PlanStatusName, set()),
        (enum_literals.TaskStatusName, set()),
        (enum_literals.StepStatusName, set()),
        (enum_literals.BudgetPeriodName, set()),
        (enum_literals.ForkResolution, {"suspended"}),
        (enum_literals.TasklessWorkerStatus, {"running"}),
    ],
)
def test_the_literal_types_are_their_enums_values(alias, left_out):
    enum = typing.get_args(alias)[0]
    assert literals(alias) == set(enum) - left_out


def test_the_groupings_are_those_that_exist():
    assert typing.get_args(enum_literals.SpendGrouping) == tuple(GROUPINGS)


def test_the_type_of_every_repository_is_exported():
    with planstore.Store.open(":memory:") as store:
        kinds = set(map(type, filled.repositories(store).values()))
    assert kinds == {getattr(repositories, name) for name in repositories.__all__}
    assert sorted(aio.__all__) == sorted(f"Async{name}" for name in repositories.__all__)
