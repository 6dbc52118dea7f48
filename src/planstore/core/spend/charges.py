"""Records what work has cost."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from decimal import Decimal, localcontext
from typing import NamedTuple, TypedDict, Unpack, cast

from sqlalchemy import Executable, func, insert, select

from planstore import records
from planstore.core import lookups
from planstore.core.claims import fence
from planstore.core.claims.fence import ClaimRow
from planstore.core.runs import lifecycle, run_lookups
from planstore.core.runs.run_lookups import run_of_attempt
from planstore.core.spend import budget_usage, reservations
from planstore.core.spend.amounts import NO_DOLLARS, Amounts
from planstore.core.spend.budget_usage import Spender, Spent
from planstore.db.ids import digest
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.errors import InvalidInput
from planstore.models import Claim, Spend, Task
from planstore.records import Usage, validation
from planstore.records.validation import MONEY

#: For a million tokens of unknown cost. Few models are dearer, so a cap in dollars still holds.
_ASSUMED_INPUT, _ASSUMED_CACHED, _ASSUMED_OUTPUT = Decimal(15), Decimal("1.5"), Decimal(75)


class Used(TypedDict):
    """The fields of a `Usage`. Counts that are given one by one need not add up as those do."""

    model: str | None
    cost_usd: Decimal | None
    estimated: bool
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int


class Charge(Used):
    """What a caller says of a charge."""

    project_id: str
    provider: str
    key: str | None
    worker_id: str | None


class Recorded(NamedTuple):
    """A stored charge, and whether it is new and leaves the spend past a cap."""

    spend: records.Spend
    is_past_cap: bool = False


class _ChargeRow(Charge):
    occurred_at: datetime
    plan_id: str | None
    task_id: str | None
    claim_pk: int | None
    run_pk: int | None
    assumed_usd: Decimal | None


@query(records.Spend)
def _insert_charge(**values: Unpack[_ChargeRow]) -> Executable:
    return insert(Spend).returning(*columns_of(records.Spend, Spend))


@query(records.Spend)
def _charge_by_key(project_id: str, key: str) -> Executable:
    charges = select(*columns_of(records.Spend, Spend))
    return charges.where(Spend.project_id == project_id, Spend.key == key)


@query(ClaimRow)
def _lock_attempt(plan_id: str, task_id: str, attempt: int) -> Executable:
    of_task = fence.LOCKED_CLAIMS.where(Task.plan_id == plan_id, Task.id == task_id)
    return of_task.where(Claim.attempt == attempt)


@query(Decimal)
def cost_of_claim(token: str) -> Executable:
    """The sum of a claim's priced charges, or NULL."""
    claim = select(Claim.pk).where(Claim.token == token).scalar_subquery()
    return select(func.sum(Spend.cost_usd)).where(Spend.claim_pk == claim)


def checked_usage(given: object) -> records.Usage:
    """A caller's `Usage`. A vendor's report is refused, as its counts may mean something else."""
    if not isinstance(given, records.Usage):
        raise InvalidInput(
            f"usage must be a planstore.Usage, not this {type(given).__name__}; "
            "make one with Usage.from_anthropic or Usage.from_openai"
        )
    return given


def used(usage: records.Usage) -> Used:
    """The columns that a `Usage` fills."""
    return cast(Used, {name: getattr(usage, name) for name in Used.__annotations__})


def priced(usage: records.Usage, model: str | None = None) -> records.Usage:
    """With its cost, if a price list has that. `model` is for one that names none."""
    if usage.cost_usd is None and (model := usage.model or model):
        with suppress(ImportError):
            return replace(usage.priced(model), model=usage.model)
    return usage


def _assumed_cost(used: Used) -> Decimal:
    uncached = max(used["input_tokens"] - used["cached_tokens"], 0)
    with localcontext(MONEY):
        of_input = uncached * _ASSUMED_INPUT + used["cached_tokens"] * _ASSUMED_CACHED
        cost = (of_input + used["output_tokens"] * _ASSUMED_OUTPUT) / 10**6
    return validation.money(min(cost, validation.MAX_CHARGE_USD), "the assumed cost")


