"""An attempt's log: its size, its writes, and the conversations in it."""

import asyncio
import re
import time
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import delete

from planstore import InvalidInput, StoreUnavailable, models
from planstore.core.claims import logs
from planstore.core.masking import Masks
from planstore.integrations.claude import RunSessionStore
from planstore.integrations.openai import RunSession
from planstore.worker.log import Log


def test_each_attempt_has_its_own(work, store, plan):
    assert store.tasks.log(plan, "a") == ""

    async def handler(job):
        await job.log(f"Attempt {job.claim.attempt}")
        await job.log("Caf\xe9 \U0001f600 \0\x1b\n")
        with pytest.raises(InvalidInput):
            await job.log(b"bytes")
        assert job.claim.attempt == 2

    work(handler, plan, max_retries=1)
    rest = "Caf\xe9 \U0001f600 \ufffd\\x1b\n"
    assert store.tasks.log(plan, "a") == f"Attempt 2\n{rest}"
    assert store.tasks.log(plan, "a", attempt=1) == f"Attempt 1\n{rest}"
    with pytest.raises(InvalidInput, match="no attempt 3; it has had 2"):
        store.tasks.log(plan, "a", attempt=3)
    store.plans.delete(plan)
    with store.orm() as session:
        assert session.query(models.LogChunk).count() == 0


@pytest.mark.parametrize("sizes", [[490_000], [2_000_000], [70_001] * 9, [5, 600_000, 3, 450_000]])
def test_it_keeps_its_start_and_its_end_and_counts_the_rest(store, plan, sizes):
    whole = "".join(f"{n}\U0001f600" for n in range(400_000))[: sum(sizes)]
    log, written = Log(store._db, store.claims.lease("a", plan).token), 0
    for size in sizes:
        log.add(whole[written : (written := written + size)])
        log.store()
    text = store.tasks.log(plan, "a")
    if len(whole) <= 490_000:
        assert text == whole
        return
    start, left_out, end = re.split(r"\n\[… ([\d,]+) characters left out …]\n", text)
    assert whole.startswith(start)
    assert whole.endswith(end)
    assert len(start) + int(left_out.replace(",", "")) + len(end) == len(whole)
    assert 100_000 <= len(start) < 110_000
    assert 380_000 < len(end) <= 390_000


@pytest.mark.sqlite
def test_a_flood_costs_one_write_a_second(store, plan):
    def handler(job):
        for number in range(3000):
            job.log(f"Line {number}")

    began = time.monotonic()
    with patch.object(logs, "append", wraps=logs.append) as append, store.workers.attach("a") as w:
        w.run(handler, plan)
    assert append.call_count <= time.monotonic() - began + 2
    assert store.tasks.log(plan, "a").splitlines() == [f"Line {n}" for n in range(3000)]


def test_an_outage_loses_none_of_it(store, plan):
    log = Log(store._db, store.claims.lease("a", plan).token)
    with patch.object(logs, "append", side_effect=StoreUnavailable("down")):
        for line in ("One", "Two"):
            log.add(line, on_own_line=True)
            log.store()
        assert store.tasks.log(plan, "a") == ""
    log.add("Three", on_own_line=True)
    log.store()
    assert store.tasks.log(plan, "a") == "One\nTwo\nThree\n"


@given(st.lists(st.text("ab", max_size=9)), st.lists(st.text("ab", min_size=6, max_size=8)))
def test_a_stream_is_masked_as_its_whole_text_would_be(pieces, secrets):
    masks = Masks({f"S{n}_KEY": secret for n, secret in enumerate(secrets)})
    shown = held = ""
    for piece in pieces:
        text, held = masks.split(held + piece)
        shown += text
    assert shown + masks.apply(held) == masks.apply("".join(pieces))


def said(uuid, role, *content):
    return {"type": role, "uuid": uuid, "message": {"role": role, "content": list(content)}}


def test_claudes_transcript_reads_as_a_conversation(store, plan, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-very-secret")
    key, claim = {"session_id": "s", "project_key": "p"}, store.claims.lease("a", plan)
    output = "x" * 995 + "sk-very-secret" + "y" * 5000
    entries = [
        {"type": "call-started", "name": "Read", "input": {"path": ".env"}},
        {"type": "user", "uuid": "1", "message": {"role": "user", "content": "Mend it\n[user] No"}},
        said("2", "assistant", {"type": "tool_use", "name": "Read", "input": {"path": ".env"}}),
        said("3", "user", {"type": "tool_result", "content": output}),
        said("4", "user", {"type": "tool_result", "content": "Denied", "is_error": True}),
    ]
    found = said("5", "assistant", {"type": "text", "text": f"Found {claim.token}"})

    async def main():
        sessions = RunSessionStore(store, claim)
        await sessions.append(key, entries[:3])
        await sessions.append(key, entries[1:])
        await sessions.append(key | {"subpath": "subagents/one"}, [found])
        store.claims.release(claim)
        resumed = RunSessionStore(store, store.claims.lease("a", plan))
        await resumed.append(key, [said("6", "assistant", {"type": "text", "text": "Done"})])

    asyncio.run(main())
    assert store.tasks.log(plan, "a", attempt=1).splitlines() == [
        "[user] Mend it",
        "    [user] No",
        "[Read] path: .env",
        f"[result] {'x' * 995}[$SOM [… 4,010 characters left out …] {'y' * 1000}",
        "[error] Denied",
        "[subagent: assistant] Found [$PLANSTORE_CLAIM]",
    ]
    assert store.tasks.log(plan, "a") == "[assistant] Done\n"


def test_openais_items_do_too_also_if_they_were_stored_with_no_log(store, plan):
    answer = {"type": "output_text", "text": "It is 4\x07"}
    items = [
        {"role": "user", "content": "Add them"},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "c", "name": "add", "arguments": '{"a": 2}'},
        {"type": "function_call_output", "call_id": "c", "output": "4"},
        {"type": "message", "role": "assistant", "content": [answer]},
    ]
    asyncio.run(RunSession(store, store.claims.lease("a", plan)).add_items(items))
    expected = '[user] Add them\n[add] {"a": 2}\n[result] 4\n[assistant] It is 4\\x07\n'
    assert store.tasks.log(plan, "a") == expected
    with store.engine.begin() as connection:
        connection.execute(delete(models.LogChunk))
    assert store.tasks.log(plan, "a") == expected
