"""Reads plans from the files in which people and other tools write them."""

from planstore.formats.files import read_plan
from planstore.formats.findings import PlanSyntaxError, PlanWarning
from planstore.formats.parsed import ParsedPlan, PlanStyle

__all__ = ["ParsedPlan", "PlanStyle", "PlanSyntaxError", "PlanWarning", "read_plan"]
