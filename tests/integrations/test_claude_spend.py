"""`RunSessionStore.record`: each token is charged once, wherever Claude Code's totals start."""

import asyncio
import random
import sqlite3
import sys
from asyncio import run
from collections import Counter
from contextlib import closing
from datetime import timedelta
from decimal import Decimal
from itertools import count

import pytest

from planstore import AsyncStore, ClaimLost, InvalidInput, Store, StoreBusy, Usage
from planstore.integrations.claude import RunSessionStore

from support.processes import race

MODEL = "claude-sonnet-4-5"
TOKENS = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheCreationInputTokens": "cache_creation_input_tokens",
}
ids = (f"id-{number}" for number in count())


class ClaudeCode:
    """One process, which keeps totals as the real one is seen to in tests/sdks."""

    def __init__(self, sessions, used, *, resume=None, fork=False):
        self.sessions, self.used = sessions, used
        entries = run(sessions.load({"project_key": "p", "session_id": resume})) if resume else []
        saved = [entry for entry in entries if entry["type"] == "cost-state"]
        self.totals = {m: dict(t) for m, t in saved[-1]["modelUsage"].items()} if saved else {}
        self.id = resume if resume and not fork else next(ids)
        self._append(*(entry | {"sessionId": self.id} for entry in entries if fork))

    def call(self, *counts, model=MODEL):
        """One that the transcript does not show, as for a compaction."""
        fields = dict(zip(TOKENS.values(), counts or (10, 20, 3000, 400), strict=True))
        usage = Usage.from_anthropic(fields).priced(model)
        self.used.update(input=usage.input_tokens, output=usage.output_tokens, usd=usage.cost_usd)
        totals = self.totals.setdefault(f"{model}[1m]", dict.fromkeys([*TOKENS, "costUSD"], 0))
        for name, api_name in TOKENS.items():
            totals[name] += fields[api_name]
        totals["costUSD"] += float(usage.cost_usd)
        return fields

    def answer(self, *counts):
        message = {"id": next(ids), "model": MODEL, "usage": self.call(*counts)}
        for _block in range(2):
            self._append({"type": "assistant", "uuid": next(ids), "message": message})
        return self

    def result(self):
        totals = {model: dict(each) for model, each in self.totals.items()}
        return {"uuid": next(ids), "session_id": self.id, "model_usage": totals}

    def exit(self):
        self._append({"type": "cost-state", "startTime": next(ids), "modelUsage": self.totals})

    def _append(self, *entries):
        run(self.sessions.append({"project_key": "p", "session_id": self.id}, list(entries)))


@pytest.fixture
def used():
    return Counter()


@pytest.fixture
def sessions(store, claim):
    return RunSessionStore(store, claim)


@pytest.fixture
def charged(store, plan):
    def totals():
        (total,) = store.spend.summary(plan.project_id).values()
        return Counter(input=total.input_tokens, output=total.output_tokens, usd=total.cost_usd)

    return totals


def test_a_resumed_sessions_total_is_not_counted_twice(store, claim, next_attempt, used, charged):
    for _ in range(3):
        sessions = RunSessionStore(store, claim)
        claude = ClaudeCode(sessions, used, resume=sessions.session_id)
        result = claude.answer().answer().result()
        (charge,) = sessions.record(result)
        claude.exit()
        assert (charge.model, charge.input_tokens, charge.estimated) == (MODEL, 6820, False)
        assert sessions.record(result) == sessions.record() == []
        claim = next_attempt(claim)
    assert charged() == used


def test_a_dead_workers_turn_is_charged_with_no_later_attempt_and_only_once(
    store, clock, sessions, used, charged
):
    claude = ClaudeCode(sessions, used).answer()
    clock.advance(timedelta(hours=1))
    assert store.workers.reap(max_reclaims=0) == 1
    assert charged() == used
    sessions.record(claude.result())  # It was only silent.
    assert charged() == used


def test_a_report_that_cannot_be_charged_does_not_stop_the_reaper(
    store, clock, claim, sessions, caplog
):
    message = {"id": "m", "model": MODEL, "usage": {"input_tokens": 1, "output_tokens": 10**11}}
    entry = {"type": "assistant", "uuid": "u", "message": message}
    run(sessions.append({"project_key": "p", "session_id": "s"}, [entry]))
    clock.advance(timedelta(hours=1))
    assert store.workers.reap() == 1
    assert store.tasks.get(claim.plan_id, claim.task_id).status == "pending"
    assert "is not charged" in caplog.text


