"""What a call takes in place of an id: the record, or the row that a factory makes."""

from typing import Protocol


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


class ProjectLike(_HasId, Protocol):
    """A `Project`, as a record or as a row."""

    @property
    def name(self) -> str:
        """Only a project has one."""


class PlanLike(_HasId, Protocol):
    """A `Plan`, as a record or as a row."""

    @property
    def slug(self) -> str:
        """Only a plan has one."""


class WorkerLike(_HasId, Protocol):
    """A `Worker`, as a record or as a row, or what `workers.attach` gives."""

    @property
    def provider(self) -> str:
        """Only a worker has one beside a textual id."""


ProjectRef = ProjectLike | str
PlanRef = PlanLike | str
WorkerRef = WorkerLike | str
