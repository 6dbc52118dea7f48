"""The fenced `ralph-task` block, in which a step names its id, edges, workers and files."""

import json
import re
from typing import Any

from markdown_it.tree import SyntaxTreeNode as Node

from planstore.formats import ralph_routing
from planstore.formats.markdown import text
from planstore.formats.parsed import PlanSyntaxError
from planstore.records import validation

_NEARLY_THE_NAME = re.compile(r"\s*ralph.?task", re.IGNORECASE)
_FILE_LISTS = {"inputs": {"path", "sha256"}, "outputs": {"path", "mode"}}
_KEYS = ("id", "after", "differentFrom", "team", "binding", "requires", "providers", *_FILE_LISTS)


def is_block(node: Node) -> bool:
    """Whether the node is a `ralph-task` block."""
    return node.type == "fence" and node.info.lower().split()[:1] == ["ralph-task"]


def is_misspelt_block(node: Node) -> bool:
    """Whether the node is a fence that was probably meant to be a `ralph-task` block."""
    return node.type == "fence" and _NEARLY_THE_NAME.match(node.info) is not None


def read(block: Node) -> dict[str, Any]:
    """The block's JSON, checked."""
    line = text.line(block)
    try:
        found = json.loads(block.content, object_pairs_hook=_without_repeats_or_nulls)
        validation.document(found, "it")
        _check(found)
    except json.JSONDecodeError as error:
        raise PlanSyntaxError(line + error.lineno, f"ralph-task: not JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise PlanSyntaxError(line, f"ralph-task: {error}") from None
    return dict(found)


def _without_repeats_or_nulls(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key!r} is repeated")
        if value is None:
            raise ValueError(f"{key!r} is null")
        found[key] = value
    return found


def _check(found: Any) -> None:
    if not isinstance(found, dict) or "id" not in found:
        raise ValueError('it must be an object with an "id"')
    for key in found:
        if key not in _KEYS:
            raise ValueError(f"{key!r} is unknown; the keys are {', '.join(_KEYS)}")
    ralph_routing.read(found)
    for id in (found["id"], *validation.instance(found.get("after", []), list, "after")):
        if validation.identifier(id, "an id") != id.strip():
            raise ValueError(f"the id {id!r} has space around it")
    for key, allowed in _FILE_LISTS.items():
        for file in validation.instance(found.get(key, []), list, key):
            if not isinstance(file, dict) or "path" not in file or not file.keys() <= allowed:
                raise ValueError(
                    f"each of {key} must be an object of {' and '.join(sorted(allowed))}"
                )
            validation.text(file["path"], "a path")