def test_a_killed_turn_is_estimated_and_charged_to_its_own_attempt(
    store, claim, sessions, next_attempt, used, charged
):
    claude = ClaudeCode(sessions, used)
    sessions.record(claude.answer().result())
    claude.answer()

    later = RunSessionStore(store, second := next_attempt(claim))
    store.budgets.reserve(second, tokens=10_000)
    charges = later.record(ClaudeCode(later, used, resume=claude.id).answer().result())
    assert [charge.estimated for charge in charges] == [True, False]
    assert store.claims.check(second).reserved_tokens == 10_000 - 3430
    assert charged() == used
    assert sessions.record(claude.result()) == []  # The stale holder was alive after all.


def test_a_stale_holders_result_is_charged_and_its_successors_messages_left_alone(
    store, claim, sessions, next_attempt, used, charged
):
    result = ClaudeCode(sessions, used).answer().result()
    later = RunSessionStore(store, next_attempt(claim))
    claude = ClaudeCode(later, used, resume=later.session_id).answer(1, 2, 3, 4)
    assert [charge.output_tokens for charge in sessions.record(result) + sessions.record()] == [20]
    assert [charge.estimated for charge in later.record(claude.result())] == [False]
    assert charged() == used


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0], [1, 0, 2], [2]])
@pytest.mark.parametrize("has_exited", [False, True])
def test_results_may_be_recorded_late_and_in_any_order(sessions, used, charged, order, has_exited):
    claude = ClaudeCode(sessions, used)
    results = [claude.answer(n, 5 * n, 100, 10).result() for n in (1, 2, 3)]
    if has_exited:
        claude.exit()
    charges = [charge for index in order for charge in sessions.record(results[index])]
    assert not any(charge.estimated for charge in charges + sessions.record())
    assert charged() == used


@pytest.mark.parametrize("fork", [False, True])
@pytest.mark.parametrize("ending", ["exit", "result", "kill"])
@pytest.mark.parametrize("answers", [0, 1])
@pytest.mark.sqlite
def test_a_compaction_after_a_resume_is_charged_in_full(
    store, claim, sessions, next_attempt, used, charged, fork, ending, answers
):
    claude = ClaudeCode(sessions, used).answer().answer()
    if ending != "kill":
        sessions.record(claude.result())
    if ending == "exit":
        claude.exit()
    later = RunSessionStore(store, next_attempt(claim))
    claude = ClaudeCode(later, used, resume=claude.id, fork=fork)
    claude.call(900, 900, 90_000, 9000)
    for _ in range(answers):
        claude.answer()
    later.record(claude.result())
    assert (charged(), later.record()) == (used, [])


def test_answers_that_come_after_the_claim_is_lost_are_charged(
    store, claim, sessions, used, charged
):
    claude = ClaudeCode(sessions, used)
    store.claims.release(claim)
    for _ in range(2):
        with pytest.raises(ClaimLost):
            claude.answer()
    assert len(sessions.record()) == 2
    assert charged() == used


@pytest.mark.sqlite
def test_record_waits_out_an_outage_that_began_before_the_run(store, url, claim, used, charged):
    key = {"project_key": "p", "session_id": "s"}
    usage = {"input_tokens": 5, "output_tokens": 2}
    entry = {"type": "assistant", "uuid": "a", "message": {"id": "m", "usage": usage}}

    async def main():
        async with AsyncStore.open(url, busy_timeout=0.01) as impatient:
            sessions = RunSessionStore(impatient, claim)
            with closing(sqlite3.connect(store.engine.url.database)) as other:
                other.execute("BEGIN IMMEDIATE")
                with pytest.raises(StoreBusy):
                    await sessions.append(key, [entry])
                result = {"session_id": "s", "usage": usage, "total_cost_usd": 1}
                recording = asyncio.create_task(sessions.record(result))
                assert (await asyncio.wait([recording], timeout=0.2))[1]
            return await recording, await sessions.load(key)

    (charge,), entries = run(main())
    assert (charge.cost_usd, entries) == (1, [entry])


