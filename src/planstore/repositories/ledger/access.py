"""From a claim to the run that it may write to, and from an id to the run to read."""

import hashlib
import json
from typing import Any

from sqlalchemy import bindparam

from planstore import validation
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow
from planstore.errors import InvalidState, RunNotFound
from planstore.models import Run
from planstore.models.ledger import RUN_IS_LIVE
from planstore.records import RunStatus
from planstore.repositories import fence
from planstore.repositories.ledger import states

_BY_ID = states.RUNS.where(Run.id == bindparam("id"))
_LIVE = states.RUNS.where(Run.task_pk == bindparam("task"), RUN_IS_LIVE)


def find(tx: Transaction, run_id: object) -> AnyRow | None:
    """A run, live or not."""
    return tx.first(_BY_ID, id=validation.identifier(run_id, "run_id"))


def get(tx: Transaction, run_id: object) -> AnyRow:
    """A run that exists."""
    if (run := find(tx, run_id)) is None:
        raise RunNotFound(f"no run has the id {run_id!r}; see runs.list()")
    return run


def resume(tx: Transaction, claim: AnyRow) -> AnyRow | None:
    """The live run of a locked claim's task, if it has one. It no longer waits for a claimant."""
    run = tx.first(_LIVE, task=claim.task_pk)
    if run is None or run.status in (RunStatus.RUNNING, RunStatus.SUSPENDED):
        return run
    states.change(tx, run, RunStatus.RUNNING, claim.session_id)
    return tx.one(_LIVE, task=claim.task_pk)


def hold(tx: Transaction, token: str) -> tuple[AnyRow, AnyRow]:
    """Pass the fence. Returns the locked claim and its live run."""
    claim = fence.hold(tx, token)
    if (run := resume(tx, claim)) is None:
        raise no_live_run(claim)
    return claim, run


def no_live_run(claim: AnyRow) -> InvalidState:
    """The error for a write with no run to take it."""
    return InvalidState(f"task {claim.id!r} has no live run; call runs.start() first")


def digest(*values: Any, raw: bytes = b"") -> str:
    """A hash that is the same for equal JSON values and equal bytes."""
    hash = hashlib.sha256(json.dumps(values, sort_keys=True).encode())
    hash.update(raw)
    return hash.hexdigest()[:32]
