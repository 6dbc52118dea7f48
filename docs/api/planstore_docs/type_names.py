"""Writes an annotation with public names. Python has expanded its aliases; this puts them back."""

import types
import typing
from enum import StrEnum

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession

from planstore import Attachment
from planstore.core import arguments
from planstore.db import targets
from planstore.records import enum_literals, validation
from planstore_docs import surface

#: The unions that are easier to read by name. types.rst explains each.
ALIASES = {
    "ProjectRef": arguments.ProjectRef,
    "PlanRef": arguments.PlanRef,
    "WorkerRef": arguments.WorkerRef,
    "ClaimRef": arguments.ClaimRef,
    "Target": targets.Target,
    "Amount": validation.Amount,
    "Duration": validation.Duration,
    "PlanStatusName": enum_literals.PlanStatusName,
    "TaskStatusName": enum_literals.TaskStatusName,
    "StepStatusName": enum_literals.StepStatusName,
}
#: What the source imports only for type checkers.
_DEFERRED = {
    "AsyncConnection": AsyncConnection,
    "AsyncSession": AsyncSession,
    "Attachment": Attachment,
}
#: Private classes that are in signatures, and the entries that stand for them.
_STAND_INS = {"AttachedWorker": "~planstore.Attachment", "HasToken": "~planstore.Claim"}


def hints_of(thing):
    """A function's annotations, with those in quotes looked up."""
    return typing.get_type_hints(thing, localns=_DEFERRED)


def written(annotation):
    """The annotation in the form of Sphinx's signatures, where `~` hides a name's module."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return _union(parts)
    if origin is typing.Literal:
        return f"~typing.Literal[{', '.join(map(repr, parts))}]"
    if origin:
        return f"{written(origin)}[{', '.join(map(written, parts))}]"
    if isinstance(annotation, list):
        return f"[{', '.join(map(written, annotation))}]"
    if isinstance(annotation, typing.TypeVar):
        choices = annotation.__constraints__
        return _union(choices) if choices else annotation.__name__
    return _name(annotation)


def spelled_out(alias):
    """What one of the `ALIASES` stands for."""
    return _union(typing.get_args(ALIASES[alias]), aliases={})


def _union(parts, aliases=ALIASES):
    names = {part: written(part) for part in parts}
    for alias, union in aliases.items():
        members = typing.get_args(union)
        if set(members) <= set(parts):
            names |= dict.fromkeys(members, alias)
    return " | ".join(dict.fromkeys(names.values()))


def _name(annotation):
    if annotation in (None, types.NoneType):
        return "None"
    if annotation is ...:
        return "..."
    if annotation is types.EllipsisType:
        return "~types.EllipsisType"
    if path := surface.PATHS.get(annotation):
        # Models have the names of records, so they keep their module.
        is_model = surface.module_of(path) == "planstore.models"
        return path.removeprefix("planstore.") if is_model else f"~{path}"
    if annotation.__name__ in _STAND_INS:
        return _STAND_INS[annotation.__name__]
    if surface.is_ours(annotation) and issubclass(annotation, StrEnum):
        return written(typing.Literal[*(member.value for member in annotation)])
    if annotation.__module__.startswith("sqlalchemy"):
        return f"sqlalchemy.{annotation.__name__}"
    return f"~{annotation.__module__}.{annotation.__name__}"
