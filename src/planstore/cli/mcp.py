"""`planstore mcp`."""

import typer

from planstore import InvalidState
from planstore.cli.inputs import (
    Capabilities,
    MaxRetries,
    OptionalToken,
    Provider,
)
from planstore.cli.selection import selection_of
from planstore.mcp.connections import ClaimConnection, Connection, WorkerConnection


def serve(
    context: typer.Context,
    provider: Provider = "mcp",
    capabilities: Capabilities = None,
    max_retries: MaxRetries = None,
    token: OptionalToken = None,
) -> None:
    """Serve an agent over MCP, on standard input and output.

    What the agent has claimed goes back to the queue when it disconnects. With a token, it works
    on that claim, takes no other, and leaves it live.
    """
    try:
        from planstore.mcp import serving
    except ImportError as error:  # The package may also be there, in a version that is too old.
        if (error.name or "").startswith("planstore"):
            raise
        raise InvalidState(f"{error}; the MCP server needs: pip install 'planstore[mcp]'") from None

    selection = selection_of(context)

    def connect() -> Connection:
        store = selection.store
        if token is not None:
            return ClaimConnection(store, selection.claim(token))
        # A wrong --project is an error now. A folder may yet become a project while the agent runs.
        project = selection.project_if_known
        return WorkerConnection(
            store, provider, capabilities or (), lambda: (project or selection.project).id
        )

    serving.serve(connect, max_retries)
