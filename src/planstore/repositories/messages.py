"""Messages about a task."""

import builtins
from typing import Any

from sqlalchemy import bindparam, insert

from planstore import models, validation
from planstore.core import lookups
from planstore.core.record_columns import Shape
from planstore.db.database import Transaction
from planstore.db.sql import AnyRow
from planstore.errors import InvalidInput
from planstore.models import Task
from planstore.records import Message
from planstore.repositories.base import Repository, retried

_MESSAGE = Shape(Message, models.Message, plan_id=Task.plan_id, task_id=Task.id.label("task_id"))
_INSERT = insert(models.Message).returning(models.Message.id, models.Message.content)
_LIST = (
    _MESSAGE.select()
    .join_from(models.Message, Task)
    .where(models.Message.task_pk == bindparam("task_pk"))
    .order_by(models.Message.id)
)


class Messages(Repository):
    """`store.messages`. Anyone may write one: it needs no claim, and changes no task."""

    @retried
    def append(
        self, plan_id: str, task_id: str, role: str, content: Any, *, worker_id: str | None = None
    ) -> Message:
        """Add a message, whose `content` is text or any other JSON.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
            InvalidInput: `content` is None, empty text, or not JSON.
        """
        if content is None or content == "":
            raise InvalidInput("content must not be empty")
        role = validation.identifier(role, "role")
        encoded = validation.document(content, "content")
        worker_id = validation.optional_identifier(worker_id, "worker_id")
        with self._db.write() as tx:
            return append_message(tx, lookups.task(tx, plan_id, task_id), role, encoded, worker_id)

    def list(self, plan_id: str, task_id: str) -> builtins.list[Message]:
        """A task's messages, oldest first.

        Raises:
            PlanNotFound, TaskNotFound: An id is unknown.
        """
        with self._db.read(snapshot=True) as tx:
            return _MESSAGE.all(tx.run(_LIST, task_pk=lookups.task(tx, plan_id, task_id).pk))


def append_message(
    tx: Transaction, task: AnyRow, role: str, content: Any, worker_id: str | None = None
) -> Message:
    """Store a message."""
    id, stored = tx.one(
        _INSERT,
        task_pk=task.pk,
        worker_id=worker_id,
        role=role,
        content=content,
        occurred_at=tx.now,
    )
    return Message(id, task.plan_id, task.id, worker_id, role, stored, tx.now)
