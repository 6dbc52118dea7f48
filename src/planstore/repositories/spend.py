"""What the work has cost."""

from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from planstore.core import arguments
from planstore.core.arguments import ClaimRef, PlanRef, ProjectRef, WorkerRef
from planstore.core.spend import charges, summaries
from planstore.core.spend.charges import Charge, Used
from planstore.errors import InvalidInput
from planstore.records import Claim, Spend, SpendTotal, Usage, validation
from planstore.records.enum_literals import SpendGrouping
from planstore.records.validation import Amount
from planstore.repositories.base import Repository, writes


class Spending(Repository):
    """`store.spend`. Money that was spent is recorded whatever became of the claim or worker."""

    @writes
    def record(
        self,
        project_id: ProjectRef,
        provider: str,
        *,
        usage: Usage | None = None,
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

        Give a `usage`, or the counts of tokens one by one. `cost_usd` and `model` go with either,
        and replace those of the `usage`. An unknown cost is estimated if it can be, as by
        `Usage.priced`. Otherwise a cap in dollars counts the tokens at a high rate. The `claim`
        may have ended, and may be one from `claims.list`.

        The counts mean what those of `Usage` do, so include the cached tokens in `input_tokens`.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidInput: An amount is negative or not finite, the claim is another project's, or
                both a `usage` and counts are given.
        """
        used = Used(
            model=validation.optional_identifier(model, "model"),
            cost_usd=validation.optional_cost(cost_usd, "cost_usd"),
            estimated=False,
            input_tokens=validation.tokens(input_tokens, "input_tokens"),
            output_tokens=validation.tokens(output_tokens, "output_tokens"),
            cached_tokens=validation.tokens(cached_tokens, "cached_tokens"),
            cache_write_tokens=0,
            reasoning_tokens=0,
        )
        if usage is not None:
            if input_tokens or output_tokens or cached_tokens:
                raise InvalidInput("give either usage or the counts of tokens, not both")
            usage = charges.checked_usage(usage)
            if cost_usd is not None:
                usage = replace(usage, cost_usd=used["cost_usd"], estimated=False)
            used = charges.used(charges.priced(replace(usage, model=model or usage.model)))
        elif cost_usd is None and cached_tokens <= input_tokens and input_tokens + output_tokens:
            counts = Usage(input_tokens, output_tokens, cached_tokens, model=model)
            used = charges.used(charges.priced(counts))
        charge = Charge(
            project_id=arguments.project(project_id),
            provider=validation.identifier(provider, "provider"),
            key=validation.optional_identifier(key, "key"),
            worker_id=arguments.optional_worker(worker_id),
            **used,
        )
        as_claimed = claim if isinstance(claim, Claim) else None
        is_listed = as_claimed is not None and not as_claimed.token
        token = None if claim is None or is_listed else self._token(claim)
        with self._db.write() as tx:
            return charges.record(tx, charge, token, as_claimed)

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
        plan_id: PlanRef | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        top: int | None = None,
    ) -> dict[Any, SpendTotal]:
        """Totals of the charges from `since` and before `until`, in the order of their keys.

        `by` is "provider", "model", "plan" (keyed by id), "task" (by plan id and task id) or "day"
        (by `date`, in UTC). Charges that name no model, plan or task are under None. `plan_id`
        keeps to one plan's charges, and `top` to so many totals, those of the highest cost.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        project_id = arguments.project(project_id)
        if not isinstance(by, str) or by not in summaries.GROUPINGS:
            raise InvalidInput(f"by must be one of: {', '.join(summaries.GROUPINGS)}")
        since = None if since is None else validation.moment(since, "since")
        until = None if until is None else validation.moment(until, "until")
        plan_id = arguments.optional_plan(plan_id)
        top = validation.optional_integer(top, "top", 1) or validation.MAX_INTEGER
        with self._db.read() as tx:
            return summaries.summary(tx, project_id, plan_id, by, since, until, top)
