"""Plans as headings with lists: a numbered list is a chain, and bullets run side by side."""

from collections.abc import Sequence

from markdown_it.tree import SyntaxTreeNode as Node

from planstore.formats.markdown import steps, text
from planstore.formats.markdown.document import Section
from planstore.formats.markdown.findings import PlanSyntaxError, PlanWarning
from planstore.formats.markdown.steps import Step


def read(sections: Sequence[Section], warnings: list[PlanWarning]) -> list[Step]:
    """The steps. Those of each section wait for those of the section before."""
    found: list[Step] = []
    last_steps: Sequence[Step] = ()
    for number, section in enumerate(sections):
        steps.refuse_stray_markers([b for b in section.blocks if b.type not in text.LISTS])
        lists = [block for block in section.blocks if block.type in text.LISTS]
        if not lists:
            if section.level and not section.subsections:
                warnings.append(PlanWarning(section.line, "this heading has no list of steps"))
            continue
        if other_kind := [each for each in lists if each.type != lists[0].type]:
            raise PlanSyntaxError(
                text.line(other_kind[0]),
                "numbered and bulleted steps are mixed; give each list a heading, or indent detail",
            )
        group = _group(section, lists, warnings)
        for step in group:
            step.follows = last_steps
            if lists[0].type == "ordered_list":
                last_steps = [step]
            else:
                step.parallel_group = number
        if lists[0].type == "bullet_list":
            last_steps = group
        found += group
    steps.assign_default_ids(found)
    return found


def _group(section: Section, lists: Sequence[Node], warnings: list[PlanWarning]) -> list[Step]:
    prose = [block for block in section.blocks if block.type not in text.LISTS]
    shared = text.render(prose)
    after_list = [block for block in prose if text.line(block) > text.line(lists[0])]
    shared_acceptance = steps.acceptance(steps.paragraphs(after_list), section.line, warnings)
    group = []
    for position, item in enumerate(item for each in lists for item in each.children):
        has_text = bool(item.children) and item.children[0].type == "paragraph"
        own_text = text.of(item.children[0]) if has_text else ""
        step = steps.read(text.line(item), own_text, item.children[1:], section.headings, warnings)
        step.default_id = section.default_id(position)
        step.acceptance = shared_acceptance | step.acceptance
        if shared:
            step.input["shared"] = shared
        group.append(step)
    return group
