"""Plans written in Markdown. It needs the extra `planstore[markdown]`."""

from dataclasses import dataclass, field

try:
    import markdown_it  # noqa: F401
except ImportError:
    raise ImportError("Markdown plans need: pip install 'planstore[markdown]'") from None

from planstore import validation
from planstore.formats.markdown import checklist, document, outline, steps
from planstore.formats.markdown.findings import PlanSyntaxError, PlanWarning
from planstore.records import TaskSpec
from planstore.slugs import slugify

__all__ = ["ParsedPlan", "PlanSyntaxError", "PlanWarning", "parse_plan"]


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
    return ParsedPlan(title, slugify(title), tasks, sorted(set(warnings)), source)
