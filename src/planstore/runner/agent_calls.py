"""Gets a reply from an agent: in its own session, within the budgets, and with each charge once."""

import os
from contextlib import suppress
from dataclasses import asdict
from decimal import Decimal
from functools import partial
from pathlib import Path

from planstore import Budget, BudgetExceeded, Job, ProgramFailed, ProviderUnavailable
from planstore.runner import turns
from planstore.runner.settings import KNOWN_AGENTS, Agent
from planstore.runner.state import Checkpoint, Shared
from planstore.runner.turns import LockedOut, NotBegun, Reply, Request, Session, ShareUsedUp, Turn

#: In dollars. A smaller share would stop an agent at every request.
_SMALLEST_SHARE = Decimal(1)
_TRIES_TO_RESERVE = 10


def dollars_left(budget: Budget) -> Decimal:
    """What is not yet spent of a budget. It is 0 once the tokens are used up."""
    if budget.tokens is not None and budget.spent_tokens >= budget.tokens:
        return Decimal(0)
    cap = Decimal("Infinity") if budget.usd is None else budget.usd
    return max(cap - budget.spent_usd - budget.assumed_usd, Decimal(0))


class AgentCalls:
    """The turns of one job."""

    def __init__(self, shared: Shared, job: Job, checkpoint: Checkpoint) -> None:
        self._shared, self._store, self._job = shared, shared.store, job
        self._checkpoint, self._saved = checkpoint, checkpoint.saved

    def charge_open_turn(self) -> None:
        """Record what an agent spent in an attempt that was killed."""
        if open_turn := self._saved.open_turn:
            session = Session(**open_turn)
            self._charge(KNOWN_AGENTS[session.agent](session), is_over=True)
            self._saved.open_turn = None

    def ask(self, agent: Agent, request: Request, folder: Path) -> Reply:
        """The agent's reply. The caller saves the checkpoint, with what it makes of that."""
        key = f"{agent.name} review" if request.is_review else agent.name
        try:
            reply = self._reply(agent, request, folder, key)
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

    def _reply(self, agent: Agent, request: Request, folder: Path, key: str) -> Reply:
        while True:
            turn = agent.turn(Session(agent.name, self._saved.sessions.get(key)))
            if file := turn.session_file():
                turn.session.start = file.stat().st_size
            else:
                turn.session.id = None
            share = self._reserve(agent)
            try:
                return self._take(turn, agent, request, folder, key, share)
            except ShareUsedUp:
                if share is None or self._store.claims.get(self._job.claim).reserved_usd == share:
                    raise  # Another share would change nothing.
            except ProgramFailed as error:
                if not (isinstance(error, NotBegun) or error.kind == "not_started"):
                    raise
                if not file:
                    raise LockedOut(f"it could not begin: {error}") from None
                del self._saved.sessions[key]
            finally:
                if share is not None and not self._job.lost:
                    self._store.budgets.reserve(self._job.claim, usd=0)

    def _take(
        self,
        turn: Turn,
        agent: Agent,
        request: Request,
        folder: Path,
        key: str,
        share: Decimal | None,
    ) -> Reply:
        argv, settings = turn.command(agent.argv, request, share), self._shared.settings
        self._note_session(turn, key)
        hidden = ("PLANSTORE_URL", "PLANSTORE_CLAIM")
        try:
            result = self._job.exec(
                argv,
                input=request.prompt,
                cwd=folder,
                env={k: v for k, v in os.environ.items() if k not in hidden} | {"PWD": str(folder)},
                idle_limit=settings.idle_limit,
                time_limit=settings.time_limit,
                on_line=partial(self._read, turn, agent, key) if turn.is_known else None,
                check=False,
            )
        finally:
            self._charge(turn, is_over=True)
        self._saved.open_turn = None
        if not turn.session.id:
            self._saved.sessions.pop(key, None)
        return turn.reply(result, request)

    def _read(self, turn: Turn, agent: Agent, key: str, line: str) -> None:
        turn.read(turns.parsed(line))
        self._note_session(turn, key)
        if turn.goes_on and self._charge(turn, is_over=False):
            self._reserve(agent)  # If there is no room, this ends the agent.

    def _note_session(self, turn: Turn, key: str) -> None:
        if turn.session.id and self._saved.open_turn != asdict(turn.session):
            self._saved.sessions[key], self._saved.open_turn = turn.session.id, asdict(turn.session)
            self._checkpoint.save()

    def _charge(self, turn: Turn, *, is_over: bool) -> bool:
        """Returns whether there was anything to charge."""
        charges = list(turn.charges(is_over=is_over))
        for key, usage in charges:
            with suppress(BudgetExceeded):  # It is recorded, and `_reserve` stops what comes next.
                self._job.spend(usage, key=key, provider=turn.session.agent)
        return bool(charges)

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
                if left.is_finite():
                    fair = round(left / self._shared.settings.jobs, 2)
                    shares.append(min(free, max(fair, _SMALLEST_SHARE)))
        return min(shares, default=None)
