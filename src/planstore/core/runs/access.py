"""From a claim to the run that it may write to, and from an id to the run to read."""

import hashlib
import json
from typing import Any

from sqlalchemy import bindparam

from planstore import validation
from planstore.core.claiming import fence
from planstore.core.runs import states
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow, one_of
from planstore.errors import InvalidState, RunNotFound
from planstore.models import Claim, Run, Task
from planstore.models.claims import IS_LIVE
from planstore.models.ledger import RUN_IS_LIVE
from planstore.records import RunStatus

_BY_ID = states.RUNS.where(Run.id == bindparam("id"))
_LIVE = states.RUNS.where(Run.task_pk == bindparam("task"), RUN_IS_LIVE)
_UNDER_WAY = (RunStatus.RUNNING, RunStatus.SUSPENDED)
_LOCK_UNDER_WAY = (
    states.RUNS.add_columns(Claim.session_id)
    .join(Claim, Claim.task_pk == Task.pk)
    .where(Claim.token == bindparam("token"), IS_LIVE, RUN_IS_LIVE, one_of(Run.status, _UNDER_WAY))
    .with_for_update(key_share=True, of=[Claim, Run])
)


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
    if run is None or run.status in _UNDER_WAY:
        return run
    states.change(tx, run, RunStatus.RUNNING, claim.session_id)
    return tx.one(_LIVE, task=claim.task_pk)


def hold(tx: Transaction, token: str) -> AnyRow:
    """Pass the fence. Returns the claim's live run, with the claim's `session_id`."""
    if run := tx.first(_LOCK_UNDER_WAY, token=token):
        return run
    claim = fence.hold(tx, token)
    if resume(tx, claim) is None:
        raise no_live_run(claim)
    return tx.one(_LOCK_UNDER_WAY, token=token)


def no_live_run(claim: AnyRow) -> InvalidState:
    """The error for a write with no run to take it."""
    return InvalidState(f"task {claim.id!r} has no live run; call runs.start() first")


def digest(*values: Any, raw: bytes = b"") -> str:
    """A hash that is the same for equal JSON values and equal bytes."""
    hash = hashlib.sha256(json.dumps(values, sort_keys=True).encode())
    hash.update(raw)
    return hash.hexdigest()[:32]
