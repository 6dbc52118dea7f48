"""A turn is one run of an agent's program, from a prompt to a reply."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any, NamedTuple

from planstore import ProgramFailed, ProviderUnavailable, Usage

#: The status `EX_TEMPFAIL`.
_UNAVAILABLE = 75
_LONGEST_MESSAGE = 4000


class Request(NamedTuple):
    """What a turn is for."""

    prompt: str
    is_review: bool = False
    #: The commands that the agent may run.
    commands: Sequence[str] = ()

    @property
    def schema(self) -> Path:
        """The file with the JSON Schema of the reply."""
        return Path(__file__).with_name("verdict.json" if self.is_review else "report.json")

    def session_key(self, agent: str) -> str:
        """An agent that has worked on a task reviews it in a session of its own."""
        return f"{agent} review" if self.is_review else agent


class Reply(NamedTuple):
    """How a turn has ended. The `status` is one of the schema's, or None if the agent gave none."""

    status: str | None
    message: str
    #: What the agent was not allowed to do, and how to allow it.
    denial: str | None = None
    was_denied_an_edit: bool = False

    @classmethod
    def of(cls, value: object, text: str) -> "Reply":
        """From the agent's structured output, or failing that, its last words."""
        match value:
            case {"status": str(status), "message": str(message)}:
                return cls(status, message.strip() or "It did not say more.")
        return cls(None, end_of(text))


class LockedOut(ProviderUnavailable):
    """An agent cannot work until a person logs in, or adds credit."""


class NotBegun(Exception):
    """An agent's program has ended before it began on the prompt, as at a mistyped option."""


class ShareUsedUp(ProgramFailed):
    """An agent has stopped at its share of the budget, and can go on with another."""


@dataclass
class Session:
    """An agent's conversation, and where in the agent's own file of it a turn begins."""

    agent: str
    folder: str
    id: str | None = None
    start: int = 0
    #: When the turn began, in seconds.
    began_at: float = field(default_factory=time.time)


class Turn:
    """For any program, which is done when it exits with 0. The known agents extend this."""

    #: Whether it has a JSON stream, with a structured reply and what it has spent.
    is_known = False

    def __init__(self, session: Session) -> None:
        self.session = session
        #: Whether what the agent has just printed means that it will call its model again.
        self.goes_on = False

    def session_file(self) -> Path | None:
        """Where the agent keeps the session. Without that, it cannot be resumed."""
        return None

    def command(self, argv: Sequence[str], request: Request, share: Decimal | None) -> list[str]:
        """The command line, from the one that the user gave."""
        return list(argv)

    def read(self, event: Any) -> None:
        """Take note of a line of the agent's stream."""

    def charges(self, *, is_over: bool) -> Iterator[tuple[str, Usage]]:
        """What the turn has spent, each with a key that is the same after a kill."""
        return iter(())

    def reply(self, result: CompletedProcess[str], request: Request) -> Reply:
        """The reply of a program that has exited, or else its error."""
        words = f"{self.session.agent} exited with status {result.returncode}"
        output = end_of(result.stdout + result.stderr)
        if result.returncode == _UNAVAILABLE:
            raise ProviderUnavailable(output.rpartition("\n")[2] or words)
        if result.returncode:
            raise failure(words, output)
        if request.is_review:
            return Reply.of(parsed(result.stdout.rstrip().rpartition("\n")[2]), output)
        return Reply("done", end_of(result.stdout))


def entries_of(file: Path | None, start: int) -> Iterator[tuple[int, Any]]:
    """The whole lines of a file of JSON lines from an offset, each with the offset of its end."""
    with suppress(FileNotFoundError), open(file or os.devnull, "rb") as lines:
        lines.seek(start)
        for line in lines:
            if line.endswith(b"\n"):
                yield lines.tell(), parsed(line)


def parsed(text: str | bytes) -> Any:
    """The JSON value in a line, or None."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def end_of(text: str) -> str:
    """As much of the end of a program's output as a reason has room for."""
    return text.strip()[-_LONGEST_MESSAGE:]


def failure(words: str, output: str) -> ProgramFailed:
    """An error in the form of those of `job.exec`, of which screens show only the words."""
    return ProgramFailed(f"{words}. Its output ends:\n{output}" if output else words)
