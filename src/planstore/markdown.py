"""Plans written in Markdown. It needs the extra `planstore[markdown]`."""

from planstore.errors import InvalidInput
from planstore.formats import ParsedPlan, PlanStyle, PlanSyntaxError, PlanWarning, files
from planstore.formats.markdown.styles import MarkdownPlan
from planstore.records import validation

__all__ = ["ParsedPlan", "PlanSyntaxError", "PlanWarning", "parse_plan"]


def parse_plan(
    text_or_bytes: str | bytes, *, fallback_title: str = "Plan", style: str | None = None
) -> ParsedPlan:
    """Read Markdown that is not in a file, as `planstore.formats.read_plan` reads a file.

    `style` is outline, checklist or headings. By default the text decides.

    Raises:
        PlanSyntaxError: The plan has no steps, or is ambiguous at the error's `line`.
        InvalidInput: An argument is not text or bytes, or is past a limit, or the style is unknown.
    """
    styles = [each for each in PlanStyle if each.is_markdown]
    if style is not None and style not in styles:
        raise InvalidInput(f"style must be one of: {', '.join(styles)}")
    fallback_title = validation.text(fallback_title, "fallback_title")
    plan = MarkdownPlan(files.decode(text_or_bytes), fallback_title)
    return plan.read(plan.style() if style is None else PlanStyle(style))