def record(
    tx: Transaction, charge: Charge, token: str | None, as_claimed: records.Claim | None
) -> records.Spend:
    """Store a charge, and count it. `as_claimed` says whose it is if the plan has been deleted."""
    project_id = lookups.project(tx, charge["project_id"])
    claim = None if token is None else fence.lock_claim.first(tx, token)
    if token is None and as_claimed:
        claim = _lock_attempt.first(tx, as_claimed.plan_id, as_claimed.task_id, as_claimed.attempt)
    owner = claim or as_claimed
    if owner and owner.project_id != project_id:
        raise InvalidInput(f"the claim is in project {owner.project_id!r}, not {project_id!r}")
    return _store(tx, charge, owner).spend


def record_usage(
    tx: Transaction,
    owner: ClaimRow | records.Claim,
    provider: str,
    usage: records.Usage,
    key: str | None = None,
) -> Recorded:
    """Store a claim's charge, and count it. A live claim must be locked."""
    charge = Charge(
        project_id=owner.project_id, provider=provider, key=key, worker_id=None, **used(usage)
    )
    return _store(tx, charge, owner)


def _store(tx: Transaction, charge: Charge, owner: ClaimRow | records.Claim | None) -> Recorded:
    project_id, key = charge["project_id"], charge["key"]
    claim = owner if isinstance(owner, ClaimRow) else None
    row = _ChargeRow(
        **charge,
        assumed_usd=_assumed_cost(charge) if charge["cost_usd"] is None else None,
        occurred_at=tx.now,
        plan_id=owner.plan_id if owner else None,
        task_id=owner.task_id if owner else None,
        claim_pk=claim.pk if claim else None,
        run_pk=run_of_attempt.first(tx, claim.task_pk, claim.attempt) if claim else None,
    )
    if owner and row["worker_id"] is None:
        row["worker_id"] = owner.worker_id
    if key is None:
        spend = _insert_charge.one(tx, **row)
    else:
        is_new = tx.insert_if_new(Spend, row)
        spend = _charge_by_key.one(tx, project_id, key)
        if not is_new:
            return Recorded(spend)
    assumed = row["assumed_usd"] or NO_DOLLARS
    amounts = Amounts(spend.cost_usd or assumed, spend.input_tokens + spend.output_tokens)
    spender = Spender(project_id, spend.plan_id, spend.provider)
    is_past_cap = budget_usage.charge(tx, spender, Spent(amounts, assumed))
    if claim:
        reservations.draw_down(tx, claim, amounts)
    return Recorded(spend, is_past_cap)


def record_for_job(
    tx: Transaction, claim: records.Claim, provider: str | None, usage: Usage, key: str
) -> Recorded:
    """Store a charge under a key of the project's. The claim's plan may have been deleted."""
    lookups.project(tx, claim.project_id)
    provider = provider or lookups.worker(tx, claim.worker_id).provider
    owner = fence.lock_claim.first(tx, claim.token) or claim
    return record_usage(tx, owner, provider, usage, key)


def record_for_jobs_run(
    tx: Transaction, claim: records.Claim, provider: str | None, usage: Usage, key: str
) -> Recorded:
    """Store a charge under a key of the run's, or of the claim's if that can start no run."""
    run_pk = _run_of(tx, claim.token)
    scope = f"claim-{digest(claim.token)}" if run_pk is None else f"run-{run_pk}"
    return record_for_job(tx, claim, provider, usage, f"{scope}/{key}")


def _run_of(tx: Transaction, token: str) -> int | None:
    if (claim := fence.lock_claim.first(tx, token)) is None:
        return None
    run_pk = run_lookups.run_of_attempt.first(tx, claim.task_pk, claim.attempt)
    if run_pk is not None or claim.outcome is not None:
        return run_pk
    lifecycle.start(tx, token, lifecycle.NewRun())
    return run_lookups.run_of_attempt.first(tx, claim.task_pk, claim.attempt)
