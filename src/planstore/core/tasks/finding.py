"""Finds tasks across plans, a page at a time, by plan id and then in the order of their creation.

Text is compared here and not in SQL, where each database, and each locale, has its own letter case.
"""

import itertools
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import (
    BigInteger,
    Executable,
    case,
    false,
    select,
    true,
    type_coerce,
)

from planstore import records
from planstore.core import lookups
from planstore.core.claims import explanations
from planstore.core.claims.request import Claimant
from planstore.core.lookups import PlanRow
from planstore.core.tasks import listing
from planstore.db.sql import among, is_any_or, is_true
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Plan, Task
from planstore.models.tasks import IS_FINDABLE, IS_READY
from planstore.records import TaskStatus, WaitReason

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


@query(PlanRow)
def _plans_from(first_id: str, project_id: str | None, plan_id: str | None) -> Executable:
    in_scope = is_any_or(Plan.project_id, project_id) & is_any_or(Plan.id, plan_id)
    plans = select(*columns_of(PlanRow, Plan)).where(Plan.id >= first_id, in_scope, ~Plan.pruning)
    return plans.order_by(Plan.id)


@query(int)
def _key_of(plan_id: str, id: str) -> Executable:
    return select(Task.pk).where(Task.plan_id == plan_id, Task.id == id)


@query(_Row, replan=True)
def _tasks_after(
    plan_ids: Collection[str],
    pk: int,
    statuses: Collection[str],
    needs_labels: bool,
    must_be_ready: bool,
    size: int,
) -> Executable:
    may_match = (
        among(Task.status, statuses)
        & (~is_true(needs_labels) | Task.labels.is_not(None))
        & (~is_true(must_be_ready) | IS_READY)
    )
    # These three hide their values from PostgreSQL's planner, which then keeps to our index.
    # Otherwise it might walk the primary key through other plans, or sort a whole plan.
    passes = case((may_match, true()), else_=false())
    in_plans = among(Task.plan_id, select(Plan.id).where(among(Plan.id, plan_ids)))
    limit = select(type_coerce(size, BigInteger)).scalar_subquery()
    tasks = select(*columns_of(_Row, Task)).where(IS_FINDABLE, in_plans, Task.pk > pk)
    return tasks.where(passes).order_by(Task.plan_id, Task.pk).limit(limit)


def find(
    tx: Transaction, filters: Filters, after: records.Task | None, limit: int
) -> list[records.Task]:
    """Up to `limit` tasks that match, from those that come after a task."""
    if filters.plan_id is not None:
        lookups.plan_in(tx, filters.project_id, filters.plan_id)
    elif filters.project_id is not None:
        lookups.project(tx, filters.project_id)
    cursor = _Key("", 0)
    if after is not None:  # A task is only ever deleted with its plan.
        cursor = _Key(after.plan_id, _key_of.first(tx, after.plan_id, after.id) or 0)
    plans = _plans_from.all(tx, cursor.plan_id, filters.project_id, filters.plan_id)
    plan_of = {plan.id: plan for plan in plans}
    matches = (
        row
        for rows in _read_in_steps(tx, filters, list(plan_of), cursor, limit)
        for row in _matching(tx, filters, plan_of, rows)
    )
    page = list(itertools.islice(matches, limit))
    tasks = {(t.plan_id, t.id): t for t in listing.by_keys.all(tx, [row.pk for row in page])}
    keys = ((row.plan_id, row.id) for row in page)
    return [tasks[key] for key in keys if key in tasks]


def _read_in_steps(
    tx: Transaction, filters: Filters, plan_ids: list[str], cursor: _Key, size: int
) -> Iterator[list[_Row]]:
    """A step reads on in the cursor's plan, or else from the start of the remaining plans."""
    statuses = [str(status) for status in filters.statuses]
    needs_labels, must_be_ready = bool(filters.labels), filters.claimable is True
    while plan_ids:
        searched, pk = (plan_ids[:1], cursor.pk) if cursor.plan_id == plan_ids[0] else (plan_ids, 0)
        rows = _tasks_after.all(tx, searched, pk, statuses, needs_labels, must_be_ready, size)
        yield rows
        if len(rows) < size:
            plan_ids = plan_ids[len(searched) :]
        else:
            cursor, size = _Key(rows[-1].plan_id, rows[-1].pk), min(size * 4, _MOST_READ_AT_ONCE)
            plan_ids = plan_ids[plan_ids.index(cursor.plan_id) :]


def _matching(
    tx: Transaction, filters: Filters, plan_of: Mapping[str, PlanRow], rows: list[_Row]
) -> list[_Row]:
    if labels := set(filters.labels):
        rows = [row for row in rows if labels.issubset(row.labels)]
    if filters.text:
        text = _caseless(filters.text)
        rows = [r for r in rows if text in _caseless(r.description) or text in _caseless(r.id)]
    if rows and filters.claimable is not None:
        reasons = explanations.reasons_of_ready(tx, plan_of, [row.pk for row in rows], Claimant())
        claimable = {pk for pk, reason in reasons.items() if reason == WaitReason.CLAIMABLE}
        rows = [row for row in rows if (row.pk in claimable) == filters.claimable]
    return rows


def _caseless(text: str) -> str:
    """A letter with an accent has two spellings in Unicode, and this gives one."""
    return unicodedata.normalize("NFC", text.casefold())
