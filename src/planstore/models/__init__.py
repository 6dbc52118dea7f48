"""The tables as declarative models, for queries of your own and for factories."""

from planstore.models.base import Base
from planstore.models.claims import Claim
from planstore.models.events import Event, Message
from planstore.models.plans import Plan
from planstore.models.projects import Project, ProjectConfig, ProjectIdentifier
from planstore.models.spend import Spend
from planstore.models.tasks import Dependency, Task, TaskOrigin
from planstore.models.workers import Session, Worker

__all__ = [
    "Base",
    "Claim",
    "Dependency",
    "Event",
    "Message",
    "Plan",
    "Project",
    "ProjectConfig",
    "ProjectIdentifier",
    "Session",
    "Spend",
    "Task",
    "TaskOrigin",
    "Worker",
]
