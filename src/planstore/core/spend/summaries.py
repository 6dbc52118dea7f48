"""Totals of a project's charges."""

from datetime import date, datetime
from typing import Any, NamedTuple

from sqlalchemy import Executable, func, null, select

from planstore.core import lookups
from planstore.db.sql import UtcDay, is_any_or
from planstore.db.statements import Query, columns_of, query
from planstore.db.transaction import Transaction
from planstore.db.types import ALL_TIME, WholeSum
from planstore.models import Spend
from planstore.records import SpendTotal


class _Group(NamedTuple):
    total: SpendTotal
    key: str | date | None
    #: Only for a task, whose id is within its plan.
    plan_id: str | None


def _totals_by(
    key: Any, plan_id: Any = None
) -> "Query[[str, str | None, datetime, datetime, int], _Group]":
    @query(_Group, replan=True)
    def totals(
        project_id: str, only_plan: str | None, since: datetime, until: datetime, top: int
    ) -> Executable:
        total = columns_of(
            SpendTotal,
            cost_usd=func.sum(Spend.cost_usd),
            input_tokens=func.sum(Spend.input_tokens, type_=WholeSum),
            output_tokens=func.sum(Spend.output_tokens, type_=WholeSum),
            cached_tokens=func.sum(Spend.cached_tokens, type_=WholeSum),
            cache_write_tokens=func.sum(Spend.cache_write_tokens, type_=WholeSum),
            reasoning_tokens=func.sum(Spend.reasoning_tokens, type_=WholeSum),
            estimated=func.count().filter(Spend.estimated),
            charges=func.count(),
            unpriced=func.count().filter(Spend.cost_usd.is_(None)),
        )
        groups = [key] if plan_id is None else [key, plan_id]
        within = null() if plan_id is None else plan_id
        return (
            select(*columns_of(_Group, total=total, key=key, plan_id=within))
            .where(Spend.project_id == project_id, is_any_or(Spend.plan_id, only_plan))
            .where(Spend.occurred_at >= since, Spend.occurred_at < until)
            .group_by(*groups)
            .order_by(func.sum(Spend.cost_usd).desc().nulls_last(), *groups)
            .limit(top)
        )

    return totals


GROUPINGS = {
    "provider": _totals_by(Spend.provider),
    "model": _totals_by(Spend.model),
    "plan": _totals_by(Spend.plan_id),
    "task": _totals_by(Spend.task_id, Spend.plan_id),
    "day": _totals_by(UtcDay(Spend.occurred_at)),
}


def summary(
    tx: Transaction,
    project_id: str,
    plan_id: str | None,
    by: str,
    since: datetime | None,
    until: datetime | None,
    top: int,
) -> dict[Any, SpendTotal]:
    """The totals in the order of their keys, with None last."""
    earliest, latest = ALL_TIME
    lookups.project(tx, project_id)
    totals: dict[Any, SpendTotal] = {}
    for group in GROUPINGS[by].all(
        tx, project_id, plan_id, since or earliest, until or latest, top
    ):
        is_of_task = by == "task" and group.key is not None
        totals[(group.plan_id, group.key) if is_of_task else group.key] = group.total
    return dict(sorted(totals.items(), key=lambda item: (item[0] is None, item[0])))
