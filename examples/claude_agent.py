"""Claude Code works on the tasks of a store's active plans, in the current folder.

Kill it at any moment, and start it again, here or elsewhere. The same conversation goes on.

    pip install 'planstore[prices]' claude-agent-sdk
    python examples/claude_agent.py STORE
"""

import asyncio
import sys

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, ResultMessage

from planstore import AsyncStore
from planstore.integrations.claude import RunSessionStore

CHECK = "Check your work against the task, mend what is missing, and sum it up."


async def take_turn(claude, sessions, prompt):
    await claude.query(prompt)
    async for message in claude.receive_response():
        if isinstance(message, ResultMessage):
            await sessions.record(message)  # Only what is new since the last charge.
            if message.is_error:
                raise RuntimeError(f"Claude Code failed: {message.result or message.subtype}")
            return message.result
    raise RuntimeError("Claude Code ended in mid-turn")


async def do_task(store, job):
    prompt = (await job.context()).as_markdown()
    sessions = RunSessionStore(store, job.claim)
    options = ClaudeAgentOptions(
        session_store=sessions,
        session_store_flush="eager",  # Else a kill loses the whole turn.
        resume=sessions.session_id,  # None, unless an earlier attempt left a conversation.
        permission_mode="acceptEdits",
    )
    try:
        async with ClaudeSDKClient(options) as claude:
            await job.step("work", lambda: take_turn(claude, sessions, prompt))
            summary = await job.step("check", lambda: take_turn(claude, sessions, CHECK))
    finally:
        await sessions.record()  # What a turn had used when it was cut short.
    return {"summary": summary}


async def main(target):
    async with AsyncStore.open(target) as store, store.workers.attach("claude") as worker:
        print(await worker.run(lambda job: do_task(store, job), time_limit=1800))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
