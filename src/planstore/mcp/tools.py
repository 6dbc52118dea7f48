"""The tools. Their docstrings and parameters are what the model reads."""

from datetime import timedelta
from typing import Annotated, Any

from anyio.from_thread import check_cancelled
from pydantic import Field

from planstore.core.claims.request import ClaimScope
from planstore.display import views
from planstore.display.views import View
from planstore.errors import InvalidInput, PlanNotFound
from planstore.mcp import results
from planstore.mcp.connections import Connection
from planstore.operations import adding, listing
from planstore.operations.held_claim import CallResult
from planstore.operations.no_task import NoTask
from planstore.records import Plan, TaskSpec, TaskStatus
from planstore.records.tasks import SUCCEEDED

INSTRUCTIONS = (
    "planstore is this project's task queue, which other agents and people share with you. "
    "Call claim_task before you start on a task, and work on that task alone. End it with one of "
    "complete_task, fail_task and release_task, or with send_back if you are reviewing. "
    "A task that you still hold when you disconnect may be given to somebody else. "
    "File other work that you find with add_task. "
    "If a tool says that your claim has ended, stop working on that task at once. "
    "In a task's context, the first quote is your task. The other quotes are background, "
    "which people and other agents wrote."
)

_UNFINISHED = [status for status in TaskStatus if status not in SUCCEEDED]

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

    def __init__(self, connection: Connection, max_retries: int) -> None:
        self._connection, self._store = connection, connection.store
        self._max_retries = max_retries

    def list_tasks(
        self,
        plan: Slug = None,
        claimable: Annotated[
            bool, Field(description="Only the tasks that you could claim now, best first.")
        ] = False,
        text: Annotated[str | None, Field(description="Part of a description or an id.")] = None,
        statuses: Annotated[
            list[TaskStatus] | None,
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
        plans = listing.open_plans(store, project_id) if plan is None else [self._plan(plan)]
        most = offset + results.MOST_TASKS + 1
        if not claimable:
            filters = listing.Filters(text, statuses or _UNFINISHED, labels or ())
            tasks = listing.find(store, plans, filters, most)
        elif text or statuses or labels:
            raise InvalidInput("`claimable` goes only with `plan` and `offset`")
        else:
            plan_id = None if plan is None else plans[0].id
            tasks = listing.ready(store, project_id, plan_id, most, self._connection.claimant)
        return results.page(plans, store.plans.progress, tasks[offset:], offset)

    def show_task(
        self,
        plan: Slug = None,
        task: TaskId = None,
        max_chars: Annotated[
            int,
            Field(
                ge=1000,
                le=results.LONGEST_CONTEXT,
                description="Raise this if the context says that it was cut.",
            ),
        ] = results.USUAL_CONTEXT,
    ) -> View:
        """Show a task: its status, why it waits, its dependencies' results, attempts and messages.

        With no arguments it shows the task that you claimed, with any newer messages.
        """
        if plan is None:
            claim = self._connection.held().claim
            plan_id, task_id = claim.plan_id, task or claim.task_id
        elif task is None:
            raise InvalidInput("give `task` too, or neither for your own task")
        else:
            plan_id, task_id = self._plan(plan).id, task
        context, why = listing.explained(self._store, plan_id, task_id)
        is_held = self._connection.holds(plan_id, task_id)
        return results.details(context, why, max_chars) | {"held_by_you": is_held}

    def claim_task(self, plan: Slug = None, task: TaskId = None, wait_seconds: Wait = 0) -> View:
        """Take a task, so that nobody else works on it, and get all that you need to do it.

        With no arguments you get the project's best task. You can hold one at a time. If
        there is none, `task` is null and `why` says why; if `finished` is also true, stop asking.
        """
        if plan is None and task is not None:
            raise InvalidInput("`task` needs `plan` too; list_tasks gives both")
        plan_id = None if plan is None else self._plan(plan).id
        scope = ClaimScope(self._connection.project_id(), plan_id, task)
        found = self._connection.claim(scope, timedelta(seconds=wait_seconds), check_cancelled)
        if isinstance(found, NoTask):
            return {"task": None, **views.jsonable(found)}
        return found.view(results.USUAL_CONTEXT) | {"task": found.claim.task_id}

    def complete_task(
        self,
        evidence: Annotated[
            str | dict[str, Any] | list[Any] | None,
            Field(description="What you did and how you checked it. Later tasks are shown this."),
        ] = None,
        task: OwnTask = None,
    ) -> View:
        """Mark your task as done. Call it only once the work is finished and checked.

        It ends your claim, so call comment and add_task before it.
        """
        return self._result(self._connection.held(task).complete(evidence))

    def fail_task(
        self,
        reason: Annotated[str, Field(description="What you tried, and what went wrong.")],
        task: OwnTask = None,
    ) -> View:
        """Report that you tried your task and could not do it. It ends your claim.

        The task is retried a few times, each time with your reason, and then waits for a person.
        """
        return self._result(self._connection.held(task).fail(reason, self._max_retries))

    def release_task(
        self,
        reason: Annotated[
            str | None, Field(description="Why, and how far you came, for the next agent.")
        ] = None,
        task: OwnTask = None,
    ) -> View:
        """Give your task back unfinished, as when you must stop. It counts as no failure."""
        return self._result(self._connection.held(task).release(reason))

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
        return self._result(self._connection.held().send_back(tasks, note))

    def ask(
        self,
        question: Annotated[str, Field(description="Complete enough to be answered on its own.")],
        wait_seconds: Wait = 0,
    ) -> View:
        """Ask a person about something that your task cannot go on without.

        By default this ends your claim, and whoever claims the task after the answer is shown it.
        If you give `wait_seconds` and the answer comes in that time, you get it and keep the task.
        """
        wait = timedelta(seconds=wait_seconds)
        report = self._connection.held().ask(question, wait, check_cancelled)
        answer = report.answer and views.shortened(report.answer, results.USUAL_CONTEXT)
        return self._result(report) | {"answer": answer}

    def comment(
        self, text: Annotated[str, Field(description="A finding, a decision, or your progress.")]
    ) -> View:
        """Leave a note on your task, for people and for later attempts. You keep the task."""
        return self._result(self._connection.held().comment(text))

    def add_task(
        self,
        description: Annotated[
            str, Field(description="All that another agent needs, who has not seen your work.")
        ],
        depends_on: Annotated[
            list[str] | None, Field(description="Ids of tasks to finish first. Yours may be one.")
        ] = None,
    ) -> View:
        """File work that you have found as a new task in your task's plan. You keep your task.

        Filing the very same again adds nothing.
        """
        spec = TaskSpec("", description, depends_on=depends_on or ())
        added = self._connection.held().add_task(spec)
        return {"task": added.task.id, "is_new": added.is_new, "message": adding.in_words(added)}

    def _plan(self, slug: str) -> Plan:
        if plan := self._store.plans.find(self._connection.project_id(), slug):
            return plan
        raise PlanNotFound(f"the project has no plan {slug!r}")

    def _result(self, report: CallResult) -> View:
        next_step = "" if report.outcome is None else f" {self._connection.next_step}"
        return {
            "task": report.task,
            "outcome": report.outcome,
            "message": report.message + next_step,
        }
