"""Tells lists of steps from lists of files, goals and criteria."""

from collections.abc import Iterable, Sequence

from markdown_it.tree import SyntaxTreeNode as Node

from planstore.formats.markdown import boxes, steps, text, vocabulary
from planstore.formats.markdown.document import Section
from planstore.formats.markdown.vocabulary import Topic

_NEVER_WORK = (Topic.CRITERIA, Topic.BACKGROUND)


def of_plan(sections: Sequence[Section]) -> dict[Section, list[Node]]:
    """Each section's lists of steps, for a plan that is read as an outline."""
    lists_of = {section: in_section(section) for section in sections}
    has_markers = any(map(steps.has_markers, lists_of.values()))
    named_work = (
        each.line for each, lists in lists_of.items() if lists and each.topic is Topic.WORK
    )
    start_of_work = next(named_work, None)

    def is_work(section: Section, lists: list[Node]) -> bool:
        if section.topic is Topic.WORK or steps.has_markers(lists):
            return True
        if section.topic is Topic.DESIGN:
            return start_of_work is None and are_orders(lists)
        if has_markers or start_of_work is None or vocabulary.is_order(section.heading):
            return True
        return section.line > start_of_work and are_orders(lists)

    return {each: lists if is_work(each, lists) else [] for each, lists in lists_of.items()}


def in_section(section: Section) -> list[Node]:
    """Its lists, but for those that its heading or a label says are not work."""
    return [
        block
        for block, label in boxes.with_topics(section.blocks)
        if block.type in text.LISTS
        and (steps.has_markers([block]) or not _is_ruled_out(block, section.topic, label))
    ]


def are_orders(lists: Iterable[Node]) -> bool:
    """Whether at least half of the items start with a verb."""
    return vocabulary.are_orders([text.of_item(item) for each in lists for item in each.children])


def _is_ruled_out(block: Node, *topics: Topic) -> bool:
    if Topic.CHECKS in topics and any(boxes.among([block])):
        return True
    return any(topic in _NEVER_WORK for topic in topics)
