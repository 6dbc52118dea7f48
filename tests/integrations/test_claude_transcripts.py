"""What `RunSessionStore` keeps, and for whom."""

import asyncio
import sqlite3
import sys
from asyncio import run
from contextlib import closing

import pytest

from planstore import AsyncStore, ClaimLost, InvalidInput, InvalidState, Store, StoreBusy
from planstore.integrations.claude import RunSessionStore

from support.commands import python
from support.filled import rows

HERE = {"project_key": "-work-a", "session_id": "s"}
THERE = HERE | {"project_key": "-work-b"}
SUBAGENT = {"subpath": "subagents/agent-1"}
NOTE = {"type": "mode", "mode": "normal"}


def said(*uuids):
    return [{"type": "user", "uuid": uuid, "text": "\x00\ud800é"} for uuid in uuids]


def test_a_later_claim_in_another_folder_continues_the_session(store, claim, next_attempt):
    first = RunSessionStore(store, claim)
    run(first.append(HERE, [NOTE]))
    assert first.session_id is None  # Claude Code refuses to resume a session with no message.
    run(first.append(HERE, said("a")))
    run(first.append(HERE | SUBAGENT, said("sub")))
    assert run(first.load(THERE)) is None

    second = RunSessionStore(store, claim := next_attempt(claim))
    assert second.session_id == "s"
    assert [each["session_id"] for each in run(second.list_sessions("-work-b"))] == ["s"]
    assert run(second.list_subkeys(THERE)) == ["subagents/agent-1"]
    run(second.append(THERE, said("a", "b")))
    assert run(second.load(THERE | SUBAGENT)) == said("sub")

    third = RunSessionStore(store, next_attempt(claim))
    assert run(third.load(HERE)) == [NOTE, *said("a", "b")]
    run(third.append(HERE | {"session_id": "fork"}, said("a", "c")))
    assert third.session_id == "fork"
    (its_run,) = store.runs.list(claim.plan_id, "fix")
    assert len(store.frames.leaves(its_run.id)) == 3


def test_a_repeated_batch_is_stored_once_and_a_recurring_note_each_time(store, claim):
    sessions = RunSessionStore(store, claim)
    batches = [[NOTE, *said("a"), NOTE], [NOTE, NOTE], said("b", "b"), [NOTE, NOTE]]
    for batch in batches:
        run(sessions.append(HERE, batch))
        run(RunSessionStore(store, claim).append(HERE, batch))
    run(sessions.append(HERE, batches[0]))
    run(sessions.append(HERE, batches[0] + said("c")))
    expected = [NOTE, *said("a"), NOTE, NOTE, NOTE, *said("b"), NOTE, NOTE, *said("c")]
    assert run(sessions.load(HERE)) == expected


def test_a_stale_holder_changes_nothing(store, claim, next_attempt):
    stale = RunSessionStore(store, claim)
    run(stale.append(HERE, said("a")))
    current = RunSessionStore(store, next_attempt(claim))
    before = rows(store)
    for call in (stale.append(HERE, said("b")), stale.append(HERE, said("a")), stale.delete(HERE)):
        with pytest.raises(ClaimLost):
            run(call)
    with pytest.raises(ClaimLost):
        RunSessionStore(store, claim)
    assert rows(store) == before
    assert run(current.load(HERE)) == run(stale.load(HERE)) == said("a")


@pytest.mark.parametrize("resume", [False, True])
def test_a_session_outlives_a_failure_only_if_its_run_does(store, claim, worker, resume):
    run(RunSessionStore(store, claim).append(HERE, said("a")))
    store.claims.fail(claim, "red", max_retries=1, resume=resume)
    assert RunSessionStore(store, store.claims.next(worker)).session_id == ("s" if resume else None)


def test_a_finished_run_takes_no_more_and_a_compacted_one_says_so(store, claim):
    sessions = RunSessionStore(store, claim)
    run(sessions.append(HERE, said("a")))
    finished = store.runs.finish(claim, "done")
    with pytest.raises(InvalidState, match="no live run"):
        run(sessions.append(HERE, said("b")))
    assert store.runs.compact(finished.id) == 1
    with pytest.raises(InvalidState, match="compacted"):
        run(sessions.load(HERE))


@pytest.mark.sqlite
def test_a_batch_that_the_sdk_gave_up_on_leaves_no_gap(store, url, claim):
    with Store.open(url, busy_timeout=0.01) as impatient:
        sessions = RunSessionStore(impatient, claim)
        with closing(sqlite3.connect(store.engine.url.database)) as other:
            other.execute("BEGIN IMMEDIATE")
            for batch in 3 * [said("a")] + 3 * [[NOTE]]:
                with pytest.raises(StoreBusy):
                    run(sessions.append(HERE, batch))
        run(sessions.append(HERE, said("b")))
        assert run(sessions.load(HERE)) == [*said("a"), NOTE, *said("b")]


def test_on_an_async_store_the_first_call_starts_the_run(store, url, claim):
    async def main():
        async with AsyncStore.open(url) as awaited:
            sessions = RunSessionStore(awaited, claim)
            assert (sessions.session_id, store.runs.list(claim.plan_id, "fix")) == (None, [])
            await asyncio.gather(*(sessions.append(HERE, said(uuid)) for uuid in "abcdef"))
            assert await sessions.record() == []
            return await sessions.load(HERE)

    assert run(main()) == said(*"abcdef")
    assert len(store.runs.list(claim.plan_id, "fix")) == 1


def test_bad_input_is_refused_whole(store, claim):
    sessions = RunSessionStore(store, claim)
    before = rows(store)
    for key, entries in [
        ("s", said("a")),
        ({"session_id": "s"}, said("a")),
        (HERE | {"subpath": ""}, said("a")),
        (HERE, "a"),
        (HERE, [*said("a"), "b"]),
        (HERE, [*said("a"), {"type": "x", "at": object()}]),
    ]:
        with pytest.raises(InvalidInput):
            run(sessions.append(key, entries))
    with pytest.raises(InvalidInput, match="Store"):
        RunSessionStore(claim, store)
    assert rows(store) == before


def test_no_sdk_is_imported():
    sdks = ["agents", "anthropic", "claude_agent_sdk", "genai_prices", "openai"]
    hide = f"import sys; sys.modules.update(dict.fromkeys({sdks}))"
    use = "import planstore.integrations.claude, planstore.integrations.openai; print(sys.version)"
    assert python("-c", f"{hide}; {use}").stdout.strip() == sys.version
