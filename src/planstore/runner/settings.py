"""What the user has asked of a run."""

import os
import shutil
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple, Self

from planstore import InvalidInput
from planstore.runner.claude import ClaudeTurn
from planstore.runner.codex import CodexTurn
from planstore.runner.turns import Turn

KNOWN_AGENTS: dict[str, type[Turn]] = {"claude": ClaudeTurn, "codex": CodexTurn}


class Agent(NamedTuple):
    """A program that works on tasks. Its `name` is its provider in the store."""

    name: str
    argv: list[str]
    turn: type[Turn]

    @classmethod
    def of(cls, words: Sequence[str]) -> Self:
        """From a command line."""
        program = os.path.expanduser(words[0] if words else "")
        if not (found := shutil.which(program)):
            why = "is not installed, or is not on PATH"
            if os.path.isfile(program):
                why = "must be executable, and have a folder before its name, as in ./agent"
            raise InvalidInput(f"the agent {program!r} {why}")
        name = Path(program).stem
        argv = [os.path.abspath(found), *words[1:]]  # It runs in other folders.
        return cls(name, argv, KNOWN_AGENTS.get(name, Turn))


class Settings(NamedTuple):
    """The options of `planstore run`."""

    agents: Sequence[Agent]
    capabilities: Sequence[str]
    jobs: int
    has_worktrees: bool
    setup: str | None
    runs_checks: bool
    #: The commands that every task must pass.
    checks: Sequence[str]
    has_review: bool
    notify: str | None
    time_limit: timedelta
    idle_limit: timedelta
