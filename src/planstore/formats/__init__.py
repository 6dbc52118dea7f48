"""Reads plans from the files in which people and other tools write them."""

from planstore.formats.files import read_plan
from planstore.formats.parsed import ParsedPlan, PlanStyle, PlanSyntaxError, PlanWarning

__all__ = ["ParsedPlan", "PlanStyle", "PlanSyntaxError", "PlanWarning", "read_plan"]
