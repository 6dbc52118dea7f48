"""A plan as it was read, the styles that one can be written in, and what a reader has to say."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import islice
from typing import Any

from planstore.errors import InvalidInput
from planstore.records import TaskSpec

#: In place of a line, where there is none to name.
WHOLE_FILE = 0

_MOST_NAMED = 8

_LONGEST_SLUG = 80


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


class PlanStyle(StrEnum):
    """How a file is read. The first three are Markdown, and the others JSON."""

    OUTLINE = "outline"
    CHECKLIST = "checklist"
    HEADINGS = "headings"
    BEADS = "beads"
    TASKMASTER = "taskmaster"
    PRD = "prd"
    PLANSTORE = "planstore"

    @property
    def is_markdown(self) -> bool:
        """Whether it is one of the styles of Markdown."""
        return self in (PlanStyle.OUTLINE, PlanStyle.CHECKLIST, PlanStyle.HEADINGS)


@dataclass(frozen=True, slots=True)
class ParsedPlan:
    """What `plans.create` needs. `source` is the decoded text, for its `source_markdown`.

    `style` is how the file was read, and `tag` which of a Taskmaster file's lists.
    """

    title: str
    slug: str
    tasks: list[TaskSpec] = field(hash=False)
    warnings: list[PlanWarning] = field(hash=False)
    source: str = field(repr=False, compare=False)
    style: PlanStyle
    tag: str | None


def slugify(title: str) -> str:
    """Words joined by hyphens. Latin letters lose their accents, and other scripts are kept."""
    letters = []
    for letter in unicodedata.normalize("NFKC", title).casefold():
        base = unicodedata.normalize("NFD", letter)[0]
        in_word = letter.isalnum() or unicodedata.category(letter) in ("Mc", "Mn")
        if "\ufe00" <= letter <= "\ufe0f" or not in_word:  # Those select an emoji's style.
            base = letter = " "
        letters.append(base if base.isascii() else letter)
    return re.sub(" +", "-", "".join(letters).strip())[:_LONGEST_SLUG].strip("-") or "plan"
