"""Tells by its content which tool wrote a JSON file, and reads it."""

import json
import re
from collections.abc import Callable

from planstore.formats.json_plans import beads, exported, prd, taskmaster
from planstore.formats.limits import slug_of
from planstore.formats.parsed import WHOLE_FILE, ParsedPlan, PlanStyle, PlanSyntaxError, PlanWarning
from planstore.records import validation

_START_OF_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*["}]')


def is_json(source: str) -> bool:
    """Whether it starts as JSON does, and as Markdown does not."""
    return _START_OF_JSON.match(source) is not None


def read(source: str, fallback_title: str, style: PlanStyle | None, tag: str | None) -> ParsedPlan:
    """The plan, in the `style` that is given or else in the one that it has."""
    warnings: list[PlanWarning] = []
    title = slug = None
    validation.json_text(source, "the plan")
    try:
        if style is PlanStyle.BEADS or (style is None and _starts_with_an_issue(source)):
            lines = enumerate(source.split("\n"), 1)
            values = {number: _value(line, number) for number, line in lines if line.strip()}
            style, tasks = PlanStyle.BEADS, beads.read(values, warnings)
        else:
            value = _value(source)
            match style := style or _style_of(value):
                case PlanStyle.TASKMASTER:
                    tag = tag or taskmaster.USUAL_TAG
                    title, tasks = taskmaster.read(value, tag, len(source), warnings)
                case PlanStyle.PRD:
                    title, tasks = prd.read(value, len(source), warnings)
                case _:
                    title, slug, tasks = exported.read(_value(source, parse_float=float))
    except RecursionError:
        raise PlanSyntaxError(WHOLE_FILE, "this is nested too deep") from None
    title = validation.storable(title) if title and title.strip() else fallback_title
    return ParsedPlan(title, slug or slug_of(title), tasks, sorted(warnings), source, style, tag)


def _value(text: str, line: int = 1, parse_float: Callable[[str], object] = str) -> object:
    """A number with a point stays text by default, since the subtask 2.10 is not 2.1."""
    try:
        return json.loads(text, parse_float=parse_float)
    except json.JSONDecodeError as error:
        raise PlanSyntaxError(line + error.lineno - 1, f"this is not JSON: {error.msg}") from None
    except ValueError:
        raise PlanSyntaxError(line, "a number in here is too long") from None


def _starts_with_an_issue(source: str) -> bool:
    try:
        first = _value(source.lstrip().partition("\n")[0])
    except PlanSyntaxError:
        return False
    return beads.is_row(first) and not _known_style_of(first)


def _style_of(value: object) -> PlanStyle:
    if style := _known_style_of(value):
        return style
    raise PlanSyntaxError(
        WHOLE_FILE,
        "this JSON is no plan that planstore knows: beads' issues.jsonl, Taskmaster's tasks.json, "
        "a prd.json with userStories, or its own export",
    )


def _known_style_of(value: object) -> PlanStyle | None:
    if isinstance(value, dict) and isinstance(value.get(exported.VERSION_KEY), int):
        return PlanStyle.PLANSTORE
    if isinstance(value, dict) and prd.STORIES in value:
        return PlanStyle.PRD
    return PlanStyle.TASKMASTER if taskmaster.lists_by_tag(value) else None
