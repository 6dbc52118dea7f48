"""For type checkers, the plain strings that a call takes in place of an enum's member."""

from typing import Literal

from planstore.records.ledger import ForkStatus, StepStatus
from planstore.records.limits import BudgetPeriod
from planstore.records.plans import PlanStatus
from planstore.records.tasks import TaskStatus
from planstore.records.workers import WorkerStatus

PlanStatusName = (
    PlanStatus
    | Literal["draft", "active", "paused", "done", "failed_partial", "archived", "abandoned"]
)
TaskStatusName = (
    TaskStatus
    | Literal["pending", "ready", "ready_pending_approval", "running", "blocked"]
    | Literal["done", "failed", "skipped", "decomposed", "cancelled"]
)
StepStatusName = StepStatus | Literal["running", "suspended", "interrupted", "completed", "failed"]
BudgetPeriodName = BudgetPeriod | Literal["day", "month"]
#: What `forks.resolve` takes.
ForkResolution = ForkStatus | Literal["resumed", "aborted"]
#: What `workers.clear_task` takes.
TasklessWorkerStatus = WorkerStatus | Literal["idle", "terminated", "crashed"]
#: What `spend.summary` can group by.
SpendGrouping = Literal["provider", "model", "plan", "task", "day"]
