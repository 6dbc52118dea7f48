"""Reads plans from the files in which people and other tools write them, and writes them back."""

from planstore.formats.files import read_plan
from planstore.formats.parsed import ParsedPlan, PlanStyle, PlanSyntaxError, PlanWarning, slugify
from planstore.formats.writing import export_plan, tick_plan

__all__ = [
    "ParsedPlan",
    "PlanStyle",
    "PlanSyntaxError",
    "PlanWarning",
    "export_plan",
    "read_plan",
    "slugify",
    "tick_plan",
]
