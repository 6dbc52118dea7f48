"""What the work has cost."""

from decimal import Decimal
from typing import Any

from sqlalchemy import bindparam, func, insert, select

from planstore import models, validation
from planstore.db.database import Transaction
from planstore.errors import InvalidInput
from planstore.models import Run
from planstore.records import Claim, ClaimRef, Spend
from planstore.repositories import fence, lookups
from planstore.repositories.base import Repository, retried
from planstore.repositories.shapes import Shape
from planstore.validation import Amount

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
_BY_PROVIDER = (
    select(models.Spend.provider, func.sum(models.Spend.cost_usd))
    .where(_IN_PROJECT)
    .group_by(models.Spend.provider)
)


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
            charge = _charged_to(tx, project_id, claim) | charge
            charge |= {"project_id": project_id, "occurred_at": tx.now}
            if key is None:
                return _SPEND.one(tx.one(_INSERT, **charge))
            tx.insert_if_new(models.Spend, **charge)
            return _SPEND.one(tx.one(_BY_KEY, project=project_id, key=key))

    def by_provider(self, project_id: str) -> dict[str, Decimal | None]:
        """Each provider's total known cost. It is None if no charge of theirs had a cost.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        with self._db.read() as tx:
            rows = tx.all(_BY_PROVIDER, project=lookups.project(tx, project_id))
        return {provider: total for provider, total in sorted(rows)}  # noqa: C416


def _charged_to(tx: Transaction, project_id: str, claim: ClaimRef | None) -> dict[str, Any]:
    owner: Any
    row = None if claim is None else fence.lock(tx, fence.token_of(claim))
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
