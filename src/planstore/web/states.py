"""The word and the icon for each state, so that none is told by its colour alone."""

from typing import NamedTuple

from planstore import (
    Attempt,
    AttentionKind,
    Explanation,
    Plan,
    PlanStatus,
    Progress,
    Task,
    TaskStatus,
)
from planstore.display import views
from planstore.display.work import outcome_of


class State(NamedTuple):
    """`look` names its icon and its colour."""

    label: str
    look: str


DONE, RUNNING = State("Done", "done"), State("Running", "running")
WAITING, QUESTION = State("Waiting", "waiting"), State("Asks you", "question")
_APPROVAL = State("Needs approval", "approval")
_LOST = State("Worker lost", "held")

_OF_TASKS = {
    TaskStatus.PENDING: State("Queued", "queued"),
    TaskStatus.READY: State("Queued", "queued"),
    TaskStatus.READY_PENDING_APPROVAL: _APPROVAL,
    TaskStatus.RUNNING: RUNNING,
    TaskStatus.BLOCKED: State("Blocked", "held"),
    TaskStatus.DONE: DONE,
    TaskStatus.FAILED: State("Failed", "failed"),
    TaskStatus.SKIPPED: State("Skipped", "skipped"),
    TaskStatus.DECOMPOSED: State("Split up", "skipped"),
    TaskStatus.CANCELLED: State("Cancelled", "cancelled"),
}
_OF_OUTCOMES = {
    "running": RUNNING,
    "completed": DONE,
    "retried": State("Failed", "failed"),
    "reaped": _LOST,
    "silent_worker": _LOST,
    "reclaimed": State("Interrupted", "held"),
}
_OF_ITEMS = {
    AttentionKind.APPROVAL: _APPROVAL,
    AttentionKind.QUESTION: QUESTION,
    AttentionKind.FAILED: _OF_TASKS[TaskStatus.FAILED],
    AttentionKind.CANCELLED: _OF_TASKS[TaskStatus.CANCELLED],
    AttentionKind.NO_CAPABLE_WORKER: State("No worker fits", "held"),
    AttentionKind.PLAN_NOT_ACTIVE: State("Plan paused", "held"),
}
STOPPED = (TaskStatus.BLOCKED, TaskStatus.FAILED, TaskStatus.CANCELLED)
_QUEUED = (TaskStatus.PENDING, TaskStatus.READY, TaskStatus.READY_PENDING_APPROVAL)


def of_task(task: Task, *, asks: bool = False, is_lost: bool = False) -> State:
    """A task's state. It `asks` if it has an open question, and `is_lost` if its worker is."""
    if asks or is_lost:
        return QUESTION if asks else _LOST
    return WAITING if task.status in _QUEUED and task.unmet_dependencies else _OF_TASKS[task.status]


def of_attempt(attempt: Attempt) -> State:
    """How an attempt has ended."""
    word = outcome_of(attempt)
    state = _OF_OUTCOMES.get(word) or _named(word, "held")
    return state._replace(look="failed") if attempt.thrown_away else state


def of_verdict(verdict: str) -> State:
    """What became of a check."""
    return _named(verdict, {"check passed": "done", "check failed": "failed"}.get(verdict, "held"))


def of_item(kind: AttentionKind) -> State:
    """What is stuck."""
    return _OF_ITEMS.get(kind) or _named(kind, "held")


def of_plan(plan: Plan, progress: Progress) -> State:
    """A plan stays active when its work is over, so its tasks have a say too."""
    if plan.status == PlanStatus.DONE:
        return DONE
    if plan.status != PlanStatus.ACTIVE:
        return _named(plan.status, "held" if plan.status in views.OPEN_PLANS else "skipped")
    if progress.total and views.done_count(progress) == progress.total:
        return DONE
    if progress.running:
        return RUNNING
    return State("Not running", "queued") if progress.ready else State("Needs you", "held")


def why(task: Task, state: State, explanation: Explanation, plan: Plan) -> str:
    """Why a task waits, without what its state says already."""
    if state == _LOST:
        return "its worker has died or gone silent"
    if explanation.question or task.status in STOPPED:
        return views.gist(explanation.question or task.reason or "")
    return views.why(explanation, plan.slug)


def is_unattended(plan: Plan, progress: Progress) -> bool:
    """Whether it has work to do that nobody is doing."""
    return plan.status == PlanStatus.ACTIVE and progress.ready > 0 and not progress.running


def _named(word: str, look: str) -> State:
    return State(word.replace("_", " ").capitalize(), look)
