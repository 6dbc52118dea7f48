"""A run: a loop for each agent, watched until the plan is finished or nothing can go on."""

import threading
from collections.abc import Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from planstore import (
    AttentionItem,
    AttentionKind,
    ClaimLost,
    Event,
    Explanation,
    Job,
    JobCounts,
    PlanstoreError,
    WaitReason,
)
from planstore.display import views
from planstore.runner.agent_calls import dollars_left
from planstore.runner.attempt import Attempt
from planstore.runner.settings import Agent
from planstore.runner.state import Shared, spoils_folder
from planstore.runner.turns import NotBegun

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
        self._stuck: dict[Any, AttentionItem] = {}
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
        return [item for item in items if self._is_ours(item)]

    def _is_ours(self, item: AttentionItem) -> bool:
        if item.provider:
            return item.provider in self._workers
        return views.needs_a_person(item, self._plan)

    def _loop(self, agent: Agent, jobs: int | threading.Semaphore) -> JobCounts:
        # In one folder, a task goes on before any other can meet its unfinished edits.
        in_order = self._shared.branch is None
        return self._workers[agent.name].run(
            partial(self._handle, agent),
            self._plan,
            concurrency=jobs,
            resume=True,
            retry_in=0 if in_order else None,
            in_order=in_order,
        )

    def _handle(self, agent: Agent, job: Job) -> None:
        is_in_folder = self._shared.branch is None
        try:
            Attempt(self._shared, agent, job).run()
        except NotBegun as error:
            self._stop(str(error))
            self._store.claims.release(job.claim, str(error), retry_in=_TICK)
        except Exception as error:
            # The loop would report this too, but it takes its next task in the same transaction.
            if is_in_folder and not job.lost:
                with suppress(ClaimLost):
                    self._store.claims.fail(job.claim, error)
            raise
        finally:
            store = self._store
            if is_in_folder and spoils_folder(store, store.tasks.get(self._plan, job.task.id)):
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
            self._stuck = now
        self._cursor = events[-1].id if events else self._cursor
        return news

    def _why_held(self) -> str | None:
        """If nothing but total caps, logins, credit or a lack of agents holds the work: which."""
        out = {name: f"{name}: {why}" for name, why in self._shared.locked_out.copy().items()}
        for budget in self._store.budgets.list(self._plan.project_id):
            is_total = budget.period is None and budget.plan_id in (None, self._plan.id)
            if is_total and not dollars_left(budget):
                covered = (name for name in self._workers if budget.provider in (None, name))
                out |= dict.fromkeys(covered, "the budget is used up, so raise it")
        unfit = [
            i.message for i in self._stuck.values() if i.kind == AttentionKind.NO_CAPABLE_WORKER
        ]
        if not (out or unfit):
            return None
        able = [worker for name, worker in self._workers.items() if name not in out]
        for worker in able:
            waiting = self._store.plans.explain(self._plan, worker_id=worker.id)
            if any(self._may_go_on(id, why, out) for id, why in waiting.items()):
                return None
        return "; ".join(dict.fromkeys(out.values() or unfit[:1]))

    def _may_go_on(self, task_id: str, why: Explanation, out: dict[str, str]) -> bool:
        is_at_rest = why.reason in _AT_REST and why.question is None
        return not is_at_rest and self._shared.awaited.get(task_id) not in out

    def _remove_merged_worktrees(self) -> None:
        """A kill may have come between a task's completion and the removal."""
        for worktree in self._shared.branch.worktrees() if self._shared.branch else ():
            if self._store.tasks.get(self._plan, worktree.notes.task_id).status.has_succeeded:
                worktree.remove_if_merged()
