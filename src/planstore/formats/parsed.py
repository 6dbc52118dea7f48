"""A plan as it was read, and the ways in which one can be written."""

from dataclasses import dataclass, field
from enum import StrEnum

from planstore.formats.findings import PlanWarning
from planstore.records import TaskSpec


class PlanStyle(StrEnum):
    """How a file is read. The first three are Markdown, and the others JSON."""

    OUTLINE = "outline"
    CHECKLIST = "checklist"
    HEADINGS = "headings"
    BEADS = "beads"
    TASKMASTER = "taskmaster"
    PRD = "prd"
    PLANSTORE = "planstore"


MARKDOWN_STYLES = (PlanStyle.OUTLINE, PlanStyle.CHECKLIST, PlanStyle.HEADINGS)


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
    style: PlanStyle = PlanStyle.OUTLINE
    tag: str | None = None
