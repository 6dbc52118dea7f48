"""Plans written in Markdown. It needs the extra `planstore[markdown]`."""

from planstore.formats.markdown import ParsedPlan, PlanSyntaxError, PlanWarning, parse_plan

__all__ = ["ParsedPlan", "PlanSyntaxError", "PlanWarning", "parse_plan"]
