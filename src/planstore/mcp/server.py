"""Puts the tools on the official SDK's server, with their hints and their errors."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, TextContent, Tool, ToolAnnotations
from pydantic import ValidationError

from planstore import CheckFailed, ClaimLost, PlanNotFound, PlanstoreError, TaskNotFound
from planstore.display import escaping, replies, views
from planstore.mcp import results
from planstore.mcp.connections import Connection
from planstore.mcp.tools import INSTRUCTIONS, Tools

_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
# None is idempotent: after the next claim, the same call acts on another task. None destroys
# anything, not even send_back, and `codex exec` refuses a tool that says that it does.
_WRITES = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)


class Server(MCPServer[None]):
    """The server for one connection, which is asked for only when a tool is called."""

    def __init__(self, connection: Callable[[], Connection], max_retries: int | None) -> None:
        super().__init__(
            "planstore", instructions=INSTRUCTIONS, version=version("planstore"), log_level=None
        )
        self._connection = connection
        self._parameters_of: dict[str, list[str]] = {}
        tools = Tools(connection, max_retries)
        self._add(tools.list_tasks, _READS)
        self._add(tools.show_task, _READS)
        self._add(tools.claim_task, _WRITES)
        self._add(tools.complete_task, _WRITES)
        self._add(tools.fail_task, _WRITES)
        self._add(tools.release_task, _WRITES)
        self._add(tools.send_back, _WRITES)
        self._add(tools.ask, _WRITES)
        self._add(tools.comment, _WRITES)
        self._add(tools.add_task, _WRITES)

    async def list_tools(self) -> list[Tool]:
        """The tools, whose schemas allow no other arguments."""
        tools = await super().list_tools()
        for tool in tools:
            tool.input_schema["additionalProperties"] = False
        return tools

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Any = None
    ) -> CallToolResult | InputRequiredResult:
        """A tool's result, or an error that says what to do next."""
        if name not in self._parameters_of:
            return _error(f"there is no such tool; there are {', '.join(self._parameters_of)}")
        # The SDK would drop these, and with them what the agent meant to say.
        if unknown := sorted(arguments.keys() - self._parameters_of[name]):
            known = ", ".join(self._parameters_of[name])
            return _error(f"nothing was done, as {name} takes only {known}, and not {unknown}")
        try:
            return await super().call_tool(name, arguments, context)
        except ToolError as error:
            if isinstance(error.__cause__, ValidationError):
                return _error(_wrong_arguments(error.__cause__), "Correct that, and call it again.")
            raise

    def _add(self, tool: Callable[..., views.View], hints: ToolAnnotations) -> None:
        @functools.wraps(tool)
        def call(**arguments: Any) -> CallToolResult:
            try:
                view = views.jsonable(tool(**arguments))
            except PlanstoreError as error:
                return self._refusal(error)
            view = replies.with_notes(self._notes()) | view
            text = TextContent(type="text", text=escaping.compact_json(view))
            return CallToolResult(content=[text], structured_content=view)

        description = inspect.getdoc(tool)
        self.add_tool(call, description=description, annotations=hints, structured_output=False)
        self._parameters_of[tool.__name__] = list(inspect.signature(tool).parameters)

    def _notes(self) -> list[str]:
        with suppress(PlanstoreError):  # There may be no store.
            return results.notes(self._connection().notes())
        return []

    def _refusal(self, error: PlanstoreError) -> CallToolResult:
        further = [f"{replies.BEFORE_NOTE}\n{note}" for note in self._notes()]
        if isinstance(error, CheckFailed):
            return _error_of_lines(
                replies.to_refusal(self._connection().held(), error).message, *further
            )
        return _error(views.problem(error), self._advice(error), *further)

    def _advice(self, error: PlanstoreError) -> str:
        if isinstance(error, ClaimLost):
            return self._connection().next_step
        if isinstance(error, PlanNotFound | TaskNotFound):
            return "list_tasks gives the plans and the tasks."
        return "Try the same call again in a moment." if isinstance(error, views.OUTAGES) else ""


def _wrong_arguments(error: ValidationError) -> str:
    return "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())


def _error(problem: str, advice: str = "", *further: str) -> CallToolResult:
    shown = escaping.one_line(views.shortened(problem, results.LONGEST_ERROR))
    return _error_of_lines(f"{shown}. {advice}".rstrip(), *further)


def _error_of_lines(*paragraphs: str) -> CallToolResult:
    text = escaping.multiline("\n\n".join(paragraphs))
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=True)
