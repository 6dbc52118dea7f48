"""Finds tasks across plans, a page at a time, by plan id and then in the order of their creation.

Text is compared here and not in SQL, where each database, and each locale, has its own letter case.
"""

import itertools
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import BigInteger, Executable, Text, select, tuple_, type_coerce

from planstore import records
from planstore.core import lookups
from planstore.core.claiming import explaining
from planstore.core.lookups import PlanRow
from planstore.core.tasks import reading
from planstore.db.sql import among, is_true, sealed
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Plan, Task
from planstore.models.tasks import IS_FINDABLE, IS_READY
from planstore.records import TaskStatus

_MOST_READ_AT_ONCE = 4096


class Filters(NamedTuple):
    """What a task must have, to be found."""

    project_id: str | None
    plan_id: str | None
    statuses: Sequence[TaskStatus]
    labels: Collection[str]
    text: str | None
    claimable: bool | None


class _Key(NamedTuple):
    plan_id: str
    pk: int


class _Row(NamedTuple):
    plan_id: str
    pk: int
    id: str
    description: str
    labels: tuple[str, ...]


class _StoredPlan(NamedTuple):
    plan: PlanRow
    pruning: bool


_PLANS = select(*columns_of(_StoredPlan, Plan, plan=columns_of(PlanRow, Plan))).order_by(Plan.id)


@query(_StoredPlan)
def _plans_from(first_id: str) -> Executable:
    return _PLANS.where(Plan.id >= first_id)


@query(_StoredPlan)
def _one_plan_from(first_id: str, id: str) -> Executable:
    return _PLANS.where(Plan.id >= first_id, Plan.id == id)


@query(int)
def _key_of(plan_id: str, id: str) -> Executable:
    return select(Task.pk).where(Task.plan_id == plan_id, Task.id == id)


@query(_Row, replan=True)
def _tasks_after(
    plan_id: str,
    pk: int,
    last_plan_id: str,
    statuses: Collection[str],
    needs_labels: bool,
    must_be_ready: bool,
    size: int,
) -> Executable:
    key, cursor = (Task.plan_id, Task.pk), (type_coerce(plan_id, Text), type_coerce(pk, BigInteger))
    in_range = (tuple_(*key) > tuple_(*cursor)) & (Task.plan_id <= last_plan_id)
    may_match = (
        among(Task.status, statuses)
        & (~is_true(needs_labels) | Task.labels.is_not(None))
        & (~is_true(must_be_ready) | IS_READY)
    )
    tasks = select(*columns_of(_Row, Task)).where(IS_FINDABLE, in_range, sealed(may_match))
    return tasks.order_by(*key).limit(size)


def find(
    tx: Transaction, filters: Filters, after: records.Task | None, limit: int
) -> list[records.Task]:
    """Up to `limit` tasks that match, from those that come after a task."""
    cursor = _Key("", 0)
    if after is not None:  # If it is gone, so is its plan.
        cursor = _Key(after.plan_id, _key_of.first(tx, after.plan_id, after.id) or 0)
    matches = (
        row
        for plans in _runs_of_plans(tx, filters, cursor.plan_id)
        for rows in _read_in_steps(tx, filters, plans, cursor, limit)
        for row in _matching(tx, filters, plans, rows)
    )
    page = list(itertools.islice(matches, limit))
    tasks = {(t.plan_id, t.id): t for t in reading.by_keys.all(tx, [row.pk for row in page])}
    keys = ((row.plan_id, row.id) for row in page)
    return [tasks[key] for key in keys if key in tasks]


def _runs_of_plans(tx: Transaction, filters: Filters, first_id: str) -> Iterator[list[PlanRow]]:
    """The plans to search, in groups with no other plan among them: each is one index range."""
    project_id = filters.project_id
    if filters.plan_id is not None:
        plans = _one_plan_from.all(
            tx, first_id, lookups.plan_in(tx, project_id, filters.plan_id).id
        )
    else:
        plans = _plans_from.all(tx, first_id)
        if project_id is not None:
            lookups.project(tx, project_id)

    def is_wanted(stored: _StoredPlan) -> bool:
        return not stored.pruning and project_id in (None, stored.plan.project_id)

    for are_wanted, run in itertools.groupby(plans, is_wanted):
        if are_wanted:
            yield [stored.plan for stored in run]


def _read_in_steps(
    tx: Transaction, filters: Filters, plans: Sequence[PlanRow], cursor: _Key, size: int
) -> Iterator[list[_Row]]:
    if cursor.plan_id != plans[0].id:
        cursor = _Key(plans[0].id, 0)
    statuses = [str(status) for status in filters.statuses]
    needs_labels, must_be_ready = bool(filters.labels), filters.claimable is True
    last_id = plans[-1].id
    while rows := _tasks_after.all(
        tx, cursor.plan_id, cursor.pk, last_id, statuses, needs_labels, must_be_ready, size
    ):
        yield rows
        if len(rows) < size:
            return
        cursor, size = _Key(rows[-1].plan_id, rows[-1].pk), min(size * 4, _MOST_READ_AT_ONCE)


def _matching(
    tx: Transaction, filters: Filters, plans: Sequence[PlanRow], rows: list[_Row]
) -> list[_Row]:
    plan_of = {plan.id: plan for plan in plans}
    # Where the call has no snapshot, a plan may have been added since the plans were read.
    rows = [row for row in rows if row.plan_id in plan_of]
    if labels := set(filters.labels):
        rows = [row for row in rows if labels.issubset(row.labels)]
    if filters.text:
        text = _caseless(filters.text)
        rows = [r for r in rows if text in _caseless(r.description) or text in _caseless(r.id)]
    if rows and filters.claimable is not None:
        claimable = explaining.claimable_among(tx, plan_of, [row.pk for row in rows])
        rows = [row for row in rows if (row.pk in claimable) == filters.claimable]
    return rows


def _caseless(text: str) -> str:
    """A letter with an accent has two spellings in Unicode, and this gives one."""
    return unicodedata.normalize("NFC", text.casefold())
