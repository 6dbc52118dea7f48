"""What the work has cost."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import bindparam, func, insert, select

from planstore import models, validation
from planstore.core import lookups
from planstore.core.claiming import fence
from planstore.core.record_columns import Shape
from planstore.core.spend import budget_usage
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, UtcDay
from planstore.errors import InvalidInput
from planstore.models import Run
from planstore.records import Claim, ClaimRef, Spend, SpendTotal
from planstore.repositories.base import Repository, retried
from planstore.repositories.budgets import SET_HOLD
from planstore.validation import MONEY, Amount

# Far above any real charge, and low enough that sums stay within 64 bits.
MAX_CHARGE_USD = 10**6
MAX_CHARGE_TOKENS = 10**12

_SPEND = Shape(Spend, models.Spend)
_IN_PROJECT = models.Spend.project_id == bindparam("project")
_INSERT = insert(models.Spend).returning(*_SPEND.columns)
_BY_KEY = _SPEND.select().where(_IN_PROJECT, models.Spend.key == bindparam("key"))
RUN_OF_CLAIM = select(func.max(Run.pk)).where(
    Run.task_pk == bindparam("task"),
    Run.first_attempt <= bindparam("attempt"),
    Run.last_attempt.is_(None) | (Run.last_attempt >= bindparam("attempt")),
)
_TOTALS = select(
    func.sum(models.Spend.cost_usd),
    func.sum(models.Spend.input_tokens),
    func.sum(models.Spend.output_tokens),
    func.sum(models.Spend.cached_tokens),
    func.count(),
    func.count().filter(models.Spend.cost_usd.is_(None)),
).where(_IN_PROJECT)
_GROUPS: dict[str, list[Any]] = {
    "provider": [models.Spend.provider],
    "model": [models.Spend.model],
    "plan": [models.Spend.plan_id],
    "task": [models.Spend.plan_id, models.Spend.task_id],
    "day": [UtcDay(models.Spend.occurred_at)],
}


class Spending(Repository):
    """`store.spend`. Money that was spent is recorded whatever became of the claim or worker."""

    @retried
    def record(
        self,
        project_id: str,
        provider: str,
        *,
        cost_usd: Amount | None = None,
        model: str | None = None,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cached_tokens: int = 0,
        worker_id: str | None = None,
        claim: ClaimRef | None = None,
        key: str | None = None,
    ) -> Spend:
        """Record a charge. With a `key` that the project has seen, return that charge instead.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidInput: An amount is negative or not finite, or the claim is another project's.
        """
        tokens = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cached_tokens": cached_tokens,
        }
        charge: dict[str, Any] = {
            "provider": validation.identifier(provider, "provider"),
            "model": validation.optional_identifier(model, "model"),
            "cost_usd": validation.optional_money(cost_usd, "cost_usd", MAX_CHARGE_USD),
            "key": validation.optional_identifier(key, "key"),
            **{
                n: validation.integer(count, n, 0, MAX_CHARGE_TOKENS) for n, count in tokens.items()
            },
        }
        if worker_id is not None:
            charge["worker_id"] = validation.identifier(worker_id, "worker_id")
        with self._db.write() as tx:
            lookups.project(tx, project_id)
            held = None if claim is None else fence.lock(tx, fence.token_of(claim))
            charge = _charged_to(tx, project_id, claim, held) | charge
            charge |= {"project_id": project_id, "occurred_at": tx.now}
            if key is None:
                spend = _SPEND.one(tx.one(_INSERT, **charge))
            else:
                is_new = tx.insert_if_new(models.Spend, **charge)
                spend = _SPEND.one(tx.one(_BY_KEY, project=project_id, key=key))
                if not is_new:
                    return spend
            _count(tx, spend, held)
            return spend

    def by_provider(self, project_id: str) -> dict[str, Decimal | None]:
        """Each provider's total known cost. It is None if no charge of theirs had a cost.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return {provider: total.cost_usd for provider, total in self.summary(project_id).items()}

    def summary(
        self,
        project_id: str,
        by: str = "provider",
        *,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> dict[Any, SpendTotal]:
        """Totals of the charges from `since` and before `until`, in the order of their keys.

        `by` is "provider", "model", "plan" (keyed by id), "task" (by plan id and task id) or "day"
        (by `date`, in UTC). Charges that name no model, plan or task are under None.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        if not isinstance(by, str) or by not in _GROUPS:
            raise InvalidInput(f"by must be one of: {', '.join(_GROUPS)}")
        query = _TOTALS.add_columns(*_GROUPS[by]).group_by(*_GROUPS[by])
        if since is not None:
            query = query.where(models.Spend.occurred_at >= validation.moment(since, "since"))
        if until is not None:
            query = query.where(models.Spend.occurred_at < validation.moment(until, "until"))
        with self._db.read() as tx:
            rows = tx.all(query, project=lookups.project(tx, project_id))
        totals = {}
        for row in rows:
            key = None if row[-1] is None else tuple(row[-2:]) if by == "task" else row[-1]
            totals[key] = SpendTotal(row[0], *map(int, row[1:6]))
        return dict(sorted(totals.items(), key=lambda item: (item[0] is None, item[0])))


def _count(tx: Transaction, spend: Spend, claim: AnyRow | None) -> None:
    """Move a charge from its claim's hold to its budgets' counts."""
    amounts = budget_usage.Amounts(
        spend.cost_usd or Decimal(0), spend.input_tokens + spend.output_tokens
    )
    budget_usage.charge(
        tx, budget_usage.Scope(spend.project_id, spend.plan_id, spend.provider), amounts
    )
    if claim is not None and (claim.reserved_usd or claim.reserved_tokens):
        tx.run(
            SET_HOLD,
            claim=claim.pk,
            reserved_usd=max(MONEY.subtract(claim.reserved_usd, amounts.usd), 0),
            reserved_tokens=max(claim.reserved_tokens - amounts.tokens, 0),
        )


def _charged_to(
    tx: Transaction, project_id: str, claim: ClaimRef | None, row: AnyRow | None
) -> dict[str, Any]:
    owner: Any
    if row is not None:
        owner, task_id, pk = row, row.id, row.pk
    elif isinstance(claim, Claim):  # Its plan has been deleted.
        owner, task_id, pk = claim, claim.task_id, None
    else:
        return {}
    if owner.project_id != project_id:
        raise InvalidInput(f"the claim is in project {owner.project_id!r}, not {project_id!r}")
    return {
        "claim_pk": pk,
        "run_pk": row and tx.scalar(RUN_OF_CLAIM, task=row.task_pk, attempt=row.attempt),
        "plan_id": owner.plan_id,
        "task_id": task_id,
        "worker_id": owner.worker_id,
    }
