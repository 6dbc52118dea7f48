"""One attempt at a task: its agent works, and the work is checked, reviewed and merged."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from planstore import CheckFailed, ClaimLost, Job, ProgramFailed
from planstore.display import views
from planstore.display.escaping import multiline, one_line
from planstore.runner import prompts
from planstore.runner.agent_calls import AgentCalls
from planstore.runner.git import CannotMerge
from planstore.runner.settings import Agent
from planstore.runner.state import Checkpoint, Shared
from planstore.runner.turns import Request, failure
from planstore.runner.worktrees import Worktree

#: The kind of the event with which an attempt says what it goes on to.
STAGE = "task.stage"

_CONFLICTS_IN_A_FAILURE = 3
_TRIES_OF_REVIEW = 3
_LONGEST_SUBJECT, _LONGEST_BODY = 72, 2000
_FORM_OF_VERDICT = 'Its last line must be like {"status": "approve", "message": "Why"}.'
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
        self._worktree = shared.branch.worktree(job.task.id) if shared.branch else None
        self._folder = self._worktree.folder if self._worktree else Path.cwd()
        self._agents = AgentCalls(shared, job, self._checkpoint, self._folder)
        self._is_checked = shared.settings.runs_checks and (
            job.task.check or shared.settings.checks
        )
        self._denial: str | None = None

    def run(self) -> None:
        """Complete the task, hand it back, or raise."""
        saved = self._saved
        try:
            self._open()
            while not self._check_and_merge():
                self._work()
        except _HandedBack:
            return
        except CannotMerge as error:
            place = self._worktree.top if self._worktree else self._folder
            self._block(str(error), f"Mend its worktree, or delete that to start again: {place}")
            return
        evidence = {"agent": saved.author, "report": saved.report, "commit": saved.commit}
        self._store.claims.complete(self._job.claim, {k: v for k, v in evidence.items() if v})
        if self._worktree:
            self._worktree.remove_if_merged()

    def _open(self) -> None:
        saved, worktree = self._saved, self._worktree
        self._shared.awaited.pop(self._task.id, None)
        if saved.folder != str(self._folder) or (worktree and not worktree.is_ready):
            saved.folder, saved.sessions, saved.report = str(self._folder), {}, None
        self._checkpoint.save()
        if saved.report is not None and saved.author != self._agent.name:
            self._leave_to_author()
        if worktree:
            if not (was_ready := worktree.is_ready) and self._settings.setup:
                self._say("preparing")
            worktree.open(self._job, self._settings.setup)
            if was_ready and saved.report is None and not worktree.notes.conflict:
                worktree.commit(self._commit_message())
                self._catch_up(worktree)

    def _leave_to_author(self) -> None:
        """A task's `different_from` goes by who completes it, so that must be who did the work."""
        author, names = self._saved.author, [agent.name for agent in self._settings.agents]
        if self._task.id in self._shared.judged and author in names:
            raise self._put_off(f"it is for {author} to finish", author)

    def _work(self) -> None:
        """Have the agent work, until it says that it is done."""
        saved, worktree, context = self._saved, self._worktree, self._job.context()
        saved.report, saved.commit, saved.is_approved = None, None, False
        self._checkpoint.save()
        own = self._task.check.get("command") if self._settings.runs_checks else None
        checks = [*([own] if isinstance(own, str) else []), *self._settings.checks]
        conflict = worktree.notes.conflict if worktree else None
        prompt = prompts.for_work(context, checks, conflict, is_known=self._agent.turn.is_known)
        self._say("working")
        reply = self._agents.reply(self._agent, Request(prompt, commands=checks))
        self._denial = reply.denial
        if reply.status == "done" and (self._is_checked or not reply.was_denied_an_edit):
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

    def _check_and_merge(self) -> bool:
        """Take the agent's work as far as it can go. False if it must go back to the agent."""
        worktree, branch, saved = self._worktree, self._shared.branch, self._saved
        if branch and saved.report is not None and saved.commit and branch.has(saved.commit):
            with suppress(CheckFailed):  # A kill came after the merge. This is only for the record.
                self._run_checks()
            return True
        if self._needs_agent():
            return False
        if worktree:
            worktree.commit(self._commit_message())
        self._check()
        if worktree is None or branch is None:
            return not self._needs_agent()
        if self._settings.has_review and not self._saved.is_approved:
            self._review(worktree)
        with self._turn_to_merge():
            self._wait_while_checked_out()
            while self._catch_up(worktree) and not worktree.notes.conflict:
                self._check()
                self._wait_while_checked_out()
            if self._needs_agent():
                return False
            saved.commit = None if branch.has(head := worktree.head()) else head
            self._checkpoint.save()  # It raises if the task has been cancelled.
            worktree.merge(self._task.check.get("file_exists"))
        return True

    def _needs_agent(self) -> bool:
        messages = self._store.messages.list(self._task.plan_id, self._task.id)
        has_note = any(m.id > self._saved.last_message and not m.worker_id for m in messages)
        has_conflict = self._worktree is not None and self._worktree.notes.conflict is not None
        return self._saved.report is None or has_note or has_conflict

    def _check(self) -> None:
        try:
            self._run_checks()
        except CheckFailed as error:
            self._send_back()
            if self._denial:
                raise self._block(self._denial, str(error)) from None
            raise
        self._denial = None  # It has finished without that.

    def _run_checks(self) -> None:
        if self._is_checked:
            self._say("checking")
            with self._worktree.discarding_writes() if self._worktree else nullcontext():
                self._job.check(self._folder, also=self._settings.checks)

    def _review(self, worktree: Worktree) -> None:
        reviewer, report = self._reviewer(), self._saved.report or ""
        prompt = prompts.for_review(self._job.context(), report, worktree.diff())
        request = Request(prompt, is_review=True)
        for _ in range(_TRIES_OF_REVIEW):
            self._say("reviewing", by=reviewer)
            try:
                with worktree.discarding_writes():
                    verdict, words, *_ = self._agents.reply(reviewer, request)
            except ProgramFailed as error:
                verdict, words = None, str(error)
            if verdict in ("approve", "reject"):
                break
        del self._shared.awaited[self._task.id]
        if verdict == "reject":
            self._send_back()
            raise ProgramFailed(f"{reviewer.name} rejected it in review: {words}")
        if verdict != "approve":
            form = None if reviewer.turn.is_known else _FORM_OF_VERDICT
            why = f"{reviewer.name} gave no verdict in {_TRIES_OF_REVIEW} reviews"
            raise self._block(why, form, words)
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
        if reviewer.name in pauses:
            raise self._put_off(f"its reviewer, {reviewer.name}, is paused", reviewer.name)
        self._shared.awaited[self._task.id] = reviewer.name
        return reviewer

    def _catch_up(self, worktree: Worktree) -> bool:
        if has_moved := worktree.catch_up(self._job, self._commit_message()):
            self._count_conflict(worktree)
        return has_moved

    def _count_conflict(self, worktree: Worktree) -> None:
        if conflict := worktree.notes.conflict:
            self._say("conflict", ", ".join(worktree.notes.conflicting_files))
            is_too_many = self._saved.conflicts + 1 >= _CONFLICTS_IN_A_FAILURE
            self._saved.conflicts = 0 if is_too_many else self._saved.conflicts + 1
            self._send_back()
            if is_too_many:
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

    def _send_back(self) -> None:
        self._saved.report = None
        self._checkpoint.save()

    def _block(self, *reasons: str | None) -> _HandedBack:
        self._store.claims.block(self._job.claim, "\n\n".join(filter(None, reasons)))
        return _HandedBack()

    def _put_off(self, why: str, agent: str) -> _HandedBack:
        """Have the task wait until an agent's pause ends, or else a little longer each time."""
        self._shared.awaited[self._task.id], now = agent, datetime.now(UTC)
        soonest = now + timedelta(seconds=self._job.claim.attempt)
        wait = max(self._store.workers.pauses().get(agent, now), soonest) - now
        self._store.claims.release(self._job.claim, why, retry_in=wait)
        return _HandedBack()

    def _say(self, stage: str, detail: str = "", *, by: Agent | None = None) -> None:
        payload = {"stage": stage, "agent": (by or self._agent).name, "detail": detail}
        task = self._task
        self._store.events.emit(STAGE, plan_id=task.plan_id, task_id=task.id, payload=payload)

    def _commit_message(self) -> str:
        subject = one_line(views.title(self._task))[:_LONGEST_SUBJECT]
        task = one_line(f"{self._shared.plan.slug} {self._task.id}")
        report = multiline(views.shortened(self._saved.report or "", _LONGEST_BODY))
        return "\n\n".join(filter(None, (subject, report, f"Planstore-Task: {task}\n")))
