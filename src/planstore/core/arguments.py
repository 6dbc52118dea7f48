"""From what a caller gives for a project, plan, task, worker or claim, to its checked id."""

from abc import ABC, abstractmethod
from typing import Any

from planstore import models, records
from planstore.core.claims.request import ClaimScope
from planstore.errors import InvalidInput
from planstore.records import validation
from planstore.records.claims import HasToken


class AttachedWorker(ABC):
    """What `workers.attach` gives, as far as the calls that take a worker need it."""

    @property
    @abstractmethod
    def id(self) -> str:
        """The worker's id."""


# A record will do in place of an id, and so will the row that a factory makes.
ProjectRef = str | records.Project | models.Project
PlanRef = str | records.Plan | models.Plan
WorkerRef = str | records.Worker | models.Worker | AttachedWorker
ClaimRef = str | HasToken | models.Claim


def project(given: ProjectRef) -> str:
    """A project's id."""
    return _id_of(given, ProjectRef, "project")


def plan(given: PlanRef) -> str:
    """A plan's id."""
    return _id_of(given, PlanRef, "plan")


def worker(given: WorkerRef) -> str:
    """A worker's id."""
    return _id_of(given, WorkerRef, "worker")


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


def scope(
    project_id: ProjectRef | None, plan_id: PlanRef | None, task_id: str | None = None
) -> ClaimScope:
    """Where a claim takes tasks from, or the one task that it asks for."""
    if task_id is None:
        return ClaimScope(optional_project(project_id), optional_plan(plan_id))
    if plan_id is None:
        raise InvalidInput("a task_id needs its plan_id")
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
    if not found and isinstance(claim, records.Claim):
        raise InvalidInput("a claim from claims.list has no token; get it from claims.held")
    return validation.identifier(validation.storable(found), "the claim's token")


def process(pid: int | None, pid_start_time: str | None) -> tuple[int | None, str | None]:
    """A process. The start time tells it from a later one with its pid."""
    return (
        validation.optional_integer(pid, "pid") or None,
        validation.optional_identifier(pid_start_time, "pid_start_time"),
    )


def _id_of(given: ProjectRef | PlanRef | WorkerRef, kinds: Any, noun: str) -> str:
    if not isinstance(given, kinds):
        wanted = f"a str or a {noun.title()}"
        raise InvalidInput(f"{noun}_id must be {wanted}, not {type(given).__name__}")
    return validation.identifier(given if isinstance(given, str) else given.id, f"{noun}_id")
