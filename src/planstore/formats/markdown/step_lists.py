"""Tells lists of steps from lists of files, goals and criteria."""

from collections.abc import Iterable, Sequence

from markdown_it.tree import SyntaxTreeNode as Node

from planstore.formats.markdown import boxes, done_marks, steps, text, vocabulary
from planstore.formats.markdown.document import Section
from planstore.formats.markdown.vocabulary import MAY_BE_WORK, NEVER_WORK, Topic


def of_plan(sections: Sequence[Section]) -> dict[Section, list[Node]]:
    """Each section's lists of steps, for a plan that is read as an outline."""
    lists_of = {section: in_section(section) for section in sections}
    has_markers = any(map(steps.has_markers, lists_of.values()))
    named_work = (
        each.line for each, lists in lists_of.items() if lists and each.topic is Topic.WORK
    )
    start_of_work = next(named_work, None)

    def is_work(section: Section, lists: list[Node]) -> bool:
        if section.topic is Topic.WORK or steps.has_markers(lists) or done_marks.is_done(section):
            return True
        if section.topic is Topic.DESIGN:
            is_in_work = any(each.topic is Topic.WORK for each in section.above())
            return (is_in_work or start_of_work is None) and are_orders(lists)
        if has_markers or start_of_work is None or vocabulary.is_order(section.heading):
            return True
        return section.line > start_of_work and are_orders(lists)

    return {each: lists if is_work(each, lists) else [] for each, lists in lists_of.items()}


def in_section(section: Section) -> list[Node]:
    """A section's lists, but for those that its heading or a label says are not work."""
    return [
        block
        for block, label in boxes.with_topics(section.blocks)
        if block.type in text.LISTS
        and (steps.has_markers([block]) or not _is_ruled_out(block, section.topic, label))
    ]


def has_boxes_like_criteria(section: Section) -> bool:
    """For a section with boxes: whether they are under "Testing", or state things under "Goals"."""
    if section.topic in MAY_BE_WORK:
        return False
    orders = vocabulary.are_orders([box.text for box in boxes.among(section.blocks)])
    return section.topic in (Topic.CHECKS, Topic.CRITERIA, Topic.EXCLUDED) or not orders


def are_orders(lists: Iterable[Node]) -> bool:
    """Whether at least half of the items start with a verb."""
    items = (item for each in lists for item in each.children)
    return vocabulary.are_orders([_without_box(item) for item in items])


def _without_box(item: Node) -> str:
    box = boxes.of(item)
    return box.text if box else text.of_item(item)


def _is_ruled_out(block: Node, *topics: Topic) -> bool:
    if Topic.CHECKS in topics and any(boxes.among([block])):
        return True
    return any(topic in NEVER_WORK for topic in topics)
