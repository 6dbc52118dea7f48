"""The routing of steps, where a parent box stands for the boxes nested in it too."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from planstore.formats import ralph_routing
from planstore.formats.ralph_routing import Routing

if TYPE_CHECKING:
    from planstore.formats.markdown.steps import Step


def of_steps(steps: Sequence["Step"]) -> dict[str, Routing]:
    """By id. A step has its own `providers` or else the nearest above, and all that is required."""
    nested_in: defaultdict[str, set[str]] = defaultdict(set)
    for step in steps:
        for parent in _with_parents(step.parent):
            nested_in[parent.id].add(step.id)
    own = {step.id: ralph_routing.read(step.metadata) for step in steps}
    routings = {}
    for step in steps:
        routing = routings[step.id] = Routing(requires=[], providers=[], different_from=[])
        for box in _with_parents(step):
            routing["requires"] += own[box.id]["requires"]
            routing["providers"] = routing["providers"] or own[box.id]["providers"]
            for id in own[box.id]["different_from"]:
                # A parent that must differ from one of its own boxes asks nothing of the others.
                if box is step or id not in nested_in[box.id]:
                    routing["different_from"] += [id, *sorted(nested_in[id])]
    return routings


def _with_parents(step: "Step | None") -> Iterator["Step"]:
    while step is not None:
        yield step
        step = step.parent