def test_each_model_has_a_charge_of_its_own(sessions, used, charged):
    claude = ClaudeCode(sessions, used).answer()
    claude.call(model="claude-haiku-4-5")
    charges = sessions.record(claude.result())
    assert [charge.model for charge in charges] == [MODEL, "claude-haiku-4-5"]
    assert charged() == used


def test_a_result_with_no_totals_by_model_has_its_cost_less_the_last(store, claim, next_attempt):
    usage = {"input_tokens": 12, "output_tokens": 900, "cache_read_input_tokens": 240_000}
    for total, cost in [(0.1, "0.1"), (0.1 + 0.2, "0.2"), (0.05, "0.05")]:
        result = {"session_id": "s", "total_cost_usd": total, "usage": usage}
        (charge,) = RunSessionStore(store, claim).record(result)
        assert (charge.cost_usd, charge.input_tokens) == (Decimal(cost), 240_012)
        claim = next_attempt(claim)
        assert RunSessionStore(store, claim).record(result) == []


def test_without_prices_a_killed_turn_has_tokens_and_no_cost(sessions, used, monkeypatch):
    claude = ClaudeCode(sessions, used).answer()
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    (estimate,) = sessions.record()
    assert (estimate.input_tokens, estimate.cost_usd, estimate.estimated) == (3410, None, False)
    (rest,) = sessions.record(claude.result())
    assert (rest.input_tokens, rest.cost_usd) == (0, used["usd"])


def test_what_is_no_result_is_refused_and_an_odd_entry_is_kept(sessions, caplog):
    for result in [
        "s",
        {"usage": {"input_tokens": 1, "output_tokens": 1}},
        {"session_id": "s"},
        {"session_id": "s", "usage": {"tokens": 5}, "total_cost_usd": 1},
        {"session_id": "s", "model_usage": {MODEL: {"tokens": 5}}},
        {"session_id": "s", "total_cost_usd": float("nan")},
        {"session_id": "s", "message_id": "m", "usage": {"input_tokens": 1, "output_tokens": 1}},
    ]:
        with pytest.raises(InvalidInput):
            sessions.record(result)
    key = {"project_key": "p", "session_id": "s"}
    entry = {"type": "assistant", "uuid": "a", "message": {"usage": {"tokens": 5}}}
    run(sessions.append(key, [entry]))
    assert (run(sessions.load(key)), sessions.record()) == ([entry], [])
    assert "no known usage report" in caplog.text


def test_two_holders_that_record_at_once_charge_once(
    store, url, claim, sessions, next_attempt, used, charged
):
    result = ClaudeCode(sessions, used).answer().answer().result()
    later = next_attempt(claim)

    def record(number, start):
        with Store.open(url) as own:
            # A new adapter would be refused under the lost claim.
            recorder = RunSessionStore(own, later) if number % 2 else sessions
            start()
            return len(recorder.record(None if number % 2 else result))

    assert sum(race(4, record)) in (1, 2)
    assert charged() == used


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(3, 15))]
)
def test_any_history_of_turns_kills_and_forks_adds_up(store, claim, next_attempt, charged, seed):
    rng, used = random.Random(seed), Counter()
    sessions = RunSessionStore(store, claim)
    is_first_in_attempt = True
    for _process in range(10):
        resume = sessions.session_id if rng.random() < 0.8 else None
        claude = ClaudeCode(sessions, used, resume=resume, fork=rng.random() < 0.2)
        for _turn in range(rng.randint(1, 3)):
            for _answer in range(rng.randint(1, 2)):
                # With odd seeds all messages are alike, which gives the most ways to mistake them.
                claude.answer(*([] if seed % 2 else (rng.randint(1, 5000) for _ in range(4))))
            if has_compacted := is_first_in_attempt and rng.random() < 0.3:
                claude.call(*(rng.randint(1, 50_000) for _ in range(4)))
            if has_compacted or rng.random() < 0.7:
                sessions.record(claude.result())
        if has_exited := rng.random() < 0.5:
            claude.exit()
        if is_first_in_attempt := rng.random() < 0.5:
            sessions = RunSessionStore(store, claim := next_attempt(claim))
        elif not has_exited or rng.random() < 0.5:
            sessions.record()
    sessions.record()
    assert charged() == used
