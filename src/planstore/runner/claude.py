"""Claude Code: its options, its stream, its errors and its spend."""

import json
import os
import re
import shlex
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from planstore import ProviderUnavailable, Usage
from planstore.runner import turns
from planstore.runner.turns import LockedOut, NotBegun, Reply, Request, Session, ShareUsedUp, Turn

_OUR_SERVER = {"serverName": "planstore"}
_EDITING_TOOLS = ("Edit", "Write", "NotebookEdit")
#: The `error` of a message that Claude Code makes up for a failed request.
_NEEDS_A_PERSON = ("authentication_failed", "billing_error", "model_not_found")
_PASSES = ("rate_limit", "server_error")
#: A spending limit comes with the status of a malformed request.
_SPENDING_LIMIT = "API Error: 400 You have reached your specified"
_QUOTED_TEXT = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|<<.*""", re.DOTALL)
_PROGRAM = re.compile(r"(?:^|[;|(\n]|&&)\s*(?:\w+=\S*\s+)*([\w./-]+)")
_AMOUNTS = (
    "inputTokens",
    "outputTokens",
    "cacheReadInputTokens",
    "cacheCreationInputTokens",
    "thinkingTokens",
    "costUSD",
)


class ClaudeTurn(Turn):
    """`claude --print`."""

    is_known = True

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._result: dict[str, Any] = {}
        self._has_begun = False
        self._error: str | None = None
        self._resets_at: datetime | None = None

    def session_file(self) -> Path | None:
        home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        return next(home.glob(f"projects/*/{self.session.id}.jsonl"), None)

    def command(self, argv: Sequence[str], request: Request, share: Decimal | None) -> list[str]:
        """Of two options the later wins, so the user's can allow more, but not to a reviewer."""
        program, *given = argv
        allowed = [_rule("Bash", command) for command in request.commands]
        settings = {"permissions": {"allow": allowed}, "deniedMcpServers": [_OUR_SERVER]}
        options = ["--permission-mode", "acceptEdits", "--settings", json.dumps(settings), *given]
        options += ["--disallowedTools", "mcp__planstore"]
        if allowed and any(each.startswith("--settings") for each in given):  # They replace ours.
            options += ["--allowedTools", *allowed]
        if request.is_review:
            options += ["--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob"]
            options += ["--strict-mcp-config", "--disallowedTools", "Bash", *_EDITING_TOOLS]
        if share is not None:
            options += ["--max-budget-usd", f"{share:f}"]
        options.append("--resume" if self.session.id else "--session-id")
        self.session.id = self.session.id or str(uuid.uuid4())
        stream = ["--print", "--output-format", "stream-json", "--verbose"]
        schema = json.dumps(json.loads(request.schema.read_text()))
        return [program, *options, self.session.id, *stream, "--json-schema", schema]

    def read(self, event: Any) -> None:
        match event:
            case {"type": "system", "subtype": "init"}:
                self._has_begun = True
            case {"rate_limit_info": {"status": "rejected", "resetsAt": int(seconds)}}:
                self._resets_at = datetime.fromtimestamp(seconds, UTC)
            case {"type": "assistant", "parent_tool_use_id": None}:
                self._error = event.get("error")
            case {"type": "result"}:
                self._result = event

    def charges(self, *, is_over: bool) -> Iterator[tuple[str, Usage]]:
        """From its totals, which include subagents. A SIGKILL leaves only its messages."""
        if is_over:
            for key, report in (self._added_totals() or self._messages()).items():
                usage = Usage.from_anthropic(report)
                if usage.input_tokens or usage.output_tokens:
                    yield f"{self.session.id}/{key}", usage

    def reply(self, result: CompletedProcess[str], request: Request) -> Reply:
        last = self._result
        words = str(last.get("result") or "; ".join(last.get("errors", ())))
        if not self._has_begun:
            raise NotBegun(words or turns.end_of(result.stderr))
        if not last:
            what = f"claude exited with status {result.returncode}, and gave no result"
            raise turns.failure(what, turns.end_of(result.stderr))
        if last.get("is_error"):
            raise self._error_for(words)
        reply = Reply.of(last.get("structured_output"), words)
        if denials := last.get("permission_denials"):
            rules = dict.fromkeys(rule for each in denials for rule in _rules_that_allow(each))
            quoted = " ".join('"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", rule)) for rule in rules)
            agent = shlex.quote(f"claude --allowedTools {quoted}")
            return reply._replace(
                denial=f"claude was denied a permission. To allow that, give --agent {agent}",
                was_denied_an_edit=any(each["tool_name"] in _EDITING_TOOLS for each in denials),
            )
        return reply

    def _added_totals(self) -> dict[str, Any]:
        """Totals count from the session's start, and Claude Code saves them as it exits."""
        before, after, added = {}, {}, {}
        for end, entry in turns.entries_of(self.session_file(), 0):
            match entry:
                case {"type": "cost-state", "modelUsage": dict(now)} if end <= self.session.start:
                    before = now
                case {"type": "cost-state", "modelUsage": dict(now)}:
                    after = now
        for model, totals in (self._result.get("modelUsage") or after).items():
            earlier = before.get(model, {})
            more = {name: max(totals.get(name, 0) - earlier.get(name, 0), 0) for name in _AMOUNTS}
            report = {
                "modelUsage": {model: totals | more},
                "total_cost_usd": round(more["costUSD"], 9),
            }
            added[f"{self.session.start}/{model}"] = report
        return added

    def _messages(self) -> dict[str, Any]:
        messages, main = dict[str, Any](), self.session_file()
        began = f"{datetime.fromtimestamp(self.session.began_at, UTC):%Y-%m-%dT%H:%M:%S.%f}"
        for file in [main, *main.with_suffix("").rglob("agent-*.jsonl")] if main else []:
            for _, entry in turns.entries_of(file, 0):
                match entry:
                    case {"timestamp": str(at), "message": {"id": str(id), "usage": dict()}}:
                        messages |= {id: entry["message"]} if at >= began else {}
        return messages

    def _error_for(self, words: str) -> Exception:
        if self._result.get("subtype") == "error_max_budget_usd":
            return ShareUsedUp(f"claude has stopped: {words}")
        if self._error in _NEEDS_A_PERSON or (self._error and words.startswith(_SPENDING_LIMIT)):
            return LockedOut(words)
        if self._error in _PASSES:
            return ProviderUnavailable(words, self._resets_at)
        return turns.failure("claude has ended with an error", turns.end_of(words))


def _rule(tool: str, what: str) -> str:
    escaped = re.sub(r"[\\()]", r"\\\g<0>", what)
    return f"{tool}({escaped})"


def _rules_that_allow(denial: dict[str, Any]) -> list[str]:
    match denial:
        case {"tool_name": "Bash", "tool_input": {"command": str(command)}}:
            # Each part of a compound command needs a rule of its own.
            programs = _PROGRAM.findall(_QUOTED_TEXT.sub("", command))
            return [f"Bash({each} *)" for each in programs] or ["Bash"]
        case {"tool_name": str(tool), "tool_input": {"file_path": str(path)}}:
            # In a rule, an absolute path begins with two slashes.
            return [_rule("Edit" if tool in _EDITING_TOOLS else "Read", re.sub("^/", "//", path))]
    return [str(denial.get("tool_name"))]
