"""What a worker asks for when it claims."""

from typing import NamedTuple

from planstore.core.spend.amounts import Amounts


class ClaimScope(NamedTuple):
    """Where to take tasks from. With a `task_id`, it is that task or the reason why not."""

    project_id: str | None = None
    plan_id: str | None = None
    task_id: str | None = None


class Request(NamedTuple):
    """A call of `claims.next`, `batch` or `take`."""

    worker_id: str
    scope: ClaimScope
    reservation: Amounts = Amounts()
    limit: int = 1


class Claimant(NamedTuple):
    """All that the claim rules know of who is asking. `explain` may name no provider."""

    provider: str | None
    reservation: Amounts
