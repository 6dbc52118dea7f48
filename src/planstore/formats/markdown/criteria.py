"""Gives steps the text of sections such as "Success criteria", which are not work themselves."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from planstore.formats.markdown.document import Section
from planstore.formats.markdown.steps import Step

_BOX_OF_ITEM = re.compile(r"(?m)^( *(?:[-*+]|\d+[.)]) )\[.\] ")


def share(criteria: Mapping[Section, str], steps_of: Mapping[Section, Sequence[Step]]) -> None:
    """A section's criteria are for the steps under the nearest heading above it that has any."""
    with_steps = [section for section, steps in steps_of.items() if steps]
    around_steps = {each for section in with_steps for each in (section, *section.above())}
    texts: defaultdict[Section, list[str]] = defaultdict(list)
    for section, text in criteria.items():
        if scope := next((each for each in section.above() if each in around_steps), None):
            texts[scope].append(without_boxes(text))
    joined = {scope: "\n\n".join(filter(None, parts)) for scope, parts in texts.items()}
    for section in with_steps:
        for scope in (section, *section.above()):
            for step in steps_of[section]:
                step.share("criteria", joined.get(scope, ""))


def without_boxes(text: str) -> str:
    """A tick in text that many tasks share should not change them all."""
    return _BOX_OF_ITEM.sub(r"\1", text)
