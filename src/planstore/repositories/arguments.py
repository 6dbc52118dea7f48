"""From what a caller gives for a project, plan, task, worker or claim, to its checked id."""

from planstore import validation
from planstore.core.claiming.request import ClaimScope
from planstore.errors import InvalidInput
from planstore.records import ClaimRef
from planstore.records.references import PlanRef, ProjectRef, WorkerRef


def project(given: ProjectRef) -> str:
    """A project's id."""
    return _id_of(given, "project", told_by="name")


def plan(given: PlanRef) -> str:
    """A plan's id."""
    return _id_of(given, "plan", told_by="slug")


def worker(given: WorkerRef) -> str:
    """A worker's id."""
    return _id_of(given, "worker", told_by="provider")


def optional_project(given: ProjectRef | None) -> str | None:
    """A project's id, or None."""
    return None if given is None else project(given)


def optional_plan(given: PlanRef | None) -> str | None:
    """A plan's id, or None."""
    return None if given is None else plan(given)


def optional_worker(given: WorkerRef | None) -> str | None:
    """A worker's id, or None."""
    return None if given is None else worker(given)


def task(given: str) -> str:
    """A task's id."""
    return validation.identifier(given, "task_id")


def scope(project_id: ProjectRef | None, plan_id: PlanRef | None) -> ClaimScope:
    """Where a claim takes tasks from."""
    return ClaimScope(optional_project(project_id), optional_plan(plan_id))


def named_scope(project_id: ProjectRef | None, plan_id: PlanRef, task_id: str) -> ClaimScope:
    """The one task that a claim asks for."""
    return ClaimScope(optional_project(project_id), plan(plan_id), task(task_id))


def run(given: str) -> str:
    """A run's id."""
    return validation.identifier(given, "run_id")


def actor(given: str | None) -> str | None:
    """Who makes a change, for its event."""
    return validation.optional_identifier(given, "actor")


def token(claim: ClaimRef) -> str:
    """The token of a claim, or the token itself."""
    found = getattr(claim, "token", claim)
    if not isinstance(found, str):
        raise InvalidInput(f"claim must be a Claim or its token, not {type(claim).__name__}")
    return validation.identifier(validation.storable(found), "the claim's token")


def process(pid: int | None, pid_start_time: str | None) -> tuple[int | None, str | None]:
    """A process. The start time tells it from a later one with its pid."""
    return (
        validation.optional_integer(pid, "pid") or None,
        validation.optional_identifier(pid_start_time, "pid_start_time"),
    )


def _id_of(given: object, kind: str, *, told_by: str) -> str:
    id = getattr(given, "id", given) if _has(given, told_by) else given
    if not isinstance(id, str):
        wanted = f"a str or a {kind.title()}"
        raise InvalidInput(f"{kind}_id must be {wanted}, not {type(given).__name__}")
    return validation.identifier(id, f"{kind}_id")


def _has(given: object, attribute: str) -> bool:
    """Without reading it, since a row would load it from the database."""
    return hasattr(type(given), attribute) or attribute in getattr(given, "__dict__", ())
