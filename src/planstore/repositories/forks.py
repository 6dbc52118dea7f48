"""Forks: child agents that have paused inside a run."""

import re
from collections.abc import Iterable

from planstore.core import arguments
from planstore.core.arguments import ClaimRef
from planstore.core.runs import forks
from planstore.core.runs.forks import Suspension
from planstore.errors import InvalidInput
from planstore.records import Fork, ForkStatus, validation
from planstore.records.enum_literals import ForkResolution
from planstore.repositories.base import Repository, writes

_SUSPENSION_ID = re.compile(r"(?P<fork_id>.+)#(?P<epoch>[1-9][0-9]{0,15})", re.DOTALL)


class Forks(Repository):
    """`store.forks`. Each write raises `ClaimLost`, or `InvalidState` if there is no live run."""

    @writes
    def suspend(self, claim: ClaimRef, fork: Fork) -> Fork:
        """Record a fork's pause. A repeat returns it as it is now, and does not reopen it.

        Raises:
            StepNotFound: The run has no execution `parent_execution_id`.
            InvalidState: A different pause has this fork id and epoch.
        """
        token, fork = arguments.token(claim), validation.instance(fork, Fork, "fork")
        new = Suspension(
            validation.identifier(fork.fork_id, "fork_id"),
            validation.integer(fork.epoch, "epoch", 1),
            validation.identifier(fork.parent_execution_id, "parent_execution_id"),
            validation.document(fork.stack, "stack"),
            validation.optional_document(fork.data, "data"),
        )
        with self._db.write() as tx:
            return forks.suspend(tx, token, new)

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
        run_id = arguments.run(run_id)
        parent = validation.optional_identifier(parent_execution_id, "parent_execution_id")
        with self._db.read(snapshot=True) as tx:
            found = forks.suspended(tx, run_id)
        if fork_ids is not None:
            given = validation.items(fork_ids, "fork_ids")
            wanted = {validation.instance(id, str, "a fork id") for id in given}
            found = [fork for fork in found if fork.id in wanted or fork.fork_id in wanted]
        return [fork for fork in found if parent in (None, fork.parent_execution_id)]

    @writes
    def resolve(
        self, claim: ClaimRef, suspended_fork_id: str, status: ForkResolution
    ) -> list[Fork]:
        """Close a fork's open pauses up to `fork#epoch` as resumed or aborted, and return them.

        Raises:
            InvalidInput: The id is not `fork#epoch`, or the status is neither of the two.
            ForkNotFound: The fork has never paused in this run.
        """
        token, to = arguments.token(claim), validation.member(status, ForkStatus, "status")
        if to == ForkStatus.SUSPENDED:
            raise InvalidInput("status must be resumed or aborted")
        named = _SUSPENSION_ID.fullmatch(validation.instance(suspended_fork_id, str, "the id"))
        if named is None:
            raise InvalidInput(f"{suspended_fork_id!r} is not a fork id, '#' and an epoch")
        fork_id = validation.identifier(named["fork_id"], "fork_id")
        with self._db.write() as tx:
            return forks.resolve(tx, token, fork_id, int(named["epoch"]), to)
