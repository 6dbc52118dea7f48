"""What the parser has to say about a line."""

from dataclasses import dataclass
from typing import Any

from planstore.errors import InvalidInput


@dataclass(frozen=True, slots=True, order=True)
class PlanWarning:
    """Something that may not have been read as its author meant. Lines count from 1."""

    line: int
    text: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.text}"


class PlanSyntaxError(InvalidInput):
    """The plan cannot be read without guessing. Lines count from 1."""

    def __init__(self, line: int, text: str) -> None:
        super().__init__(f"line {line}: {text}")
        self.line = line
        self.text = text

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.line, self.text)
