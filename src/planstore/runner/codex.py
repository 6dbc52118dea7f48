"""Codex: its options, its stream, its errors and its spend."""

import argparse
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from planstore import ProviderUnavailable, Usage
from planstore.runner import turns
from planstore.runner.turns import LockedOut, NotBegun, Reply, Request, Session, Turn

# A failed turn has no code, so these are the beginnings of Codex's own messages.
_NEEDS_A_PERSON = re.compile(
    r"unexpected status 40[1-4]|Missing environment variable|Your access token|Quota exceeded"
    r"|To use Codex with|Your workspace is out of credits|You hit your spend cap"
)
_PASSES = re.compile(
    r"You.ve hit your usage limit|exceeded retry limit|rate limit exceeded|request timed out"
    r"|unexpected status (408|429|5)|stream disconnected|Connection failed|Error while reading"
    r"|We.re currently experiencing|Selected model is at capacity|[\w-]+ capacity (is )?unavailable"
)
_RESET = re.compile(r"[Tt]ry again at (?:(\w+ \d+)\w\w, (\d+) )?(\d+:\d+ [AP]M)")
#: In seconds. A session that began later than this after a turn is not that turn's.
_LONGEST_START = 60
_NO_SANDBOX = ("--dangerously-bypass-approvals-and-sandbox", "--yolo", "--approve-for-me")
_DENIAL = (
    "If codex's sandbox was in its way, open that with --agent 'codex --add-dir FOLDER', or "
    "--agent 'codex -c sandbox_workspace_write.network_access=true'"
)


class CodexTurn(Turn):
    """`codex exec`. Its stream names no model, and has no usage until a turn is completed."""

    is_known = True

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._file: Path | None = None
        self._read_to, self._model, self._is_metered = session.start, "", False
        self._has_begun = False
        self._answer = ""
        self._error: str | None = None
        self._totals: dict[str, Any] | None = None

    def session_file(self) -> Path | None:
        if self.session.id and not self._file:
            self._file = next(_session_files(self.session.id), None)
        return self._file

    def command(self, argv: Sequence[str], request: Request, share: Decimal | None) -> list[str]:
        """Codex refuses an option that is given twice, so the user's are looked through."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--sandbox", "-s", nargs="?", default="workspace-write")
        parser.add_argument("--json", "--skip-git-repo-check", action="store_true")
        ours, given = parser.parse_known_args([w for w in argv[1:] if w not in ("exec", "-")])
        if request.is_review:
            given = [*(each for each in given if each not in _NO_SANDBOX), "--sandbox=read-only"]
        elif not set(given) & set(_NO_SANDBOX):
            given.append(f"--sandbox={ours.sandbox}")
        options = ["--json", "--skip-git-repo-check", "--output-schema", str(request.schema)]
        options += ["-c", 'mcp_servers.planstore={command="planstore",enabled=false}']
        options += ["-c", "agents.enabled=false"]  # What subagents spend is in no total of its own.
        resume = ["resume", self.session.id] if self.session.id else []
        return [argv[0], "exec", *given, *options, *resume, "-"]

    def read(self, event: Any) -> None:
        self.goes_on = False
        match event:
            case {"type": "thread.started", "thread_id": str(id)}:
                self.session.id, self._has_begun = id, True
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self._answer = text
            case {"type": "item.completed", "item": {"status": _}}:  # A tool's call.
                self.goes_on = True
            case {"type": "turn.completed", "usage": dict(totals)}:
                self._totals = totals
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self._error = message

    def charges(self, *, is_over: bool) -> Iterator[tuple[str, Usage]]:
        """The session's file has each response's usage, as soon as that has come."""
        if is_over and not self.session.id:
            self.session.id = _unread_id(self.session)
        for end, entry in turns.entries_of(self.session_file(), self._read_to):
            self._read_to = end
            match entry:
                case {"type": "turn_context", "payload": {"model": str(model)}}:
                    self._model = model
                case {"type": "token_usage_record", "payload": {"usage": dict(usage)}}:
                    self._is_metered = True
                    yield f"{self.session.id}/{end}", self._usage(usage)
        if is_over and self._totals and not self._is_metered:
            # As with --ephemeral. A resumed session's totals would count these tokens again.
            id, self.session.id = self.session.id, None
            yield f"{id}/all", self._usage(self._totals)

    def reply(self, result: CompletedProcess[str], request: Request) -> Reply:
        if not self._has_begun:
            raise NotBegun(turns.end_of(result.stderr))
        if self._error and _NEEDS_A_PERSON.match(self._error):
            raise LockedOut(self._error)
        if self._error and _PASSES.match(self._error):
            raise ProviderUnavailable(self._error, _reset_time(self._error))
        if self._error or self._totals is None:
            words = f"codex exited with status {result.returncode}"
            raise turns.failure(words, turns.end_of(self._error or result.stderr))
        reply = Reply.of(turns.parsed(self._answer), self._answer)
        if reply.status == "cannot":  # It prints nothing of what its sandbox has stopped.
            return reply._replace(denial=_DENIAL)
        return reply

    def _usage(self, counts: dict[str, Any]) -> Usage:
        return Usage.from_openai({"usage": counts, "model": self._model})


def _session_files(id: str) -> Iterator[Path]:
    home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    return home.glob(f"sessions/*/*/*/*-{id}.jsonl")


def _unread_id(session: Session) -> str | None:
    """For a turn that was cut short before its id was read: the first that began in its folder."""
    found = []
    for file in _session_files("*"):
        if file.stat().st_mtime < session.began_at:
            continue
        match next(turns.entries_of(file, 0), None):
            case _, {"payload": {"source": "exec", "id": id, "cwd": folder, "timestamp": at}}:
                delay = datetime.fromisoformat(at).timestamp() - session.began_at
                is_here = os.path.realpath(folder) == os.path.realpath(session.folder)
                if is_here and 0 <= delay < _LONGEST_START:
                    found.append((delay, str(id)))
    return min(found)[1] if found else None


def _reset_time(message: str) -> datetime | None:
    """Codex gives it in local time, without the seconds, and without the date if that is today."""
    if found := _RESET.search(message):
        day = f"{found[1]} {found[2]}" if found[1] else f"{datetime.now().astimezone():%b %d %Y}"
        with suppress(ValueError):
            minute = datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p").astimezone()
            return minute + timedelta(minutes=1)
    return None
