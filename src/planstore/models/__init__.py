"""The tables as declarative models, for queries of your own and for factories."""

from planstore.models.base import Base
from planstore.models.claims import AgentProcess, Claim, LogChunk
from planstore.models.events import Event, Message, Question
from planstore.models.ledger import Fork, Run, StepExecution, Transcript, WireFrame
from planstore.models.limits import Budget, ProviderLimit, ProviderPause
from planstore.models.plans import Plan
from planstore.models.projects import Project, ProjectConfig, ProjectIdentifier
from planstore.models.spend import Spend, UsageReport
from planstore.models.tasks import Dependency, Task, TaskOrigin
from planstore.models.workers import Session, Worker

__all__ = [
    "AgentProcess",
    "Base",
    "Budget",
    "Claim",
    "Dependency",
    "Event",
    "Fork",
    "LogChunk",
    "Message",
    "Plan",
    "Project",
    "ProjectConfig",
    "ProjectIdentifier",
    "ProviderLimit",
    "ProviderPause",
    "Question",
    "Run",
    "Session",
    "Spend",
    "StepExecution",
    "Task",
    "TaskOrigin",
    "Transcript",
    "UsageReport",
    "WireFrame",
    "Worker",
]
