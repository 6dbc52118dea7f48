"""Plans as checkboxes, as spec-kit and Kiro write them."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from markdown_it.tree import SyntaxTreeNode as Node

from planstore.formats.markdown import stated_dependencies, steps, text
from planstore.formats.markdown.document import Section
from planstore.formats.markdown.findings import PlanWarning
from planstore.formats.markdown.steps import Step

_BOX = re.compile(r"\\?\[(?P<tick>[ xX-])\\?\](?!\()(?P<optional>\\?\*(?![*\w]))? *")
_ID = re.compile(
    r"(?P<bold>\*\*)?\[?(?P<id>T\d+[a-zA-Z]?(?:\.\d+)*|\d+(?:\.\d+)+|\d+(?=\\?\.))\]?"
    r"(?:\\?\.|:)?(?P<closed>\*\*:?)?(?: +|$)"
)
_NEARLY_A_BOX = re.compile(r"\[\s*.?\s*\](?!\()")
_PARALLEL = re.compile(r"^((?:\[[^\]]*\] *)*?)\\?\[P\\?\](?!\() *")
_ABOUT_ORDER = re.compile(r"dependenc(y|ies)|execution order", re.IGNORECASE)
_WAVES = re.compile(r"\bwaves\"?\s*:")


@dataclass(slots=True)
class _Box:
    """A checkbox: its list item, the blocks that are its detail, and the boxes under it."""

    item: Node
    headings: tuple[str, ...]
    detail: list[Node] = field(default_factory=list)
    nested: list["_Box"] = field(default_factory=list)


@dataclass(slots=True)
class _Entry:
    step: Step
    parallel: bool
    nested: list["_Entry"]


def has_boxes(sections: Sequence[Section]) -> bool:
    """Whether the plan is a checklist."""
    return any(_contains_box(block) for section in sections for block in section.blocks)


def read(sections: Sequence[Section], warnings: list[PlanWarning]) -> list[Step]:
    """The steps, in document order."""
    found: list[Step] = []
    unboxed: list[Node] = []
    last_steps: list[Step] = []
    groups = itertools.count()
    for section in sections:
        prose: list[Node] = []
        boxes = _outermost_boxes(section.blocks, section.headings, prose, warnings)
        entries = [_entry(box, None, warnings) for box in boxes]
        last_steps = _order(entries, last_steps, groups) or last_steps
        shared = text.render(prose)
        for position, step in enumerate(_flatten(entries)):
            found.append(step)
            step.default_id = section.default_id(position)
            if shared:
                step.input["shared"] = shared
        steps.refuse_stray_markers(prose)
        unboxed += (block for block in prose if block.type == "list_item")
    steps.assign_default_ids(found)
    stated_dependencies.add_edges(found, warnings)
    _warn_of_unread_order(sections, warnings)
    if unboxed:
        advice = f"list items with no checkbox are not tasks; there are {len(unboxed)} from here on"
        warnings.append(PlanWarning(text.line(unboxed[0]), advice))
    return found


def _box_of(item: Node) -> re.Match[str] | None:
    if item.type != "list_item" or not item.children:
        return None
    first = item.children[0]
    return _BOX.match(text.of(first)) if first.type in ("paragraph", "heading") else None


def _contains_box(block: Node) -> bool:
    if block.type not in (*text.LISTS, "list_item"):
        return False
    return bool(_box_of(block)) or any(map(_contains_box, block.children))


def _outermost_boxes(
    blocks: Sequence[Node], headings: tuple[str, ...], rest: list[Node], warnings: list[PlanWarning]
) -> list[_Box]:
    """The outermost boxes in the blocks. All else goes to `rest`."""
    boxes: list[_Box] = []
    for block in blocks:
        if block.type not in text.LISTS:
            rest.append(block)
            continue
        previous = None
        for item in block.children:
            if _box_of(item):
                previous = _Box(item, headings)
                previous.nested = _outermost_boxes(
                    item.children[1:], headings, previous.detail, warnings
                )
                boxes.append(previous)
            elif _contains_box(item):  # A plain item above boxes is a heading of sorts.
                label = [b for b in item.children[:1] if b.type == "paragraph"]
                path = (*headings, *map(text.of, label))
                boxes += _outermost_boxes(item.children[len(label) :], path, rest, warnings)
                warnings.append(PlanWarning(text.line(item), "this has no checkbox, so is no task"))
            elif previous and block.level == 0:
                steps.refuse_stray_markers([item])
                previous.detail.append(item)
                advice = "this has no checkbox, so it is detail of the task above"
                warnings.append(PlanWarning(text.line(item), advice))
            else:
                rest.append(item)
                if _NEARLY_A_BOX.match(text.render(item.children[:1])):
                    warnings.append(PlanWarning(text.line(item), "a box is [ ], [-] or [x]"))
    return boxes


def _entry(box: _Box, parent: Step | None, warnings: list[PlanWarning]) -> _Entry:
    mark = _box_of(box.item)
    assert mark is not None
    own_text, id, parallel = _split_labels(mark.string[mark.end() :])
    step = steps.read(text.line(box.item), own_text, box.detail, box.headings, warnings)
    step.id = step.id or id
    step.parent = parent
    step.done = mark["tick"] in "xX"
    # The work of a parent is in its children, which run first, so its gate must cover them too.
    if parent and parent.gated:
        step.gated = True
    if mark["optional"]:
        step.input["optional"] = True
    if box.nested and "detail" not in step.input:
        step.input["container"] = True
    return _Entry(step, parallel, [_entry(inner, step, warnings) for inner in box.nested])


def _split_labels(item_text: str) -> tuple[str, str, bool]:
    """An item's text without its id and `[P]`, the id or "", and whether it has a `[P]`."""
    rest, marks_before_id = _PARALLEL.subn(r"\1", item_text)
    named = _ID.match(rest)
    if named is None:
        return rest, "", marks_before_id > 0
    rest, marks_after_id = _PARALLEL.subn(r"\1", rest[named.end() :])
    if named["bold"] and not named["closed"]:
        rest = "**" + rest  # The bold began before the id, and goes on after it.
    rest = rest.removeprefix("****").lstrip()  # Bold with nothing left in it.
    return rest or named["id"], named["id"], marks_before_id + marks_after_id > 0


