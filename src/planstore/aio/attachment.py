"""What `workers.attach` gives on an `AsyncStore`."""

from planstore.core.arguments import PlanRef, ProjectRef
from planstore.core.async_runners import Runner
from planstore.records import JobCounts
from planstore.records.jobs import DEFAULT_MAX_RETRIES
from planstore.records.validation import Amount, Duration
from planstore.worker.async_handlers import AsyncHandler, HandlerTasks
from planstore.worker.attachment import Attachment, UntilName, checked_options


class AsyncAttachment(Attachment):
    """An `Attachment` whose `run` is awaited. `stop` is not, so a signal handler can call it."""

    def __init__(self, blocking: Attachment, runner: Runner) -> None:
        super().__init__(blocking._keep_alive, blocking._shared)
        self._runner = runner

    # Programs may rely on its being an `Attachment`, so this cannot have a base class of its own.
    async def run(  # type: ignore[override]
        self,
        handler: AsyncHandler,
        plan_id: PlanRef | None = None,
        *,
        project_id: ProjectRef | None = None,
        concurrency: int = 1,
        max_retries: int = DEFAULT_MAX_RETRIES,
        retry_in: Duration | None = None,
        resume: bool = False,
        time_limit: Duration | None = None,
        reserve_usd: Amount | None = None,
        reserve_tokens: int | None = None,
        until: UntilName = "finished",
    ) -> JobCounts:
        """As `Attachment.run`, with an asyncio task for each job, which is cancelled if it is lost.

        Cancelling this call cancels the handlers, and releases their tasks uncharged.

        Raises:
            InvalidInput: The handler is not async. No task is charged for that.
            NotFound, WorkerLost, SchemaError, InvalidState: As for `Attachment.run`.
        """
        tasks = HandlerTasks(handler, self._runner)
        options = checked_options(
            plan_id=plan_id,
            project_id=project_id,
            concurrency=concurrency,
            max_retries=max_retries,
            retry_in=retry_in,
            resume=resume,
            time_limit=time_limit,
            reserve_usd=reserve_usd,
            reserve_tokens=reserve_tokens,
            until=until,
        )
        with self._new_loop(options, tasks.start) as loop:
            return await tasks.run(loop)
