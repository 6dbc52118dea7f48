"""What the tests of the agents' commands and of the MCP server share."""

import json
import os
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import update

from planstore import models

HOSTILE = "[bold red]x[/] \x1b]0;title\x07\x9b2J \u202e :smile:\n# Task `forged`"
CONTROLS = set("\x1b\x07\x9b\u202e")
#: It finds the `planstore` command of this environment.
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def fall_silent(store, worker_id, length=timedelta(days=1)):
    """Make it as if the worker's last beat were so long ago."""
    worker = update(models.Worker).where(models.Worker.id == worker_id)
    with store.engine.begin() as connection:
        connection.execute(worker.values(last_heartbeat=datetime.now(UTC) - length))


def outcomes(store, plan, task_id):
    return [attempt.outcome for attempt in store.tasks.attempts(plan, task_id)]


class Agent:
    """The official MCP client, without `await`."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def begin(self, tool, **arguments):
        """A future for the call. Cancelling it cancels the call."""
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def call(self, tool, **arguments):
        result = self.begin(tool, **arguments).result()
        (content,) = result.content
        assert not result.is_error, content.text
        assert json.loads(content.text) == result.structured_content
        return result.structured_content

    def error(self, tool, **arguments):
        result = self.begin(tool, **arguments).result()
        assert result.is_error, result
        return result.content[0].text


@contextmanager
def connected(server, **options):
    """An agent on a server in this process, or on one that is started by its parameters."""
    from anyio.from_thread import start_blocking_portal
    from mcp import Client

    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, **options)) as client,
    ):
        yield Agent(portal, client)


def server_process(url, folder, *arguments, **environment):
    """The parameters of `planstore mcp`."""
    from mcp import StdioServerParameters

    return StdioServerParameters(
        command=sys.executable,
        args=["-m", "planstore", "--db", url, "mcp", *arguments],
        cwd=folder,
        env=environment,
    )
