"""A run: a loop for each agent, watched until the plan is finished or nothing can go on."""

import threading
from collections.abc import Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

from planstore import (
    AttentionItem,
    AttentionKind,
    ClaimLost,
    Event,
    Explanation,
    Job,
    JobCounts,
    PlanstoreError,
    TaskStatus,
    WaitReason,
)
from planstore.display import views
from planstore.runner.agent_calls import dollars_left
from planstore.runner.attempt import Attempt
from planstore.runner.settings import Agent
from planstore.runner.state import Shared

if TYPE_CHECKING:
    from planstore import Attachment

_TICK = 0.2
_TICKS_BETWEEN_LOOKS = 5
#: An agent gets 2 seconds to end, and a loop waits 3 for its handlers.
_SECONDS_TO_STOP = 6
#: Nothing that the run waits for would start such a task.
_AT_REST = (
    WaitReason.WRONG_WORKER,
    WaitReason.WAITING,
    WaitReason.UNREACHABLE,
    WaitReason.BLOCKED,
    WaitReason.FAILED,
    WaitReason.CANCELLED,
)

#: An event of the plan, something that is newly stuck, or an outage of the store.
News = Event | AttentionItem | PlanstoreError


class Run:
    """The work on one plan."""

    def __init__(self, shared: Shared) -> None:
        self._shared, self._store, self._plan = shared, shared.store, shared.plan
        self._workers: dict[str, Attachment] = {}
        self._cursor = self._store.events.last_id(self._plan.project_id)
        self._stuck: set[object] = set()
        #: Why it has stopped before the plan was finished, if it has.
        self.why_stopped: str | None = None

    @contextmanager
    def working(self) -> Iterator[Iterator[list[News]]]:
        """Work during the block, and give the news of each tick. Leaving early ends the agents."""
        settings, loops = self._shared.settings, list[futures.Future[JobCounts]]()
        jobs = threading.Semaphore(settings.jobs) if settings.agents[1:] else settings.jobs
        with ExitStack() as stack:
            for agent in settings.agents:
                attached = self._store.workers.attach(
                    agent.name, capabilities=settings.capabilities
                )
                self._workers[agent.name] = stack.enter_context(attached)
            stack.callback(self._interrupt, loops)
            threads = futures.ThreadPoolExecutor(len(settings.agents))
            loops += (threads.submit(self._loop, agent, jobs) for agent in settings.agents)
            threads.shutdown(wait=False)
            yield self._watch(loops)
        self._remove_merged_worktrees()

    def stuck(self) -> list[AttentionItem]:
        """What holds this plan's work up."""
        items = self._store.attention(self._plan.project_id)
        ours = (item for item in items if item.plan_id in (None, self._plan.id))
        return [item for item in ours if item.kind != AttentionKind.PROVIDER_FULL]

    def _loop(self, agent: Agent, jobs: int | threading.Semaphore) -> JobCounts:
        # In one folder a retry comes at once, or the next task would meet its unfinished edits.
        retry_in = None if self._shared.branch else 0
        return self._workers[agent.name].run(
            partial(self._handle, agent),
            self._plan,
            concurrency=jobs,
            resume=True,
            retry_in=retry_in,
        )

    def _handle(self, agent: Agent, job: Job) -> None:
        try:
            Attempt(self._shared, agent, job).run()
        except Exception as error:
            if self._shared.branch is None:
                self._stop_if_failed(job, error)
            raise

    def _stop_if_failed(self, job: Job, error: Exception) -> None:
        """The loop would report the error too, but it takes its next task in the same breath."""
        if not job.lost:
            with suppress(ClaimLost):
                self._store.claims.fail(job.claim, error)
        if self._store.tasks.get(self._plan, job.task.id).status == TaskStatus.FAILED:
            self._stop(f"{job.task.id} has failed, and its edits would mislead the next task")

    def _stop(self, why: str) -> None:
        self.why_stopped = self.why_stopped or why
        for worker in self._workers.values():
            worker.stop()

    def _interrupt(self, loops: list[futures.Future[JobCounts]]) -> None:
        for worker in self._workers.values():
            worker.stop(interrupt=True)
        futures.wait(loops, _SECONDS_TO_STOP)

    def _watch(self, loops: list[futures.Future[JobCounts]]) -> Iterator[list[News]]:
        is_in_outage = False
        for tick in count():
            ended, running = futures.wait(loops, _TICK)
            for loop in ended:
                loop.result()  # Its error is the run's.
            try:
                yield self._news(is_time_to_look=not running or not tick % _TICKS_BETWEEN_LOOKS)
                is_in_outage = False
            except views.OUTAGES as error:
                yield [] if is_in_outage else [error]
                is_in_outage = True
            if not running:
                return

    def _news(self, *, is_time_to_look: bool) -> list[News]:
        if is_time_to_look and (why := self._why_held()):
            self._stop(why)
        events = list(self._store.events.follow(self._plan.project_id, self._cursor, timeout=0))
        news: list[News] = [each for each in events if each.plan_id == self._plan.id]
        if news or is_time_to_look:
            now = {(i.kind, i.task_id, i.about, i.since): i for i in self.stuck()}
            news += (item for key, item in now.items() if key not in self._stuck)
            self._stuck = set(now)
        self._cursor = events[-1].id if events else self._cursor
        return news

    def _why_held(self) -> str | None:
        """If nothing but total caps, logins or credit holds the work: which."""
        out = {name: f"{name}: {why}" for name, why in self._shared.locked_out.copy().items()}
        for budget in self._store.budgets.list(self._plan.project_id):
            is_total = budget.period is None and budget.plan_id in (None, self._plan.id)
            if is_total and not dollars_left(budget):
                covered = (name for name in self._workers if budget.provider in (None, name))
                out |= dict.fromkeys(covered, "the budget is used up")
        if not out:
            return None
        able = [worker for name, worker in self._workers.items() if name not in out]
        for worker in able:
            waiting = self._store.plans.explain(self._plan, worker_id=worker.id)
            if any(self._may_go_on(id, why, out) for id, why in waiting.items()):
                return None
        return "; ".join(dict.fromkeys(out.values()))

    def _may_go_on(self, task_id: str, why: Explanation, out: dict[str, str]) -> bool:
        is_at_rest = why.reason in _AT_REST and why.question is None
        return not is_at_rest and self._shared.reviewers.get(task_id) not in out

    def _remove_merged_worktrees(self) -> None:
        """A kill may have come between a task's completion and the removal."""
        for worktree in self._shared.branch.worktrees() if self._shared.branch else ():
            if self._store.tasks.get(self._plan, worktree.notes.task_id).status.has_succeeded:
                worktree.remove_if_merged()
