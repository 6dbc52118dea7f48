"""For `until="finished"`: which plans a loop waits for, and the log of why it waits."""

import logging
from collections.abc import Iterable

from planstore.core.claims.explanations import WaitingTask
from planstore.core.claims.request import Claimant, ClaimScope
from planstore.core.claims.wait_conditions import Finished
from planstore.core.plans import unfinished
from planstore.db.database import Database
from planstore.records import Claim, WaitReason

#: A person must act on each such task. For other reasons, one task speaks for its plan.
_FOR_EACH_TASK = (WaitReason.AWAITING_APPROVAL, WaitReason.BLOCKED)
_WORTH_A_WARNING = (
    *_FOR_EACH_TASK,
    WaitReason.NO_CAPABLE_WORKER,
    WaitReason.OVER_BUDGET,
    WaitReason.PLAN_NOT_ACTIVE,
)

_logger = logging.getLogger("planstore")


class Finishing:
    """The plans that a loop waits for: the named one, or the active, served and awaited ones."""

    def __init__(self, database: Database, scope: ClaimScope) -> None:
        self._database, self._scope = database, scope
        self._plan_ids = set() if scope.plan_id is None else {scope.plan_id}
        self._logged: set[tuple[str, WaitReason, str | None]] = set()

    def note(self, claims: Iterable[Claim]) -> None:
        """The loop works on these claims' plans."""
        self._plan_ids.update(claim.plan_id for claim in claims)

    def note_waiting(self) -> None:
        """The loop is about to wait, and so waits for the plans that are active now."""
        if self._scope.plan_id is None:
            with self._database.read() as tx:
                self._plan_ids.update(unfinished.active_ids.all(tx, self._scope.project_id))

    def condition(self) -> Finished:
        """What the watcher looks for."""
        project_id, plan_id, _ = self._scope
        return Finished(unfinished.Plans(frozenset(self._plan_ids), plan_id is None, project_id))

    def is_finished(self) -> bool:
        """Whether there is nothing left to wait for."""
        return bool(Finished.look(self._database, [self.condition()]))

    def log_reasons(self, claimant: Claimant) -> None:
        """Log what the plans wait for, unless that was already so when we last looked."""
        with self._database.read(snapshot=True) as tx:
            plans = unfinished.send_query(tx, self.condition().plans).all()
            found = [task for plan in plans for task in unfinished.samples(tx, plan, claimant)]
        reasons = {_key(task): task for task in found if task.why.reason != WaitReason.CLAIMABLE}
        for task in (task for key, task in reasons.items() if key not in self._logged):
            level = logging.WARNING if task.why.reason in _WORTH_A_WARNING else logging.INFO
            message = "waiting for plan %s: task %r %s (%s)"
            _logger.log(level, message, task.plan_id, task.task_id, task.why, task.why.reason)
        self._logged = set(reasons)


def _key(task: WaitingTask) -> tuple[str, WaitReason, str | None]:
    reason = task.why.reason
    return task.plan_id, reason, task.task_id if reason in _FOR_EACH_TASK else None
