"""The Claude Agent SDK works on this folder's tasks. After a kill, its conversation goes on."""

import asyncio
import os
import sys
from contextlib import suppress
from functools import partial

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKError, ResultMessage, query

from planstore import Store
from planstore.integrations.claude import RunSessionStore


async def take_turn(store, token):
    claim, sessions = store.claims.get(token), RunSessionStore(store, token)
    options = ClaudeAgentOptions(
        session_store=sessions,
        session_store_flush="eager",  # Else a kill loses the whole turn.
        resume=sessions.session_id,  # None, unless an earlier attempt left a conversation.
        wait_for_background_agents=True,
        permission_mode="acceptEdits",
    )
    try:
        async for message in query(prompt=sys.stdin.read(), options=options):
            if isinstance(message, ResultMessage):
                sessions.record(result := message)  # Only what is new is charged.
    except ClaudeSDKError as error:
        return store.claims.fail(claim, error)  # A limit or an outage uses no retry.
    if store.claims.notes(claim):  # The conversation goes on, with a prompt that has them.
        return store.claims.release(claim, "A person has left a note")
    if (denied := [d["tool_name"] for d in result.permission_denials]) and not claim.task.check:
        return store.claims.block(claim, f"Claude was denied {', '.join(denied)}")
    return store.claims.submit(claim, {"answer": result.result})


def do_task(store, job):
    """The SDK runs in a program of its own, so that all that Claude starts ends with the job."""
    sessions = RunSessionStore(store, job.claim)
    env = os.environ | {"PLANSTORE_CLAIM": job.claim.token}
    try:
        job.exec([sys.executable, *sys.argv], input=job.context().as_markdown(), env=env)
    finally:
        sessions.record()  # What a turn had used when it was cut short.
    job.check()


with suppress(KeyboardInterrupt), Store.open(*sys.argv[1:]) as store:
    if token := os.environ.pop("PLANSTORE_CLAIM", None):
        asyncio.run(take_turn(store, token))
    else:
        with store.workers.attach("claude") as worker:
            project = store.projects.ensure(".")
            print(worker.run(partial(do_task, store), project_id=project, time_limit=1800))
