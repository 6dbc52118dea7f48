"""Who may take Ralph's tasks, from the `ralph-task` JSON that its database keeps for each."""

import itertools
from collections.abc import Mapping, Sequence

from planstore.core.tasks import specs
from planstore.errors import DependencyCycle, InvalidInput
from planstore.formats import ralph_routing
from planstore.formats.ralph_routing import Routing
from planstore.ralph.source import parse_json


def of_plan(
    metadata_json: Mapping[str, str], edges: Mapping[str, Sequence[str]], warnings: list[str]
) -> dict[str, Routing]:
    """For each task in `edges`, its routing. What cannot be used is left out, with a warning."""
    routings = {id: _read(id, metadata_json.get(id), warnings) for id in edges}
    for id, routing in routings.items():
        for unknown in [other for other in routing.get("different_from", ()) if other not in edges]:
            warnings.append(f"task {id!r} cannot differ from {unknown!r}, which is not in its plan")
            routing["different_from"].remove(unknown)
    while cycle := _cycle(edges, routings):
        links = itertools.pairwise(cycle)
        added = [(id, other) for id, other in links if other not in edges[id]]
        if not added:  # It is among Ralph's own edges, and the import is refused for that.
            break
        id, other = added[0]
        warnings.append(f"task {id!r} cannot differ from {other!r}, which waits for it")
        routings[id]["different_from"].remove(other)
    return routings


def _read(id: str, text: str | None, warnings: list[str]) -> Routing:
    metadata = parse_json(text) or {}
    try:
        if not isinstance(metadata, dict):
            raise InvalidInput("its metadata is not a JSON object")
        # Go writes an empty list as null.
        return ralph_routing.read({k: value for k, value in metadata.items() if value is not None})
    except InvalidInput as error:
        warnings.append(f"task {id!r} may go to any worker, since {error}")
        return Routing()


def _cycle(edges: Mapping[str, Sequence[str]], routings: Mapping[str, Routing]) -> list[str]:
    graph = {id: [*edges[id], *routings[id].get("different_from", ())] for id in edges}
    try:
        specs.dependencies_first(graph)
    except DependencyCycle as cycle:
        return cycle.path
    return []
