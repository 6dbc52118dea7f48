"""Ralph's tasks, and the workers that held them, as graphs and claims."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import bindparam, update

from planstore import models
from planstore.core import lookups
from planstore.core.tasks import creating, derived_columns, questions
from planstore.core.tasks.specs import Batch
from planstore.db.transaction import Transaction
from planstore.formats.ralph_routing import Routing
from planstore.ralph import routing
from planstore.ralph.source import LONG_AGO, Row, Source, parse_json
from planstore.records import (
    ClaimOutcome,
    EventKind,
    TaskSpec,
    TaskStatus,
    WorkerStatus,
    validation,
)

Key = tuple[str, str]

_GATED = (TaskStatus.READY_PENDING_APPROVAL, TaskStatus.READY)
_ENDED = (WorkerStatus.TERMINATED, WorkerStatus.CRASHED)
_UPDATE = update(models.Task).where(models.Task.pk == bindparam("task_pk"))


class Work:
    """Imports tasks. Their reasons, evidence and attempts are in the events that it is shown."""

    def __init__(
        self, tx: Transaction, source: Source, imported: Counter[str], warnings: list[str]
    ) -> None:
        self._tx, self._source, self._imported, self._warnings = tx, source, imported, warnings
        self._reasons: dict[Key, str] = {}
        self._last_blocks: dict[Key, str] = {}
        self._evidence: dict[Key, Any] = {}
        self._attempts: Counter[Key] = Counter()
        self.task_pks: dict[Key, int] = {}

    def note(self, event: Row) -> Row:
        """Learn from an event, and pass it on."""
        key, payload = (event["plan_id"], event["task_id"]), event["payload"]
        if event["kind"] == EventKind.TASK_CLAIMED:
            self._attempts[key] += 1
        elif event["kind"] == EventKind.WORKER_COMPLETED:
            self._evidence[key] = payload
        elif event["kind"].startswith("task.") and (reason := _reason(payload)):
            self._reasons[key] = reason
        if event["kind"] in (EventKind.TASK_BLOCKED, EventKind.TASK_CONTEXT_REQUESTED):
            self._last_blocks[key] = event["kind"]
        return event

    def import_tasks(self, plan_ids: Iterable[str]) -> None:
        """Add the tasks of plans that have been imported, and their holders."""
        edges = self._by_task("task_deps", "depends_on")
        outputs = self._by_task("task_output_reservations", "path")
        for key, reasons in self._by_task("task_metadata", "blocked_reason").items():
            self._reasons[key] = reasons[-1]
        plans: dict[str, list[Row]] = {id: [] for id in plan_ids}
        for task in sorted(self._source.rows("tasks"), key=lambda task: task["created_at"]):
            plans.get(task["plan_id"], []).append(task)
        metadata = self._by_task("task_metadata", "metadata_json")
        providers = self._by_task("task_metadata", "assigned_provider")
        for plan_id, tasks in plans.items():
            edges_by_id = {task["id"]: edges[_key(task)] for task in tasks}
            json_by_id = {task["id"]: text for task in tasks for text in metadata[_key(task)]}
            routings = routing.of_plan(json_by_id, edges_by_id, partial(self._warn, plan_id))
            batch = Batch(
                _spec(t, edges[_key(t)], outputs[_key(t)], routings[t["id"]]) for t in tasks
            )
            pks = creating.add_tasks(self._tx, lookups.plan(self._tx, plan_id), batch)
            self.task_pks.update(zip(map(_key, tasks), pks, strict=True))
            self._tx.run_many(_UPDATE, [self._state(task) for task in tasks])
            self._imported["tasks"] += len(tasks)
            self._imported["task_deps"] += sum(len(set(ids)) for ids in edges_by_id.values())
            reviewed = {id for spec in batch.specs.values() for id in spec.different_from}
            for task in tasks:
                if task["id"] in reviewed and task["status"] == TaskStatus.DONE:
                    self._import_completion(task, providers[_key(task)])
        running = [
            t for tasks in plans.values() for t in tasks if t["status"] == TaskStatus.RUNNING
        ]
        self._import_claims(running, self._import_workers(running))
        derived_columns.refresh(self._tx, self.task_pks.values())
        self._import_questions(task for tasks in plans.values() for task in tasks)

    def _import_questions(self, tasks: Iterable[Row]) -> None:
        for task in tasks:
            if self._last_blocks.get(_key(task)) == EventKind.TASK_CONTEXT_REQUESTED:
                state = self._state(task)
                if state["status"] == TaskStatus.BLOCKED:
                    text = state["reason"] or task["description"] or task["id"]
                    questions.put(self._tx, state["task_pk"], text)

    def _warn(self, plan_id: str, warning: str) -> None:
        self._warnings.append(f"in plan {plan_id!r}, {warning}")

    def _state(self, task: Row) -> Row:
        key, status = _key(task), task["status"]
        reason = self._reasons.get(key)
        if status not in list(TaskStatus):
            status, reason = TaskStatus.BLOCKED, reason or status
        return {
            "task_pk": self.task_pks[key],
            "status": status,
            "reason": reason,
            "evidence": self._evidence.get(key),
            "approved_at": task["updated_at"] if status == TaskStatus.READY else None,
            "retry_count": task["retry_count"] or 0,
            "reclaim_count": task["reclaim_count"] or 0,
            "created_at": task["created_at"],
            "updated_at": task["updated_at"],
        }

    def _import_workers(self, running: list[Row]) -> dict[str, str]:
        """Returns the session of each live worker."""
        for session in self._source.rows("sessions"):
            self._imported["sessions"] += self._tx.insert_if_new(models.Session, session)
        holders = {task["claimed_by_worker_id"] for task in running}
        live = {}
        for row in self._source.rows("workers"):
            status, shown = (
                row.pop("status"),
                (row.pop("current_plan_id"), row.pop("current_task_id")),
            )
            row["pid"], row["pid_start_time"] = (
                row.pop("subprocess_pid"),
                row.pop("subprocess_start_time"),
            )
            row |= {"native_fanout": bool(row["native_fanout"]), "crashed": status == "crashed"}
            if status in _ENDED:
                row["ended_at"] = row["last_heartbeat"]
            elif status == WorkerStatus.RUNNING and row["id"] not in holders:
                row["assigned_task_pk"] = self.task_pks.get(shown)
            if self._tx.insert_if_new(models.Worker, row):
                self._imported["workers"] += 1
                if status not in _ENDED:
                    live[row["id"]] = row["session_id"]
        return live

    def _import_claims(self, running: list[Row], sessions: dict[str, str]) -> None:
        for task in running:
            worker_id: str = task["claimed_by_worker_id"]
            if worker_id not in sessions:
                worker_id = self._stand_in()
                self._warnings.append(
                    f"task {task['id']!r} has no worker; the next reap requeues it"
                )
            claim = self._claim(task, worker_id, sessions.get(worker_id, worker_id))
            self._tx.insert(models.Claim, [claim])

    def _import_completion(self, task: Row, providers: list[str]) -> None:
        """Record which provider completed a task, since another task must differ from it."""
        if not providers:
            self._warn(
                task["plan_id"], f"task {task['id']!r} names no provider, so it excludes none"
            )
            return
        worker_id = self._stand_in(providers[-1], ended_at=self._tx.now)
        claim = self._claim(task, worker_id, worker_id)
        ending = {"ended_at": task["updated_at"], "outcome": ClaimOutcome.COMPLETED}
        self._tx.insert(models.Claim, [claim | ending])

    def _claim(self, task: Row, worker_id: str, session_id: str) -> Row:
        return {
            "task_pk": self.task_pks[_key(task)],
            "attempt": max(self._attempts[_key(task)], 1),
            "worker_id": worker_id,
            "session_id": session_id,
            "claimed_at": task["updated_at"],
        }

    def _stand_in(self, provider: str = "unknown", ended_at: datetime | None = None) -> str:
        """A worker that is stale already, since every claim has a worker here."""
        id = self._tx.new_id()
        times = {"started_at": self._tx.now, "last_heartbeat": LONG_AGO, "ended_at": ended_at}
        self._tx.insert(models.Session, [{"id": id, "role": "import", **times}])
        self._tx.insert(
            models.Worker, [{"id": id, "session_id": id, "provider": provider, **times}]
        )
        return id

    def _by_task(self, table: str, column: str) -> defaultdict[Key, list[str]]:
        found: defaultdict[Key, list[str]] = defaultdict(list)
        for row in self._source.rows(table):
            if row[column]:
                found[row["plan_id"], row["task_id"]].append(row[column])
        return found


def _reason(payload: object) -> str:
    if not isinstance(payload, dict):
        return ""
    needs = payload.get("needs_context")
    asked = f"needs {', '.join(map(str, needs))}" if isinstance(needs, list) and needs else None
    told = payload.get("reason") or payload.get("summary") or asked
    return validation.storable(str(told or ""))


def _key(task: Row) -> Key:
    return task["plan_id"], task["id"]


def _spec(task: Row, depends_on: list[str], outputs: list[str], routed: Routing) -> TaskSpec:
    description = task["description"] or ""
    return TaskSpec(
        task["id"],
        description if description.strip() else repr(task["id"]),
        depends_on=depends_on,
        requires_approval=task["status"] in _GATED,
        parallel_group=task["parallel_group"],
        sequence_ordinal=task["sequence_ordinal"],
        acceptance=parse_json(task["acceptance_json"]),
        parent_task_id=task["parent_task_id"],
        resources=outputs,
        **routed,
    )
