"""Plans written in Markdown. It needs the extra `planstore[markdown]`."""

import re
import unicodedata
from dataclasses import dataclass, field

try:
    import markdown_it  # noqa: F401
except ImportError:
    raise ImportError("Markdown plans need: pip install 'planstore[markdown]'") from None

from planstore import validation
from planstore.markdown import checklist, document, outline, steps
from planstore.markdown.findings import PlanSyntaxError, PlanWarning
from planstore.records import TaskSpec

__all__ = ["ParsedPlan", "PlanSyntaxError", "PlanWarning", "parse_plan"]

_LONGEST_SLUG = 80


@dataclass(frozen=True, slots=True)
class ParsedPlan:
    """What `plans.create` needs. `source` is the decoded text, for its `source_markdown`."""

    title: str
    slug: str
    tasks: list[TaskSpec] = field(hash=False)
    warnings: list[PlanWarning] = field(hash=False)
    source: str = field(repr=False, compare=False)


def parse_plan(text_or_bytes: str | bytes, *, fallback_title: str = "Plan") -> ParsedPlan:
    """Read a plan: a checklist if it has checkboxes, and otherwise headings with lists of steps.

    Whatever might be a step and is not read as one gets a warning.

    Raises:
        PlanSyntaxError: The plan has no steps, or is ambiguous at the error's `line`.
        InvalidInput: An argument is not text or bytes, or is past a limit.
    """
    fallback_title = validation.text(fallback_title, "fallback_title")
    source = document.decode(text_or_bytes)
    warnings: list[PlanWarning] = []
    sections = document.read(source, warnings)
    style = checklist if checklist.has_boxes(sections) else outline
    found = style.read(sections, warnings)
    steps.refuse_empty_gates(sections, found)
    tasks = steps.to_specs(found)
    title = document.title(sections) or fallback_title
    return ParsedPlan(title, _slug(title), tasks, sorted(set(warnings)), source)


def _slug(title: str) -> str:
    """Words joined by hyphens. Latin letters lose their accents, and other scripts are kept."""
    letters = []
    for letter in unicodedata.normalize("NFKC", title).casefold():
        base = unicodedata.normalize("NFD", letter)[0]
        in_word = letter.isalnum() or unicodedata.category(letter) in ("Mc", "Mn")
        if "\ufe00" <= letter <= "\ufe0f" or not in_word:  # Those select an emoji's style.
            base = letter = " "
        letters.append(base if base.isascii() else letter)
    return re.sub(" +", "-", "".join(letters).strip())[:_LONGEST_SLUG].strip("-") or "plan"