def _order(entries: Sequence[_Entry], before: list[Step], groups: Iterator[int]) -> list[Step]:
    """Chain the entries after `before`. Returns the last open steps among them, if any."""
    last: list[Step] = []
    for stage in _stages(entries):
        group = next(groups) if stage[0].parallel else None
        prerequisites = last or before
        stage_ends: list[Step] = []
        for entry in stage:
            nested_ends = _order(entry.nested, prerequisites, groups)
            entry.step.parallel_group = group
            if entry.step.done:  # It waits for nothing, so what follows waits for its children.
                stage_ends += nested_ends
            else:
                entry.step.follows = nested_ends or prerequisites
                stage_ends.append(entry.step)
        last = stage_ends or last
    return last


def _stages(entries: Sequence[_Entry]) -> Iterator[list[_Entry]]:
    """Neighbours that have a `[P]` are one stage, and any other entry is a stage by itself."""
    for parallel, neighbours in itertools.groupby(entries, lambda entry: entry.parallel):
        if parallel:
            yield list(neighbours)
        else:
            yield from ([entry] for entry in neighbours)


def _flatten(entries: Sequence[_Entry]) -> Iterator[Step]:
    for entry in entries:
        yield entry.step
        yield from _flatten(entry.nested)


def _warn_of_unread_order(sections: Sequence[Section], warnings: list[PlanWarning]) -> None:
    advice = "is not read: tasks run in document order, and as their own 'depends on' says"
    for section in sections:
        if section.level > 1 and _begins_part_on_order(section) and not has_boxes([section]):
            warnings.append(PlanWarning(section.line, f"this section on dependencies {advice}"))
        for block in section.blocks:
            if block.type == "fence" and _WAVES.search(block.content):
                warnings.append(PlanWarning(text.line(block), f"this waves block {advice}"))


def _begins_part_on_order(section: Section) -> bool:
    """Whether its heading is about the order of tasks, and no heading above it is."""
    *above, own = section.headings
    return bool(_ABOUT_ORDER.search(own)) and not any(map(_ABOUT_ORDER.search, above))
