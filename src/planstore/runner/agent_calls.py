"""Gets a reply from an agent: in its own session, within the budgets, and with each charge once."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from decimal import Decimal
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from planstore import (
    Budget,
    BudgetExceeded,
    Claim,
    ClaimLost,
    Job,
    ProgramFailed,
    ProviderUnavailable,
    Store,
    Task,
    TaskStatus,
)
from planstore.display import views
from planstore.runner import turns
from planstore.runner.settings import KNOWN_AGENTS, Agent
from planstore.runner.state import Checkpoint, Saved, Shared
from planstore.runner.turns import LockedOut, NotBegun, Reply, Request, Session, ShareUsedUp, Turn

#: In dollars. A smaller share would stop an agent at every request.
_SMALLEST_SHARE = Decimal(1)
_TRIES_TO_RESERVE = 10
_WAYS_INTO_STORE = ("PLANSTORE_URL", "PLANSTORE_CLAIM")


def dollars_left(budget: Budget) -> Decimal:
    """What is not yet spent of a budget. It is 0 once the tokens are used up."""
    if budget.tokens is not None and budget.spent_tokens >= budget.tokens:
        return Decimal(0)
    cap = Decimal("Infinity") if budget.usd is None else budget.usd
    return max(cap - budget.spent_usd - budget.assumed_usd, Decimal(0))


def charge_killed_turns(store: Store, tasks: Iterable[Task]) -> None:
    """Record what agents had spent when their run was killed, whatever became of their tasks."""
    for task in tasks:
        may_have_one = task.attempts and task.evidence is None and task.status != TaskStatus.RUNNING
        if may_have_one and (open_turn := Saved.last_of(store, task).open_turn):
            _charge_again(store, store.claims.list(task.plan_id, task.id)[-1], open_turn)


def _charge_again(store: Store, claim: Claim, open_turn: dict[str, Any]) -> None:
    session = Session(**open_turn)
    for key, usage in KNOWN_AGENTS[session.agent](session).charges(is_over=True):
        store.spend.record(claim.project_id, session.agent, usage=usage, claim=claim, key=key)


class AgentCalls:
    """The turns of one job, all in one folder."""

    def __init__(self, shared: Shared, job: Job, checkpoint: Checkpoint, folder: Path) -> None:
        self._shared, self._store, self._job, self._folder = shared, shared.store, job, folder
        self._checkpoint, self._saved = checkpoint, checkpoint.saved
        if self._saved.open_turn:  # The last attempt may have been lost in an outage of the store.
            _charge_again(self._store, job.claim, self._saved.open_turn)
            self._saved.open_turn = None

    def reply(self, agent: Agent, request: Request) -> Reply:
        """The agent's reply. The caller saves the checkpoint, with what it makes of that."""
        key = request.session_key(agent.name)
        try:
            reply = self._take_turns(agent, request)
        except ProviderUnavailable as error:
            error.provider = agent.name
            if isinstance(error, LockedOut):
                self._shared.locked_out[agent.name] = error.reason
            raise
        except ProgramFailed:  # The conversation may be the cause, as when it is too long.
            self._saved.sessions.pop(key, None)
            self._checkpoint.save()
            raise
        self._shared.locked_out.pop(agent.name, None)
        if request.is_review:
            self._saved.sessions.pop(key, None)
        return reply

    def _take_turns(self, agent: Agent, request: Request) -> Reply:
        """It takes another turn with a new share, or if its session cannot be resumed."""
        key = request.session_key(agent.name)
        while True:
            turn = agent.turn(Session(agent.name, str(self._folder), self._saved.sessions.get(key)))
            if file := turn.session_file():
                turn.session.start = file.stat().st_size
            else:
                turn.session.id = None
            share = self._reserve(agent)
            try:
                return turn.reply(self._run(turn, agent, request, share), request)
            except ShareUsedUp:
                if share is None or self._store.claims.get(self._job.claim).reserved_usd == share:
                    raise  # Another share would change nothing.
            except NotBegun as error:
                if not file:
                    raise NotBegun(f"{agent.name} could not begin: {error}") from None
                del self._saved.sessions[key]
            finally:
                if share is not None and not self._job.lost:
                    self._store.budgets.reserve(self._job.claim, usd=0)

    def _run(
        self, turn: Turn, agent: Agent, request: Request, share: Decimal | None
    ) -> CompletedProcess[str]:
        saved, key, settings = self._saved, request.session_key(agent.name), self._shared.settings

        def note_session() -> None:
            if turn.is_known and saved.open_turn != asdict(turn.session):
                saved.open_turn = asdict(turn.session)
                if turn.session.id:
                    saved.sessions[key] = turn.session.id
                self._checkpoint.save()

        def read(line: str) -> None:
            turn.read(turns.parsed(line))
            note_session()
            if turn.goes_on and self._charge(turn, is_over=False):
                self._reserve(agent)  # If there is no room, this ends the agent.

        argv = turn.command(agent.argv, request, share)
        env = {name: value for name, value in os.environ.items() if name not in _WAYS_INTO_STORE}
        note_session()
        try:
            return self._job.exec(
                argv,
                input=request.prompt,
                cwd=self._folder,
                env=env | {"PWD": str(self._folder)},
                idle_limit=settings.idle_limit,
                time_limit=settings.time_limit,
                on_line=read if turn.is_known else None,
                check=False,
            )
        except ProgramFailed as error:
            raise NotBegun(error) if error.kind == "not_started" else error from None
        finally:
            self._charge(turn, is_over=True)
            if not turn.session.id:
                saved.sessions.pop(key, None)
            if saved.open_turn:
                saved.open_turn = None
                with suppress(ClaimLost, *views.OUTAGES):
                    self._checkpoint.save()

    def _charge(self, turn: Turn, *, is_over: bool) -> bool:
        """Returns whether there was anything to charge. Its keys outlast the task's run."""
        claim, charges = self._job.claim, list(turn.charges(is_over=is_over))
        record = partial(
            self._store.spend.record, claim.project_id, turn.session.agent, claim=claim
        )
        while True:
            try:
                return bool([record(usage=usage, key=key) for key, usage in charges])
            except views.OUTAGES:
                if self._job.lost.wait(1):
                    raise

    def _reserve(self, agent: Agent) -> Decimal | None:
        """Hold a share of the dollars that are left, if they are capped. No room raises."""
        for _ in range(_TRIES_TO_RESERVE):
            share = self._share(agent)
            with suppress(BudgetExceeded):  # Another job has been quicker.
                if share is not None:
                    self._store.budgets.reserve(self._job.claim, usd=share)
                return share
        raise BudgetExceeded("the budget has no room for another turn")

    def _share(self, agent: Agent) -> Decimal | None:
        claim, plan = self._job.claim, self._shared.plan
        with self._store.snapshot() as moment:
            budgets, own = moment.budgets.list(plan.project_id), moment.claims.get(claim)
        shares = []
        for budget in budgets:
            if budget.plan_id in (None, plan.id) and budget.provider in (None, agent.name):
                left = dollars_left(budget)
                if (free := left - max(budget.held_usd - own.reserved_usd, Decimal(0))) <= 0:
                    raise BudgetExceeded("the budget has no room for another turn")
                if left.is_finite() and agent.turn.is_known:  # No other is ever charged.
                    fair = round(left / self._shared.settings.jobs, 2)
                    shares.append(min(free, max(fair, _SMALLEST_SHARE)))
        return min(shares, default=None)
