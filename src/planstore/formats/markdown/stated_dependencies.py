"""Edges that a checklist's items state in words: "depends on T012, T014-T016"."""

import re
from collections.abc import Iterator, Sequence

from planstore.formats.limits import Allowance
from planstore.formats.markdown.steps import Step
from planstore.formats.parsed import PlanSyntaxError, PlanWarning

_PHRASE = re.compile(r"\b(?:depends +(?:up)?on\b:?|depends:|dependenc(?:y|ies):)", re.IGNORECASE)
_ID = r"T?\d+[a-zA-Z]?(?:\.\d+)*(?![\w%]|\.\d)"
_REFERENCE = re.compile(
    rf"(?:[\s,;&+/\[(-]|\band\b)*(?P<noun>(?i:tasks?) +)?(?P<first>{_ID})"
    rf"(?:\.? *(?:[-\u2013\u2014]|\.\.\.?|\b(?:through|to)\b) *(?P<last>{_ID}))?(?:\.(?=,)|\])?"
)
_ASIDE = re.compile(r" *\([^()]*\)")
_FENCE = re.compile(r"(```|~~~).*?\1", re.DOTALL)
_TASK_ID = re.compile(r"\bT\d+[a-zA-Z]?\b")
_MORE_WORDS = re.compile(r" +(?!and\b)\w")


def add_edges(steps: Sequence[Step], warnings: list[PlanWarning]) -> None:
    """Give each step the dependencies that its text names."""
    ids = [step.id for step in steps]
    positions = {id: position for position, id in enumerate(ids)}
    edges = Allowance.of_edges(len(steps))
    for step in steps:
        prose = _prose(step.description, step.input.get("detail", ""))
        for first, last in dict.fromkeys(_references(prose)):
            if first.startswith("T") and not last.startswith("T"):  # "T012-015"
                last = f"T{last.zfill(len(first) - 1)}" if last.isdigit() else first
            if unknown := [id for id in (first, last) if id not in positions]:
                problem = f"this depends on {unknown[0]}, which is no task's id"
                if first.startswith("T"):
                    raise PlanSyntaxError(step.line, problem)
                warnings.append(PlanWarning(step.line, problem))  # It may be a version.
            elif positions[last] < positions[first]:
                raise PlanSyntaxError(step.line, f"the range {first} to {last} runs backwards")
            else:
                edges.use(positions[last] - positions[first], step.line)
                in_range = ids[positions[first] : positions[last] + 1]
                step.stated_dependencies += [id for id in in_range if id != step.id]
        for id in (_mentioned(prose) & positions.keys()) - {step.id, *step.stated_dependencies}:
            advice = f"{id} is not read as a dependency; write 'depends on {id}'"
            warnings.append(PlanWarning(step.line, advice))


def named_in(description: str, detail: str) -> set[str]:
    """The ids that a step says it depends on. A range gives only its ends."""
    return {id for ends in _references(_prose(description, detail)) for id in ends}


def _mentioned(prose: str) -> set[str]:
    """The ids that come after "depends on", anywhere on its line."""
    phrases = filter(None, map(_PHRASE.search, prose.split("\n")))
    return {id for phrase in phrases for id in _TASK_ID.findall(phrase.string, phrase.end())}


def _prose(description: str, detail: str) -> str:
    """A step's text and detail, without code blocks and emphasis."""
    detail = _FENCE.sub("", detail)
    # The bar keeps a list of ids from running on into the detail, unless a colon leads there.
    stop = "" if description.rstrip("*_").endswith(":") else " |"
    return re.sub(r"[*_`]", "", f"{description}{stop}\n{detail}")


def _references(prose: str) -> Iterator[tuple[str, str]]:
    """The first and last id of each range. A single id is both."""
    for phrase in _PHRASE.finditer(prose):
        position = phrase.end()
        while found := _REFERENCE.match(prose, position):
            is_count = found["first"].isdigit() and _MORE_WORDS.match(prose, found.end())
            if is_count and not found["noun"]:  # "depends on 2 services"
                break
            yield found["first"], found["last"] or found["first"]
            aside = _ASIDE.match(prose, found.end())
            position = aside.end() if aside else found.end()
