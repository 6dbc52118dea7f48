"""Forks: child agents that have paused inside a run."""

import re
from collections.abc import Iterable

from sqlalchemy import bindparam, insert, select, update

from planstore import models, validation
from planstore.core.claiming import fence
from planstore.core.runs import access
from planstore.db.sql import AnyRow, constant
from planstore.errors import ForkNotFound, InvalidInput, InvalidState
from planstore.records import ClaimRef, Fork, ForkStatus
from planstore.repositories import steps
from planstore.repositories.base import Repository, retried

_SUSPENSION_ID = re.compile(r"(?P<fork_id>.+)#(?P<epoch>[1-9][0-9]{0,15})", re.DOTALL)

_Fork = models.Fork
_COLUMNS = (_Fork.fork_id, _Fork.epoch, _Fork.parent_execution_id, _Fork.stack, _Fork.data)
_IN_RUN = _Fork.run_pk == bindparam("run")
_OF_FORK = _IN_RUN & (_Fork.fork_id == bindparam("fork"))
_IS_OPEN = _Fork.status == constant(ForkStatus.SUSPENDED)
_INSERT = insert(_Fork).returning(*_COLUMNS, _Fork.status)
_GET = select(*_COLUMNS, _Fork.status).where(_OF_FORK, _Fork.epoch == bindparam("number"))
_ANY_EPOCH = select(_Fork.pk).where(_OF_FORK).limit(1)
_OPEN = select(*_COLUMNS, _Fork.status).where(_IN_RUN, _IS_OPEN)
_RESOLVE = (
    update(_Fork)
    .where(_OF_FORK, _IS_OPEN, _Fork.epoch <= bindparam("number"))
    .returning(*_COLUMNS, _Fork.status)
)


class Forks(Repository):
    """`store.forks`. Each write raises `ClaimLost`, or `InvalidState` if there is no live run."""

    @retried
    def suspend(self, claim: ClaimRef, fork: Fork) -> Fork:
        """Record a fork's pause. A repeat returns it as it is now, and does not reopen it.

        Raises:
            StepNotFound: The run has no execution `parent_execution_id`.
            InvalidState: A different pause has this fork id and epoch.
        """
        token, fork = fence.token_of(claim), validation.instance(fork, Fork, "fork")
        parent = validation.identifier(fork.parent_execution_id, "parent_execution_id")
        values = {
            "fork_id": validation.identifier(fork.fork_id, "fork_id"),
            "epoch": validation.integer(fork.epoch, "epoch", 1),
            "parent_execution_id": parent,
            "stack": validation.document(fork.stack, "stack"),
            "data": validation.optional_document(fork.data, "data"),
        }
        with self._db.write() as tx:
            run = access.hold(tx, token)
            steps.get(tx, run, parent)
            row = tx.first(_GET, run=run.pk, fork=fork.fork_id, number=fork.epoch)
            if row is None:
                row = tx.one(_INSERT, run_pk=run.pk, suspended_at=tx.now, **values)
            elif not all(map(validation.same_json, row, values.values())):
                raise InvalidState(f"{fork.id!r} was suspended differently; use the next epoch")
            return _record(row)

    def suspended(
        self,
        run_id: str,
        *,
        fork_ids: Iterable[str] | None = None,
        parent_execution_id: str | None = None,
    ) -> list[Fork]:
        """A run's open pauses, by epoch and then id. `fork_ids` holds fork ids or `fork#epoch`s.

        Raises:
            RunNotFound: The id is unknown.
        """
        parent = validation.optional_identifier(parent_execution_id, "parent_execution_id")
        with self._db.read(snapshot=True) as tx:
            forks = _in_order(tx.all(_OPEN, run=access.get(tx, run_id).pk))
        if fork_ids is not None:
            given = validation.items(fork_ids, "fork_ids")
            wanted = {validation.instance(id, str, "a fork id") for id in given}
            forks = [fork for fork in forks if wanted & {fork.id, fork.fork_id}]
        return [fork for fork in forks if parent in (None, fork.parent_execution_id)]

    @retried
    def resolve(self, claim: ClaimRef, suspended_fork_id: str, status: str) -> list[Fork]:
        """Close a fork's open pauses up to `fork#epoch` as resumed or aborted, and return them.

        Raises:
            InvalidInput: The id is not `fork#epoch`, or the status is neither of the two.
            ForkNotFound: The fork has never paused in this run.
        """
        token, to = fence.token_of(claim), validation.member(status, ForkStatus, "status")
        if to == ForkStatus.SUSPENDED:
            raise InvalidInput("status must be resumed or aborted")
        named = _SUSPENSION_ID.fullmatch(validation.instance(suspended_fork_id, str, "the id"))
        if named is None:
            raise InvalidInput(f"{suspended_fork_id!r} is not a fork id, '#' and an epoch")
        fork_id = validation.identifier(named["fork_id"], "fork_id")
        with self._db.write() as tx:
            scope = {"run": access.hold(tx, token).pk, "fork": fork_id}
            closed = tx.all(_RESOLVE, number=int(named["epoch"]), status=to, **scope)
            if not closed and not tx.first(_ANY_EPOCH, **scope):
                raise ForkNotFound(f"the run has no fork {fork_id!r}; see forks.suspended()")
            return _in_order(closed)


def _record(row: AnyRow) -> Fork:
    return Fork(*row[:-1], status=row.status)


def _in_order(rows: Iterable[AnyRow]) -> list[Fork]:
    return sorted(map(_record, rows), key=lambda fork: (fork.epoch, fork.id))
