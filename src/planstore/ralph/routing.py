"""Who may take Ralph's tasks, from the `ralph-task` JSON that its database keeps for each."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from planstore.core.tasks import specs
from planstore.errors import DependencyCycle, InvalidInput
from planstore.formats import ralph_routing
from planstore.formats.ralph_routing import Routing
from planstore.ralph.source import parse_json

_KEYS = ("binding", "providers", "requires", "differentFrom")


def of_plan(
    metadata_json: Mapping[str, str],
    edges: Mapping[str, Sequence[str]],
    warn: Callable[[str], None],
) -> dict[str, Routing]:
    """For each task in `edges`, its routing. What cannot be used is left out, with a warning."""
    routings = {id: _read(id, metadata_json.get(id), warn) for id in edges}
    for id, routing in routings.items():
        for unknown in [other for other in routing["different_from"] if other not in edges]:
            warn(f"task {id!r} cannot differ from {unknown!r}, which is not in its plan")
            routing["different_from"].remove(unknown)
    while cycle := _cycle(edges, routings):
        links = itertools.pairwise(cycle)
        added = [(id, other) for id, other in links if other not in edges[id]]
        if not added:  # It is among Ralph's own edges, and the import is refused for that.
            break
        id, other = added[0]
        warn(f"task {id!r} cannot differ from {other!r}, which waits for it")
        routings[id]["different_from"].remove(other)
    return routings


def _read(id: str, text: str | None, warn: Callable[[str], None]) -> Routing:
    metadata = parse_json(text) or {}
    if not isinstance(metadata, dict):
        warn(f"task {id!r} may go to any worker, since its metadata is not a JSON object")
        metadata = {}
    if isinstance(metadata.get("binding"), dict):
        metadata["binding"] = {"provider": metadata["binding"].get("provider") or ""}
    usable: dict[str, Any] = {}
    for key in (key for key in _KEYS if metadata.get(key) is not None):  # Go's empty list is null.
        try:
            ralph_routing.read(usable | {key: metadata[key]})
        except InvalidInput as error:
            warn(f"task {id!r} goes without its {key}: {error}")
        else:
            usable[key] = metadata[key]
    return ralph_routing.read(usable)


def _cycle(edges: Mapping[str, Sequence[str]], routings: Mapping[str, Routing]) -> list[str]:
    graph = {id: [*edges[id], *routings[id]["different_from"]] for id in edges}
    try:
        specs.dependencies_first(graph)
    except DependencyCycle as cycle:
        return cycle.path
    return []
