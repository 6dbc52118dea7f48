"""The routing of steps, where a parent box stands for the boxes nested in it too."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from planstore.formats import ralph_routing
from planstore.formats.limits import Allowance
from planstore.formats.markdown.steps import Step
from planstore.formats.ralph_routing import Routing


def of_steps(steps: Sequence[Step]) -> Iterator[Routing]:
    """A step has its own `providers` or else the nearest above, and all that is required."""
    nested_in: defaultdict[str, set[str]] = defaultdict(set)
    for step in steps:
        for parent in step.parents():
            nested_in[parent.id].add(step.id)
    own = {step.id: ralph_routing.read(step.metadata) for step in steps}
    edges = Allowance.of_edges(len(steps))
    for step in steps:
        routing = Routing(requires=[], providers=[], different_from=[])
        for box in (step, *step.parents()):
            routing["requires"] += own[box.id]["requires"]
            routing["providers"] = routing["providers"] or own[box.id]["providers"]
            for id in own[box.id]["different_from"]:
                edges.use(1 + len(nested_in[id]), step.line)
                # A parent that must differ from one of its own boxes asks nothing of the others.
                if box is step or id not in nested_in[box.id]:
                    routing["different_from"] += [id, *sorted(nested_in[id])]
        yield routing
