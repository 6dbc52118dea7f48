"""The running job, as an agent uses it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from planstore.core.runs import conversations
from planstore.db.ids import digest
from planstore.errors import InvalidState
from planstore.worker.async_job import AsyncJob
from planstore.worker.job import running_job


class AgentJob(AsyncJob):
    """The running job, whether its handler is async or not."""

    def __init__(self) -> None:
        if (job := running_job.get()) is None:
            raise InvalidState("an agent's run has left the job in which it began")
        super().__init__(*job, asyncio.Event())

    @property
    def is_in_step(self) -> bool:
        """Whether the caller is in the function of a step that has yet to end."""
        return self._steps.is_inside_one

    async def start_run(self, agent: str, question: str) -> str:
        """The name of an agent's run. It has the record of an earlier run of the same question."""
        name = f"{agent}.{digest(question)[:12]}"
        step = self._steps.next(name, lambda: None)
        await self._take(step, lambda: None)
        if not step.has_ended:
            await self.log(f"[{agent} is resumed: its recorded turns come first]")
        return f"{name}.{step.number}"

    async def recorded(self, name: str) -> Any:
        """The result that an earlier attempt has recorded for a step, or None."""
        id = self._steps.full_name(name)
        return (await self._run(self._steps.run, "write")).outputs.get(id)

    async def operate(
        self, name: str, body: Callable[[], Awaitable[object]], *, is_paid: bool
    ) -> tuple[object, bool]:
        """The result of a step, and whether that was run now.

        A budget stops only a paid step, but also inside another, which might hold a whole agent.
        The try after a failed one takes its place, so that a fallback's answer is replayed as the
        first model's, which is then not asked again.
        """
        step = self._steps.next(name, body)
        step.stops_for_budget = is_paid
        try:
            return await self._take(step, body), step.has_ended
        except BaseException:
            self._steps.take_back(step)
            raise

    def log_entry(self, entry: dict[str, Any], *, by_subagent: bool) -> None:
        """Add an entry of a transcript to the attempt's log."""
        log = self._calls.slot.log
        if text := conversations.of_entry(log.masks().apply(entry), by_subagent=by_subagent):
            log.add(text, on_own_line=True)
