"""Gives this folder's tasks to Claude Code and Codex. Kill it at any moment, and run it again."""

import asyncio
import json
import os
import shlex
import shutil
import sys
import threading
from contextlib import suppress
from functools import partial

from planstore import AsyncStore

CLAUDE = "claude --print --permission-mode acceptEdits --output-format stream-json --verbose"
CODEX = "codex exec --sandbox workspace-write -"
AGENTS = {  # Each reads its prompt from standard input, and may edit this folder.
    "claude": shlex.split(os.getenv("CLAUDE_COMMAND", CLAUDE)),
    "codex": shlex.split(os.getenv("CODEX_COMMAND", CODEX)),
}
OPTIONS = {"concurrency": threading.Semaphore(1), "in_order": True, "time_limit": 1800}


async def do_task(store, command, job):
    prompt = (await job.context()).as_markdown()
    answer = (await job.exec(command, input=prompt, idle_limit=900)).stdout
    if "stream-json" in command:
        result = json.loads(answer.rstrip().rpartition("\n")[2])
        answer, denied = result["result"], [d["tool_name"] for d in result["permission_denials"]]
        if denied and not job.task.check:  # It exits with 0 all the same.
            return await store.claims.block(job.claim, f"Claude was denied {', '.join(denied)}")
    await job.check()
    if await store.claims.notes(job.claim):  # A person has left one. The next prompt has it.
        return await store.claims.release(job.claim, "A person has left a note")
    return {"answer": answer}


async def work(store, project, provider):
    async with store.workers.attach(provider) as worker:  # It clears up after a dead supervisor.
        handler = partial(do_task, store, AGENTS[provider])
        print(provider, await worker.run(handler, project_id=project, **OPTIONS))


async def main(target=None):
    if not (installed := [name for name, command in AGENTS.items() if shutil.which(command[0])]):
        sys.exit("Neither claude nor codex is on PATH.")
    async with AsyncStore.open(target) as store:
        project = await store.projects.ensure(".")
        await asyncio.gather(*(work(store, project, provider) for provider in installed))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main(*sys.argv[1:]))  # The store: by default $PLANSTORE_URL, or else your own.
