"""Messages about a task."""

import builtins
from typing import Any

from planstore.core import arguments, lookups
from planstore.core.arguments import PlanRef, WorkerRef
from planstore.core.masking import Masks
from planstore.core.tasks import messages
from planstore.errors import InvalidInput
from planstore.records import (
    Message,
    validation,
)
from planstore.repositories.base import Repository, writes


class Messages(Repository):
    """`store.messages`. Anyone may write one: it needs no claim, and changes no task."""

    @writes
    def append(
        self,
        plan_id: PlanRef,
        task_id: str,
        role: str,
        content: Any,
        *,
        worker_id: WorkerRef | None = None,
        actor: str | None = None,
    ) -> Message:
        """Add a message, whose `content` is text or any other JSON.

        One with no `worker_id` is a note. If the task is running, `claims.notes` gives it to the
        holder, and `claims.submit` is refused until then.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
            InvalidInput: `content` is None, empty text, or not JSON.
        """
        if content is None or content == "":
            raise InvalidInput("content must not be empty")
        plan_id, task_id = arguments.plan(plan_id), arguments.task(task_id)
        role, worker_id = validation.identifier(role, "role"), arguments.optional_worker(worker_id)
        encoded, actor = Masks().document(content, "content"), arguments.actor(actor)
        with self._db.write() as tx:
            task = lookups.task(tx, plan_id, task_id)
            return messages.append(tx, task, role, encoded, worker_id, actor)

    def list(self, plan_id: PlanRef, task_id: str) -> builtins.list[Message]:
        """A task's messages, oldest first.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        plan_id, task_id = arguments.plan(plan_id), arguments.task(task_id)
        with self._db.read(snapshot=True) as tx:
            return messages.of_task.all(tx, lookups.task(tx, plan_id, task_id).pk)
