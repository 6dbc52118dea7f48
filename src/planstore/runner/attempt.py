"""One attempt at a task: its agent works, and the work is checked, reviewed and merged."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

from planstore import CheckFailed, ClaimLost, Job, ProgramFailed
from planstore.display import views
from planstore.display.escaping import one_line
from planstore.runner import prompts
from planstore.runner.agent_calls import AgentCalls
from planstore.runner.settings import Agent
from planstore.runner.state import Checkpoint, Shared
from planstore.runner.turns import Request, failure
from planstore.runner.worktrees import Worktree

#: The kind of the event with which an attempt says what it goes on to.
STAGE = "task.stage"

_CONFLICTS_IN_A_FAILURE = 3
_TRIES_OF_REVIEW = 3
_LONGEST_SUBJECT = 72
_TICK = 0.1
_SECONDS_BETWEEN_LOOKS = 2


class _HandedBack(Exception):
    """The attempt has ended its own claim, since its task must wait."""


class Attempt:
    """A job of `planstore run`."""

    def __init__(self, shared: Shared, agent: Agent, job: Job) -> None:
        self._shared, self._settings, self._store = shared, shared.settings, shared.store
        self._agent, self._job, self._task = agent, job, job.task
        self._checkpoint = Checkpoint(shared.store, job)
        self._saved = self._checkpoint.saved
        self._agents = AgentCalls(shared, job, self._checkpoint)
        self._worktree = shared.branch.worktree(job.task.id) if shared.branch else None
        self._folder = self._worktree.folder if self._worktree else Path.cwd()
        self._denial: str | None = None

    def run(self) -> None:
        """Complete the task, hand it back, or raise."""
        try:
            self._open()
            while not self._is_finished():
                self._work()
        except _HandedBack:
            return
        evidence = {"agent": self._saved.author, "report": self._saved.report}
        self._store.claims.complete(self._job.claim, evidence)
        if self._worktree:
            self._worktree.remove_if_merged()

    def _open(self) -> None:
        saved, worktree = self._saved, self._worktree
        self._agents.charge_open_turn()
        if saved.folder != str(self._folder) or (worktree and not worktree.is_ready):
            saved.folder, saved.sessions, saved.report = str(self._folder), {}, None
        self._checkpoint.save()
        if worktree:
            if not (was_ready := worktree.is_ready) and self._settings.setup:
                self._say("preparing")
            worktree.open(self._job, self._settings.setup)
            if was_ready and saved.report is None and not worktree.notes.conflict:
                worktree.commit(self._commit_message())
                self._catch_up(worktree)

    def _work(self) -> None:
        """Have the agent work, until it says that it is done."""
        saved, worktree, context = self._saved, self._worktree, self._job.context()
        saved.report, saved.is_approved = None, False
        self._checkpoint.save()
        own = self._task.check.get("command") if self._settings.runs_checks else None
        checks = [*([own] if isinstance(own, str) else []), *self._settings.checks]
        conflict = worktree.notes.conflict if worktree else None
        prompt = prompts.for_work(context, checks, conflict, is_known=self._agent.turn.is_known)
        self._say("working")
        reply = self._agents.ask(self._agent, Request(prompt, commands=checks), self._folder)
        self._denial = reply.denial
        is_checked = self._settings.runs_checks and bool(self._task.check or checks)
        if reply.status == "done" and (is_checked or not reply.was_denied_an_edit):
            saved.author, saved.report = self._agent.name, reply.message
            saved.last_message = max((each.id for each in context.messages), default=0)
            self._checkpoint.save()
            if worktree:
                worktree.resolve()
                self._count_conflict(worktree)
        elif reply.status == "question":
            if self._store.claims.ask(self._job.claim, reply.message) is None:
                raise _HandedBack
            raise failure("it asks again what has been answered", reply.message)
        elif reply.status == "cannot" or reply.denial:
            raise self._block(reply.message, reply.denial)
        else:
            raise failure(f"{self._agent.name} did not say that it is done", reply.message)

    def _is_finished(self) -> bool:
        """Take the agent's work as far as it can go. False if it must go back to the agent."""
        worktree = self._worktree
        if self._needs_agent():
            return False
        if worktree:
            worktree.commit(self._commit_message())
        self._check()
        if worktree is None:
            return not self._needs_agent()
        if self._settings.has_review and not self._saved.is_approved:
            self._review(worktree)
        with self._turn_to_merge():
            if self._catch_up(worktree) and not worktree.notes.conflict:
                self._check()
            self._wait_while_checked_out()
            if self._needs_agent():
                return False
            self._store.claims.check(self._job.claim)
            worktree.merge()
        return True

    def _needs_agent(self) -> bool:
        messages = self._store.messages.list(self._task.plan_id, self._task.id)
        has_note = any(m.id > self._saved.last_message and not m.worker_id for m in messages)
        has_conflict = self._worktree is not None and self._worktree.notes.conflict is not None
        return self._saved.report is None or has_note or has_conflict

    def _check(self) -> None:
        if not (self._settings.runs_checks and (self._task.check or self._settings.checks)):
            return
        self._say("checking")
        try:
            with self._unchanged():
                self._job.check(self._folder, also=self._settings.checks)
        except CheckFailed as error:
            self._send_back()
            if self._denial:
                raise self._block(self._denial, str(error)) from None
            raise
        self._denial = None  # It has finished without that.

    def _review(self, worktree: Worktree) -> None:
        reviewer, report = self._reviewer(), self._saved.report or ""
        request = Request(prompts.for_review(self._job.context(), report, worktree.diff()), True)
        for _ in range(_TRIES_OF_REVIEW):
            self._say("reviewing", by=reviewer)
            try:
                with worktree.unchanged():
                    verdict, words, *_ = self._agents.ask(reviewer, request, self._folder)
            except ProgramFailed as error:
                verdict, words = None, str(error)
            if verdict in ("approve", "reject"):
                break
        del self._shared.reviewers[self._task.id]
        if verdict == "reject":
            self._send_back()
            raise ProgramFailed(f"{reviewer.name} rejected it in review: {words}")
        if verdict != "approve":
            raise self._block(
                f"{reviewer.name} gave no verdict in {_TRIES_OF_REVIEW} reviews", words
            )
        self._saved.is_approved = True
        self._checkpoint.save()

    def _reviewer(self) -> Agent:
        """Another agent if there is one, but none that the task's `providers` keep it from."""
        providers, pauses = self._task.providers, self._store.workers.pauses()
        allowed = [
            each for each in self._settings.agents if each.name in (providers or [each.name])
        ]
        others = [each for each in allowed if each.name != self._saved.author] or allowed
        reviewer = min(others, key=lambda agent: agent.name in pauses)
        self._shared.reviewers[self._task.id] = reviewer.name
        if reviewer.name in pauses:
            wait = max(pauses[reviewer.name] - datetime.now(UTC), timedelta(seconds=1))
            why = f"it waits for its reviewer, as {reviewer.name} is paused"
            self._store.claims.release(self._job.claim, why, retry_in=wait)
            raise _HandedBack
        return reviewer

    def _catch_up(self, worktree: Worktree) -> bool:
        if has_moved := worktree.catch_up(self._job, self._commit_message()):
            self._count_conflict(worktree)
        return has_moved

    def _count_conflict(self, worktree: Worktree) -> None:
        if conflict := worktree.notes.conflict:
            self._say("conflict", ", ".join(worktree.notes.conflicting_files))
            self._saved.conflicts = (self._saved.conflicts + 1) % _CONFLICTS_IN_A_FAILURE
            self._send_back()
            if not self._saved.conflicts:
                raise failure(f"its merge has had {_CONFLICTS_IN_A_FAILURE} conflicts", conflict)

    @contextmanager
    def _turn_to_merge(self) -> Iterator[None]:
        self._say("merging")
        while not self._shared.merging.acquire(timeout=_TICK):
            self._wait(0)
        try:
            yield
        finally:
            self._shared.merging.release()

    def _wait_while_checked_out(self) -> None:
        branch = self._shared.branch
        if branch and (place := branch.checked_out_in()):
            self._say("waiting", f"switch {place} to another branch than {branch.name}")
            while branch.checked_out_in():
                self._wait(_SECONDS_BETWEEN_LOOKS)

    def _wait(self, seconds: float) -> None:
        if self._job.lost.wait(seconds):
            raise ClaimLost("the job was lost while it waited to merge")

    def _unchanged(self) -> AbstractContextManager[None]:
        return self._worktree.unchanged() if self._worktree else nullcontext()

    def _send_back(self) -> None:
        self._saved.report = None
        self._checkpoint.save()

    def _block(self, *reasons: str | None) -> _HandedBack:
        self._store.claims.block(self._job.claim, "\n".join(filter(None, reasons)))
        return _HandedBack()

    def _say(self, stage: str, detail: str = "", *, by: Agent | None = None) -> None:
        payload = {"stage": stage, "agent": (by or self._agent).name, "detail": detail}
        task = self._task
        self._store.events.emit(STAGE, plan_id=task.plan_id, task_id=task.id, payload=payload)

    def _commit_message(self) -> str:
        subject = one_line(views.title(self._task))[:_LONGEST_SUBJECT]
        task = one_line(f"{self._shared.plan.slug} {self._task.id}")
        return f"{subject}\n\nPlanstore-Task: {task}\n"
