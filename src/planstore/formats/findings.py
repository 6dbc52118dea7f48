"""What a reader has to say about a line."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any

from planstore.errors import InvalidInput

#: In place of a line, where there is none to name.
WHOLE_FILE = 0

_MOST_NAMED = 8


@dataclass(frozen=True, slots=True, order=True)
class PlanWarning:
    """Something that may not have been read as its author meant.

    Lines count from 1, and 0 stands for the whole file.
    """

    line: int
    text: str

    def __str__(self) -> str:
        return _with_line(self.line, self.text)


class PlanSyntaxError(InvalidInput):
    """The plan cannot be read without guessing. Lines count from 1, and 0 is the whole file."""

    def __init__(self, line: int, text: str) -> None:
        super().__init__(_with_line(line, text))
        self.line = line
        self.text = text

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.line, self.text)


def listed(names: Collection[str]) -> str:
    """The first few names, and how many more there are."""
    named = ", ".join(islice(names, _MOST_NAMED))
    return named if len(names) <= _MOST_NAMED else f"{named} and {len(names) - _MOST_NAMED:,} more"


def _with_line(line: int, text: str) -> str:
    return text if line == WHOLE_FILE else f"line {line}: {text}"
