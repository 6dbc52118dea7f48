"""Each repository's asyncio face."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager

from planstore import validation
from planstore.aio.wrapping import Face, awaitable, claiming
from planstore.core.waiting import POLL_INTERVAL
from planstore.core.workers.attachment import Attachment
from planstore.errors import InvalidState
from planstore.models.workers import DEFAULT_STALE_AFTER
from planstore.records import Event
from planstore.repositories.budgets import Budgets
from planstore.repositories.claims import Claims
from planstore.repositories.config import Config
from planstore.repositories.events import Events
from planstore.repositories.forks import Forks
from planstore.repositories.frames import Frames
from planstore.repositories.messages import Messages
from planstore.repositories.plans import Plans
from planstore.repositories.projects import Projects
from planstore.repositories.runs import Runs
from planstore.repositories.sessions import Sessions
from planstore.repositories.spend import Spending
from planstore.repositories.steps import Steps
from planstore.repositories.tasks import Tasks
from planstore.repositories.workers import Workers
from planstore.validation import Duration


class AsyncProjects(Face):
    """`store.projects`."""

    create = awaitable(Projects.create)
    resolve = awaitable(Projects.resolve)
    ensure = awaitable(Projects.ensure)
    get = awaitable(Projects.get)
    add_identifiers = awaitable(Projects.add_identifiers)
    touch = awaitable(Projects.touch)
    path = awaitable(Projects.path)
    list = awaitable(Projects.list)


class AsyncConfig(Face):
    """`store.config`."""

    get = awaitable(Config.get)
    set = awaitable(Config.set)
    delete = awaitable(Config.delete)


class AsyncPlans(Face):
    """`store.plans`."""

    create = awaitable(Plans.create)
    sync = awaitable(Plans.sync)
    get = awaitable(Plans.get)
    find = awaitable(Plans.find)
    set_status = awaitable(Plans.set_status)
    progress = awaitable(Plans.progress)
    explain = awaitable(Plans.explain)
    delete = awaitable(Plans.delete)
    list = awaitable(Plans.list)


class AsyncTasks(Face):
    """`store.tasks`."""

    create = awaitable(Tasks.create)
    add_dependency = awaitable(Tasks.add_dependency)
    get = awaitable(Tasks.get)
    ready = awaitable(Tasks.ready)
    dependencies = awaitable(Tasks.dependencies)
    approve = awaitable(Tasks.approve)
    requeue = awaitable(Tasks.requeue)
    skip = awaitable(Tasks.skip)
    cancel = awaitable(Tasks.cancel)
    list = awaitable(Tasks.list)


class AsyncClaims(Face):
    """`store.claims`."""

    next = claiming(Claims.next)
    batch = claiming(Claims.batch)
    take = claiming(Claims.take)
    check = awaitable(Claims.check)
    held = awaitable(Claims.held)
    complete = awaitable(Claims.complete)
    complete_many = awaitable(Claims.complete_many)
    fail = awaitable(Claims.fail)
    block = awaitable(Claims.block)
    release = awaitable(Claims.release)
    decompose = awaitable(Claims.decompose)
    spawn = awaitable(Claims.spawn)
    list = awaitable(Claims.list)


class AsyncSessions(Face):
    """`store.sessions`."""

    create = awaitable(Sessions.create)
    heartbeat = awaitable(Sessions.heartbeat, "beat")
    close = awaitable(Sessions.close)
    list = awaitable(Sessions.list)


class AsyncWorkers(Face):
    """`store.workers`."""

    create = awaitable(Workers.create)
    get = awaitable(Workers.get)
    set_process = awaitable(Workers.set_process, "write")
    heartbeat = awaitable(Workers.heartbeat, "beat")
    set_task = awaitable(Workers.set_task)
    clear_task = awaitable(Workers.clear_task)
    running = awaitable(Workers.running)
    count_running = awaitable(Workers.count_running)
    reclaim = awaitable(Workers.reclaim)
    reap = awaitable(Workers.reap)
    pause = awaitable(Workers.pause)
    resume = awaitable(Workers.resume)
    pauses = awaitable(Workers.pauses)
    list = awaitable(Workers.list)

    def attach(
        self,
        provider: str,
        *,
        heartbeat: Duration | None = None,
        stale_after: Duration = DEFAULT_STALE_AFTER,
        reap: bool = True,
        model: str | None = None,
        native_fanout: bool = False,
    ) -> AbstractAsyncContextManager[Attachment]:
        """Be a worker for the length of an `async with` block. A busy loop delays no heartbeat.

        Raises:
            InvalidInput, InvalidState: As for `Store`'s `workers.attach`.
        """
        attaching = self._blocking.attach(
            provider,
            heartbeat=heartbeat,
            stale_after=stale_after,
            reap=reap,
            model=model,
            native_fanout=native_fanout,
        )
        return self._runner.entered(attaching, "write")


class AsyncEvents(Face):
    """`store.events`."""

    emit = awaitable(Events.emit)
    after = awaitable(Events.after)
    last_id = awaitable(Events.last_id)
    recent = awaitable(Events.recent)
    for_task = awaitable(Events.for_task)

    async def follow(
        self, project_id: str | None, after_id: int = 0, *, timeout: Duration | None = None
    ) -> AsyncGenerator[Event, None]:
        """Yield the events past a cursor, then each new one, until `timeout` passes with none.

        Raises:
            ProjectNotFound, InvalidState: As for `Store`'s `events.follow`.
        """
        database = self._blocking._db
        database.refuse_waiting("events.follow")
        patience = (
            math.inf if timeout is None else validation.seconds(timeout, "timeout", endless=True)
        )
        last_event = time.monotonic()
        while not database.closed:
            try:
                page = await self.after(project_id, after_id)
            except InvalidState:
                if database.closed or self._runner.is_draining:
                    return
                raise
            for event in page:
                yield event
                after_id, last_event = event.id, time.monotonic()
            if not page:
                if time.monotonic() - last_event >= patience:
                    return
                await asyncio.sleep(POLL_INTERVAL)


class AsyncMessages(Face):
    """`store.messages`."""

    append = awaitable(Messages.append)
    list = awaitable(Messages.list)


class AsyncSpending(Face):
    """`store.spend`."""

    record = awaitable(Spending.record)
    by_provider = awaitable(Spending.by_provider)
    summary = awaitable(Spending.summary)


class AsyncBudgets(Face):
    """`store.budgets`."""

    set = awaitable(Budgets.set)
    delete = awaitable(Budgets.delete)
    reserve = awaitable(Budgets.reserve)
    list = awaitable(Budgets.list)


class AsyncRuns(Face):
    """`store.runs`."""

    start = awaitable(Runs.start)
    get = awaitable(Runs.get)
    update_input = awaitable(Runs.update_input)
    finish = awaitable(Runs.finish)
    receipts = awaitable(Runs.receipts)
    interrupted = awaitable(Runs.interrupted)
    compact = awaitable(Runs.compact)
    list = awaitable(Runs.list)


class AsyncSteps(Face):
    """`store.steps`."""

    start = awaitable(Steps.start)
    save_stack = awaitable(Steps.save_stack)
    transition = awaitable(Steps.transition)
    list = awaitable(Steps.list)


class AsyncFrames(Face):
    """`store.frames`."""

    append = awaitable(Frames.append)
    replace = awaitable(Frames.replace)
    tombstone = awaitable(Frames.tombstone)
    chain = awaitable(Frames.chain)
    leaves = awaitable(Frames.leaves)


class AsyncForks(Face):
    """`store.forks`."""

    suspend = awaitable(Forks.suspend)
    suspended = awaitable(Forks.suspended)
    resolve = awaitable(Forks.resolve)
