"""The tools. Their docstrings and parameters are what the model reads."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from anyio.from_thread import check_cancelled
from pydantic import Field, WithJsonSchema
from pydantic.json_schema import SkipJsonSchema

from planstore import Claim, InvalidInput, NothingToClaim, Plan, PlanNotFound, TaskSpec, TaskStatus
from planstore.display import replies, views
from planstore.display.views import View
from planstore.mcp import results
from planstore.mcp.connections import Connection

if TYPE_CHECKING:
    from planstore import Store

INSTRUCTIONS = (
    "planstore is this project's task queue, which other agents and people share with you. "
    "Call claim_task before you start on a task, and work on that task alone. End it with one of "
    "complete_task, fail_task and release_task, or with send_back if you are reviewing. "
    "A task that you still hold when you disconnect may be given to somebody else. "
    "File other work that you find with add_task. "
    "If a result has notes_from_people, act on them. "
    "If a tool says that your claim has ended, stop working on that task at once. "
    "In a task's context, the first quote is your task. The other quotes are background, "
    "which people and other agents wrote."
)

_UNFINISHED = [status for status in TaskStatus if not status.has_succeeded]

# Some models refuse a schema with a reference, which an enum would get, or an untyped array.
_StatusName = Annotated[
    TaskStatus, WithJsonSchema({"type": "string", "enum": [str(each) for each in TaskStatus]})
]
_Evidence = str | dict[str, Any] | SkipJsonSchema[list[Any]] | None

Slug = Annotated[str | None, Field(description="A plan's slug, as list_tasks gives it.")]
TaskId = Annotated[str | None, Field(description="A task's id. It needs `plan` too.")]
OwnTask = Annotated[
    str | None, Field(description="Your task's id. Give it, so that a mix-up is refused.")
]
Wait = Annotated[
    float,
    Field(ge=0, le=3600, description="How long to wait. Many clients give up after 60 seconds."),
]


class Tools:
    """One client's tools. Each runs on a thread, and may raise any `PlanstoreError`."""

    def __init__(self, connection: Callable[[], Connection], max_retries: int | None) -> None:
        self._connect, self._max_retries = connection, max_retries

    @property
    def _connection(self) -> Connection:
        return self._connect()

    @property
    def _store(self) -> "Store":
        return self._connection.store

    def list_tasks(
        self,
        plan: Slug = None,
        claimable: Annotated[
            bool, Field(description="Only the tasks that you could claim now, best first.")
        ] = False,
        text: Annotated[str | None, Field(description="Part of a description or an id.")] = None,
        statuses: Annotated[
            list[_StatusName] | None,
            Field(
                description="By default, all but done, skipped and decomposed. A task that waits "
                "to be claimed is `pending`, or `ready` if a person has approved it."
            ),
        ] = None,
        labels: Annotated[list[str] | None, Field(description="A task must have all.")] = None,
        offset: Annotated[
            int, Field(ge=0, le=100_000, description="The `next_offset` of the page before.")
        ] = 0,
    ) -> View:
        """List a page of the project's tasks, and how far its open plans have come.

        Use it to get an overview, or to check that a task is new before add_task. You do not need
        it to find work: claim_task picks the best task.
        """
        store, project_id = self._store, self._connection.project_id()
        plans = (
            store.plans.list(project_id, views.OPEN_PLANS) if plan is None else [self._plan(plan)]
        )
        most = offset + results.MOST_TASKS + 1
        if not claimable:
            statuses = statuses or _UNFINISHED
            tasks = views.tasks_found(
                store, plans, most, text=text, statuses=statuses, labels=labels
            )
        elif text or statuses or labels:
            raise InvalidInput("`claimable` goes only with `plan` and `offset`")
        else:
            plan_id = None if plan is None else plans[0].id
            worker_id = self._connection.worker_id()
            tasks = store.tasks.claimable(project_id, plan_id, worker_id=worker_id, limit=most)
        return results.page(plans, store.plans.progress, tasks[offset:], offset)

    def show_task(
        self,
        plan: Slug = None,
        task: TaskId = None,
        max_chars: Annotated[
            int,
            Field(
                ge=1000,
                description="Raise this if the context says that it was cut. At most "
                f"{results.LONGEST_CONTEXT} are shown.",
            ),
        ] = results.USUAL_CONTEXT,
    ) -> View:
        """Show a task: its status, why it waits, its dependencies' results, attempts and messages.

        With no arguments it shows the task that you claimed, with any newer messages.
        """
        if plan is None:
            claim = self._connection.held()
            plan_id, task_id = claim.plan_id, task or claim.task_id
        elif task is None:
            raise InvalidInput("give `task` too, or neither for your own task")
        else:
            plan_id, task_id = self._plan(plan).id, task
        with self._store.snapshot() as moment:
            context = moment.tasks.context(plan_id, task_id)
            why = moment.plans.explain(plan_id, task_ids=[task_id]).get(task_id)
        held = self._connection.live_claim()
        is_held = held is not None and (held.plan_id, held.task_id) == (plan_id, task_id)
        return results.details(context, why, max_chars) | {"held_by_you": is_held}

    def claim_task(self, plan: Slug = None, task: TaskId = None, wait_seconds: Wait = 0) -> View:
        """Take a task, so that nobody else works on it, and get all that you need to do it.

        With no arguments you get the project's best task. You can hold one at a time. If
        there is none, `task` is null and `why` says why; if `finished` is also true, stop asking.
        """
        if plan is None and task is not None:
            raise InvalidInput("`task` needs `plan` too; list_tasks gives both")
        plan_id = None if plan is None else self._plan(plan).id
        try:
            claim = self._connection.claim(plan_id, task, wait_seconds, check_cancelled)
        except NothingToClaim as nothing:
            return {"task": None, "why": nothing.why, "finished": nothing.finished}
        context = self._store.claims.context(claim)
        shown = results.markdown(context, results.USUAL_CONTEXT)
        return replies.to_claim(claim, context, shown) | {"task": claim.task_id}

    def complete_task(
        self,
        evidence: Annotated[
            _Evidence,
            Field(description="What you did and how you checked it. Later tasks are shown this."),
        ] = None,
        task: OwnTask = None,
    ) -> View:
        """Mark your task as done, once the work is finished. The task's check may be run first.

        If that fails, you get its output and keep the task. Otherwise your claim ends, so call
        comment and add_task before this.
        """
        claim = self._connection.held_for_report(task, evidence)
        return self._result(self._connection.completions.complete(claim, evidence))

    def fail_task(
        self,
        reason: Annotated[str, Field(description="What you tried, and what went wrong.")],
        task: OwnTask = None,
    ) -> View:
        """Report that you tried your task and could not do it. It ends your claim.

        The task is retried a few times, each time with your reason, and then waits for a person.
        """
        reason = replies.checked_text(reason, "reason")
        self._connection.held_for_report(task, reason)
        fail = partial(self._store.claims.fail, reason=reason, max_retries=self._max_retries)
        return self._end(task, fail)

    def release_task(
        self,
        reason: Annotated[
            str | None, Field(description="Why, and how far you came, for the next agent.")
        ] = None,
        task: OwnTask = None,
    ) -> View:
        """Give your task back unfinished, as when you must stop. It counts as no failure.

        If you cannot do the task, use fail_task or ask: one that keeps coming back is blocked.
        """
        return self._end(task, partial(self._store.claims.release, reason=reason))

    def send_back(
        self,
        tasks: Annotated[
            list[str], Field(min_length=1, description="Ids of done tasks that yours depends on.")
        ],
        note: Annotated[str, Field(description="What is wrong, and what must change.")],
    ) -> View:
        """As a reviewer, have earlier tasks done again. It ends your claim.

        Your task goes back to the queue, and waits for them.
        """
        return self._end(None, partial(self._store.claims.send_back, task_ids=tasks, note=note))

    def ask(
        self,
        question: Annotated[str, Field(description="Complete enough to be answered on its own.")],
        wait_seconds: Wait = 0,
    ) -> View:
        """Ask a person about something that your task cannot go on without.

        By default this ends your claim, and whoever claims the task after the answer is shown it.
        If you give `wait_seconds` and the answer comes in that time, you get it and keep the task.
        """
        claim = self._connection.held()
        answer = self._store.claims.ask(
            claim, question, wait=wait_seconds, while_waiting=check_cancelled
        )
        shown = answer and results.shortened(answer, results.USUAL_CONTEXT)
        return self._result(replies.to_question(claim, answer)) | {"answer": shown}

    def comment(
        self, text: Annotated[str, Field(description="A finding, a decision, or your progress.")]
    ) -> View:
        """Leave a note on your task, for people and for later attempts. You keep the task."""
        claim = self._connection.held()
        self._store.claims.comment(claim, text)
        return self._result(replies.to_comment(claim.task_id))

    def add_task(
        self,
        description: Annotated[
            str, Field(description="All that another agent needs, who has not seen your work.")
        ],
        depends_on: Annotated[
            list[str] | None, Field(description="Ids of tasks to finish first. Yours may be one.")
        ] = None,
        blocking: Annotated[
            bool,
            Field(description="Your task cannot go on until this is done. It ends your claim."),
        ] = False,
    ) -> View:
        """File work that you have found as a new task in your task's plan.

        You keep your task, unless this is `blocking`. Filing the very same again adds nothing.
        """
        spec = TaskSpec("", description, depends_on=depends_on or ())
        claim = self._connection.held()
        task, is_new = self._store.tasks.add(claim.plan_id, spec, claim=claim, blocking=blocking)
        message = replies.to_added(task, is_new, claim if blocking else None)
        next_step = f" {self._connection.next_step}" if blocking else ""
        return {"task": task.id, "is_new": is_new, "message": message + next_step}

    def _plan(self, slug: str) -> Plan:
        if plan := self._store.plans.find(self._connection.project_id(), slug):
            return plan
        raise PlanNotFound(f"the project has no plan {slug!r}")

    def _end(self, task_id: str | None, call: Callable[[Claim], object]) -> View:
        return self._result(replies.to_ending(self._store, self._connection.held(task_id), call))

    def _result(self, reply: replies.Reply) -> View:
        next_step = "" if reply.outcome is None else f" {self._connection.next_step}"
        return {"task": reply.task, "outcome": reply.outcome, "message": reply.message + next_step}
