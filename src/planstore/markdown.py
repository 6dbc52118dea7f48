"""Plans written in Markdown. It needs the extra `planstore[markdown]`."""

from planstore.errors import InvalidInput
from planstore.formats import ParsedPlan, PlanStyle, PlanSyntaxError, PlanWarning, files
from planstore.formats.markdown.styles import MarkdownPlan
from planstore.formats.parsed import MARKDOWN_STYLES
from planstore.records import validation

__all__ = ["ParsedPlan", "PlanSyntaxError", "PlanWarning", "parse_plan"]


def parse_plan(
    text_or_bytes: str | bytes, *, fallback_title: str = "Plan", style: str | None = None
) -> ParsedPlan:
    """Read a plan in the `style` outline, checklist or headings.

    With no `style`, it is a checklist if it has checkboxes, and otherwise an outline of which every
    list is steps. Its ids then stay the same from release to release, and a warning says if it
    looks like another style. `planstore.formats.read_plan` picks the style by itself.

    Raises:
        PlanSyntaxError: The plan has no steps, or is ambiguous at the error's `line`.
        InvalidInput: An argument is not text or bytes, or is past a limit, or the style is unknown.
    """
    if style is not None and style not in MARKDOWN_STYLES:
        raise InvalidInput(f"style must be one of: {', '.join(MARKDOWN_STYLES)}")
    fallback_title = validation.text(fallback_title, "fallback_title")
    plan = MarkdownPlan(files.decode(text_or_bytes), fallback_title)
    if style is None:
        return plan.read(plan.style_by_boxes(), as_released=True)
    return plan.read(PlanStyle(style))
