"""What an agent is told of its calls, in the same words by the shell and by MCP."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from planstore import (
    CheckFailed,
    Claim,
    ClaimOutcome,
    InvalidInput,
    PlanstoreError,
    Task,
    TaskContext,
    TaskStatus,
)
from planstore.display.views import View, as_text, problem, shortened

if TYPE_CHECKING:
    from planstore import Store

BEFORE_NOTE = "A person has left this note for you. Act on it:"

_AFTER_OUTCOME = {
    ClaimOutcome.COMPLETED: "Completed {}.",
    ClaimOutcome.RETRIED: "{} has failed, and will be retried.",
    ClaimOutcome.FAILED: "{} has failed for good, and needs a person.",
    ClaimOutcome.RELEASED: "{} is back in the queue.",
    ClaimOutcome.PROVIDER_UNAVAILABLE: "{} is back in the queue, and the provider is paused.",
    ClaimOutcome.SENT_BACK: "The work is sent back, and {} waits until it is done again.",
    ClaimOutcome.BLOCKED: "{} has sent work back too often, and is blocked for a person to decide.",
}


@dataclass(frozen=True)
class Reply:
    """What a call has done. `outcome` is how the claim ended, or None if it goes on."""

    task: str
    outcome: ClaimOutcome | None
    message: str


def to_claim(claim: Claim, context: TaskContext, markdown: str) -> View:
    """The claim's task and its context. It has no token."""
    return {
        "plan": context.plan.slug,
        "task": context.task,
        "attempt": claim.attempt,
        "deadline": claim.deadline,
        "context": markdown,
    }


def give_back(store: "Store", claim: Claim) -> None:
    """Release a claim whose reply never reached its agent, if the store can be reached."""
    with suppress(PlanstoreError):
        store.claims.release(claim, "its worker never received it")


def checked_text(text: str, what: str) -> str:
    """Whoever leaves a text blank is asked again, as the next attempt needs it."""
    if not text.strip():
        raise InvalidInput(f"the {what} must not be blank")
    return text


def to_ending(store: "Store", claim: Claim, end: Callable[[Claim], object]) -> Reply:
    """Make a call that ends a claim, and say how it has ended."""
    earlier = store.claims.get(claim).outcome
    end(claim)
    ended = store.claims.get(claim)
    outcome, task = ended.outcome, ended.task
    if outcome is None:
        message = f"Reported {task.id} as done. Its supervisor checks it, so you may stop."
    elif earlier:
        message = f"This was reported before, and the first report stands ({outcome})."
    elif task.status == TaskStatus.BLOCKED and outcome != ClaimOutcome.BLOCKED:
        message = f"{task.id} is blocked for a person: {shortened(task.reason or '', 200)}"
    else:
        message = _AFTER_OUTCOME[outcome].format(claim.task_id)
    return Reply(claim.task_id, outcome, message)


def notes(store: "Store", claim: Claim, *, mark_read: bool = True) -> list[str]:
    """What people have left for a live claim's agent since it was last told. It must be shown."""
    with suppress(PlanstoreError):  # They stay unread, and a completion is refused until they are.
        return [as_text(note.content) for note in store.claims.notes(claim, mark_read=mark_read)]
    return []


def with_notes(notes: list[str]) -> View:
    """The field for a reply in JSON, if there are any."""
    return {"notes_from_people": notes} if notes else {}


def to_refusal(claim: Claim, refusal: PlanstoreError) -> Reply:
    """Why a completion has been refused, and what to do."""
    message = problem(refusal)
    if isinstance(refusal, CheckFailed):
        message = (
            f"{claim.task_id} is not done, and you still hold it. Mend the work and report again, "
            f"or fail the task if you cannot, or if its check is wrong. In {Path.cwd()}, {message}"
        )
    return Reply(claim.task_id, None, message)


def to_question(claim: Claim, answer: str | None) -> Reply:
    """What became of a question. With no answer, the claim has ended."""
    id = claim.task_id
    if answer is not None:
        return Reply(id, None, f"A person has answered. Go on with {id}.")
    message = (
        f"No answer came in time, so your claim on {id} has ended: stop working on it. "
        "It can be claimed again once a person has answered."
    )
    return Reply(id, ClaimOutcome.BLOCKED, message)


def to_comment(task_id: str) -> Reply:
    """That a comment has been left."""
    return Reply(task_id, None, f"Left a comment on {task_id}.")


def to_added(task: Task, is_new: bool, waiting: Claim | None) -> str:
    """Whether a task has been added, or was there. `waiting` is the claim that it has ended."""
    message = f"Added {task.id}." if is_new else f"{task.id} is there already: {task.status}."
    if is_new and task.requires_approval:
        message += " So many tasks have been filed from this work that a person must approve it."
    if waiting:
        message += f" Your claim on {waiting.task_id} has ended, and that task waits for this one."
    return message
