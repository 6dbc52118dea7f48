"""The charges of `job.spend`, which knows its claim and whose keys hold within one run."""

from planstore import records
from planstore.core import lookups
from planstore.core.claims import fence
from planstore.core.runs import lifecycle, run_lookups
from planstore.core.runs.digests import digest
from planstore.core.spend import charges
from planstore.db.transaction import Transaction
from planstore.records import Spend, Usage


def record(tx: Transaction, claim: records.Claim, usage: Usage, key: str) -> Spend:
    """Store a charge under a key of the project's. The claim's plan may have been deleted."""
    lookups.project(tx, claim.project_id)
    provider = lookups.worker(tx, claim.worker_id).provider
    owner = fence.lock_claim.first(tx, claim.token) or claim
    return charges.record_usage(tx, owner, provider, usage, key)


def record_in_run(tx: Transaction, claim: records.Claim, usage: Usage, key: str) -> Spend:
    """Store a charge under a key of the run's, or of the claim's if that can start no run."""
    run_pk = _run_of(tx, claim.token)
    scope = f"claim-{digest(claim.token)}" if run_pk is None else f"run-{run_pk}"
    return record(tx, claim, usage, f"{scope}/{key}")


def _run_of(tx: Transaction, token: str) -> int | None:
    if (claim := fence.lock_claim.first(tx, token)) is None:
        return None
    run_pk = run_lookups.run_of_attempt.first(tx, claim.task_pk, claim.attempt)
    if run_pk is not None or claim.outcome is not None:
        return run_pk
    lifecycle.start(tx, token, lifecycle.NewRun())
    return run_lookups.run_of_attempt.first(tx, claim.task_pk, claim.attempt)
