"""The calls on a whole store, for asyncio. `make format` writes this file."""

import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from planstore.aio.waiting_calls import AsyncCalls
from planstore.core.arguments import ProjectRef
from planstore.db.targets import Target
from planstore.records import AttentionItem, Problem, Pruned, StatusCounts
from planstore.records.validation import Duration
from planstore.store import Store


class StoreCalls(AsyncCalls[Store]):
    """A base of `AsyncStore`."""

    async def status(self, project_id: ProjectRef | None = None) -> StatusCounts:
        """Counts of what is under way and what needs a person, in a project or in all.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.status(project_id), "read")

    async def attention(self, project_id: ProjectRef | None = None) -> list[AttentionItem]:
        """All that is stuck, in a project or in all, each with the command that resolves it.

        First come dead and silent workers, overdue claims, paused plans, budgets that stop work,
        paused providers and slowed loops, and then the tasks that need a person or a worker. Plans
        that are done, archived or abandoned are left out.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        return await self._runner.run(lambda: self._blocking.attention(project_id), "read")

    async def check(self, *, repair: bool = False) -> list[Problem]:
        """Look through the whole store, and return what is wrong: nothing, if it is sound.

        With `repair`, mend what follows from other data, as after bulk or raw SQL.

        Stop the workers before a repair. Corruption and cycles are only reported.
        """
        return await self._runner.run(lambda: self._blocking.check(repair=repair), "read")

    async def prune(
        self,
        older_than: datetime | Duration,
        *,
        dry_run: bool = False,
        on_progress: Callable[[int, int], object] | None = None,
    ) -> Pruned:
        """Remove what has been over, and untouched, since a time or for a duration.

        It removes plans that are done, failed_partial, archived or abandoned, with their tasks,
        runs and events, and it removes ended workers and sessions. Spend stays, and so does
        whatever a table of yours refers to. If it is cut off, the next call finishes the work.
        `on_progress` gets the number of plans done, and their total.

        A dry run cannot tell what your tables protect, and counts that as removed.

        Raises:
            InvalidInput: `older_than` has no time zone, or is negative.
        """
        return await self._runner.run(
            lambda: self._blocking.prune(older_than, dry_run=dry_run, on_progress=on_progress),
            "write",
        )

    async def backup(self, directory: str | os.PathLike[str]) -> Path:
        """Write a consistent copy into a folder, as a SQLite file, and return its path.

        To read one, open it with `migrate=False`, or an older one is upgraded.

        Raises:
            StoreUnavailable: The folder cannot be written.
            InvalidState: It is called inside a transaction.
        """
        return await self._runner.run(lambda: self._blocking.backup(directory), "read")

    async def copy_to(
        self, target: Target, *, on_progress: Callable[[int, int], object] | None = None
    ) -> int:
        """Copy the whole store, as it is at one moment, into an empty SQLite or PostgreSQL one.

        Ids, tokens and event cursors stay valid. Stop the workers first, or what they do next is
        in the old store only. `on_progress` gets the rows done and their total, which is returned.

        Raises:
            InvalidState: The target holds data, or this is called inside a transaction.
            InvalidInput, SchemaError: As for `open`.
        """
        return await self._runner.run(
            lambda: self._blocking.copy_to(target, on_progress=on_progress), "read"
        )
