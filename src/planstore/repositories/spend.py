"""What the work has cost."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from planstore import validation
from planstore.core.spend import charges, summaries
from planstore.core.spend.charges import Charge
from planstore.errors import InvalidInput
from planstore.records import Claim, Spend, SpendTotal
from planstore.records.enum_literals import SpendGrouping
from planstore.repositories import arguments
from planstore.repositories.arguments import ClaimRef, ProjectRef, WorkerRef
from planstore.repositories.base import Repository, writes
from planstore.validation import Amount

# Far above any real charge, and low enough that sums stay within 64 bits.
MAX_CHARGE_USD = 10**6
MAX_CHARGE_TOKENS = 10**12


class Spending(Repository):
    """`store.spend`. Money that was spent is recorded whatever became of the claim or worker."""

    @writes
    def record(
        self,
        project_id: ProjectRef,
        provider: str,
        *,
        cost_usd: Amount | None = None,
        model: str | None = None,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cached_tokens: int = 0,
        worker_id: WorkerRef | None = None,
        claim: ClaimRef | None = None,
        key: str | None = None,
    ) -> Spend:
        """Record a charge. With a `key` that the project has seen, return that charge instead.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidInput: An amount is negative or not finite, or the claim is another project's.
        """
        charge = Charge(
            project_id=arguments.project(project_id),
            provider=validation.identifier(provider, "provider"),
            model=validation.optional_identifier(model, "model"),
            cost_usd=validation.optional_money(cost_usd, "cost_usd", MAX_CHARGE_USD),
            input_tokens=_tokens(input_tokens, "input_tokens"),
            output_tokens=_tokens(output_tokens, "output_tokens"),
            cached_tokens=_tokens(cached_tokens, "cached_tokens"),
            key=validation.optional_identifier(key, "key"),
            worker_id=arguments.optional_worker(worker_id),
        )
        token = None if claim is None else arguments.token(claim)
        with self._db.write() as tx:
            return charges.record(tx, charge, token, claim if isinstance(claim, Claim) else None)

    def by_provider(self, project_id: ProjectRef) -> dict[str, Decimal | None]:
        """Each provider's total known cost. It is None if no charge of theirs had a cost.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return {provider: total.cost_usd for provider, total in self.summary(project_id).items()}

    def summary(
        self,
        project_id: ProjectRef,
        by: SpendGrouping = "provider",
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
        project_id = arguments.project(project_id)
        if not isinstance(by, str) or by not in summaries.GROUPINGS:
            raise InvalidInput(f"by must be one of: {', '.join(summaries.GROUPINGS)}")
        since = None if since is None else validation.moment(since, "since")
        until = None if until is None else validation.moment(until, "until")
        with self._db.read() as tx:
            return summaries.summary(tx, project_id, by, since, until)


def _tokens(count: int, name: str) -> int:
    return validation.integer(count, name, 0, MAX_CHARGE_TOKENS)
