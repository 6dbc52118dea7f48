"""A step and its markers, which are the same in both styles of plan."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from markdown_it.tree import SyntaxTreeNode as Node

from planstore.core.tasks import fields, specs
from planstore.errors import DependencyCycle, InvalidInput
from planstore.formats.markdown import metadata, nested_routing, text
from planstore.formats.markdown.document import Section
from planstore.formats.markdown.findings import PlanSyntaxError, PlanWarning
from planstore.formats.ralph_routing import Routing
from planstore.records import TaskSpec

_ACCEPT = re.compile(r"(accept|accept-file):\s*(\S.*)", re.DOTALL | re.IGNORECASE)
_ACCEPTANCE_KEYS = {"accept": "command", "accept-file": "file_exists"}
_NEARLY_A_GATE = re.compile(r"\[[^][]{0,20}approv[^][]{0,20}\]", re.IGNORECASE)


@dataclass(slots=True, eq=False)
class Step:
    """A step as it was read, which becomes a `TaskSpec`."""

    line: int
    description: str
    input: dict[str, Any]
    gated: bool
    acceptance: dict[str, str]
    metadata: dict[str, Any]
    #: The id that it names, and the one that its position gives it.
    id: str = ""
    default_id: str = ""
    done: bool = False
    parallel_group: int | None = None
    parent: "Step | None" = None
    #: What the order of the document makes it wait for, unless its metadata has `after`.
    follows: Sequence["Step"] = ()
    #: What its text says that it waits for.
    stated_dependencies: list[str] = field(default_factory=list)


def read(
    line: int,
    own_text: str,
    blocks: Sequence[Node],
    headings: Sequence[str],
    warnings: list[PlanWarning],
) -> Step:
    """The step with this text, and these blocks nested under it."""
    description = text.without_gate(own_text)
    if not description:
        raise PlanSyntaxError(line, "this step has no text")
    fences = [block for block in blocks if metadata.is_block(block)]
    if len(fences) > 1:
        raise PlanSyntaxError(text.line(fences[1]), "a step has one ralph-task block at the most")
    detail = [block for block in blocks if block not in fences]
    _refuse_stray_metadata(detail)
    prose = [own_text, *paragraphs(detail)]
    # Too much indentation makes code of a marker.
    misread = [
        n.content for b in detail for n in b.walk() if n.type in ("code_block", "html_block")
    ]
    gated = any(map(text.has_gate, (*headings, *prose, *misread)))
    if not gated and (near := _NEARLY_A_GATE.search(" ".join(prose))):
        warnings.append(PlanWarning(line, f"{near[0]} is no gate here; end the step in [approval]"))
    for block in filter(metadata.is_misspelt_block, detail):
        warnings.append(PlanWarning(text.line(block), "this block is not read; name it ralph-task"))
    found = metadata.read(fences[0]) if fences else {}
    extra = {key: value for key, value in found.items() if key not in ("id", "after")}
    input: dict[str, Any] = {"heading_path": [text.without_gate(heading) for heading in headings]}
    if detail_text := text.render(detail):
        input["detail"] = detail_text
    if extra:
        input["ralph"] = extra
    accepted = acceptance(prose, line, warnings)
    return Step(line, description, input, gated, accepted, found, found.get("id", ""))


def paragraphs(blocks: Iterable[Node]) -> list[str]:
    """The running text in the blocks, at any depth."""
    nodes = (node for block in blocks for node in block.walk())
    return [text.of(node) for node in nodes if node.type in ("paragraph", "heading")]


def acceptance(prose: Iterable[str], line: int, warnings: list[PlanWarning]) -> dict[str, str]:
    """The first `accept:` and the first `accept-file:` in the text."""
    found: dict[str, str] = {}
    for span in (span for paragraph in prose for span in text.code_spans(paragraph)):
        if marker := _ACCEPT.fullmatch(span):
            key = _ACCEPTANCE_KEYS[marker[1].casefold()]
            if found.setdefault(key, marker[2]) != marker[2]:
                warnings.append(PlanWarning(line, f"only the first `{marker[1]}:` counts"))
    return found


def refuse_stray_markers(blocks: Sequence[Node]) -> None:
    """These blocks are in no step, so a marker in them would mark nothing."""
    _refuse_stray_metadata(blocks)
    for node in (node for block in blocks for node in block.walk()):
        is_text = node.type in ("inline", "code_block", "html_block")
        # A marker in backticks counts only at the end of the text, so put something after it.
        if is_text and text.has_gate(node.content + " ."):
            raise PlanSyntaxError(
                text.line(node),
                "this [approval] is in no step; move it into one, or put it in backticks",
            )


def refuse_empty_gates(sections: Sequence[Section], steps: Sequence[Step]) -> None:
    """A gate in a heading applies to the steps under it, so it must have some."""
    for position, section in enumerate(sections):
        if section.level and text.has_gate(section.headings[-1]):
            ends = (
                later.line for later in sections[position + 1 :] if later.level <= section.level
            )
            end = next(ends, math.inf)
            if not any(section.line < step.line < end for step in steps):
                raise PlanSyntaxError(section.line, "this [approval] has no step under it; add one")


def assign_default_ids(steps: Sequence[Step]) -> None:
    """Give an id to each step that names none. If that id is taken, it gets "step-" in front."""
    taken = {step.id for step in steps}
    for step in (step for step in steps if not step.id):
        step.id = f"step-{step.default_id}" if step.default_id in taken else step.default_id


def to_specs(steps: Sequence[Step]) -> list[TaskSpec]:
    """The tasks, once they are known to make a graph."""
    if not steps:
        raise PlanSyntaxError(1, "the plan has no steps; write them as a list")
    by_id: dict[str, Step] = {}
    for step in steps:
        if (first := by_id.setdefault(step.id, step)) is not step:
            raise PlanSyntaxError(step.line, f"the id {step.id!r} is taken by line {first.line}")
    routings = nested_routing.of_steps(steps)
    tasks = [_spec(step, ordinal, routings[step.id]) for ordinal, step in enumerate(steps)]
    edges = {task.id: (*task.depends_on, *task.different_from) for task in tasks}
    for id, targets in edges.items():
        if unknown := [target for target in targets if target not in by_id]:
            raise PlanSyntaxError(by_id[id].line, f"no step has the id {unknown[0]!r}")
    try:
        specs.dependencies_first(edges)
    except DependencyCycle as cycle:
        hint = (
            " (differentFrom is one too)"
            if any(routings[id]["different_from"] for id in cycle.path)
            else ""
        )
        line = min(by_id[id].line for id in cycle.path)
        raise PlanSyntaxError(line, f"{cycle}{hint}") from None
    return tasks


def _spec(step: Step, ordinal: int, routing: Routing) -> TaskSpec:
    after = step.metadata.get("after", [other.id for other in step.follows])
    spec = TaskSpec(
        step.id,
        step.description,
        depends_on=list(dict.fromkeys([*after, *step.stated_dependencies])),
        requires_approval=step.gated,
        parallel_group=step.parallel_group,
        sequence_ordinal=ordinal,
        acceptance=step.acceptance or None,
        input=step.input,
        parent_task_id=step.parent.id if step.parent else None,
        resources=[output["path"] for output in step.metadata.get("outputs", ())],
        done=step.done,
        **routing,
    )
    try:
        fields.checked(spec)
    except InvalidInput as error:
        raise PlanSyntaxError(step.line, str(error)) from None
    return spec


def _refuse_stray_metadata(blocks: Iterable[Node]) -> None:
    for node in (node for block in blocks for node in block.walk()):
        misread = node.type in ("inline", "code_block") and "```ralph-task" in node.content
        if misread or metadata.is_block(node):
            raise PlanSyntaxError(
                text.line(node), "indent this ralph-task block to line up with its step's text"
            )
