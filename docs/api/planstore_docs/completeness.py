"""Fails the build if something public has no entry, or no docstring."""

import dataclasses
import inspect
from enum import Enum

import sqlalchemy
from sphinx.util import logging

from planstore_docs import surface

_log = logging.getLogger(__name__)


def check(app, environment):
    """Warn of each gap. `make docs` makes errors of warnings."""
    entries = environment.domains.python_domain.objects
    for thing, path in surface.PATHS.items():
        documented = {path: thing}
        # Factories inherit all their calls, which are shown for one of them.
        is_shown_whole = not hasattr(thing, "_meta") and not surface.is_capability(thing)
        if inspect.isclass(thing) and is_shown_whole:
            documented |= {f"{path}.{name}": each for name, each in surface.calls_of(thing).items()}
        for name in [*documented, *(f"{path}.{name}" for name in _values_of(thing))]:
            if name not in entries:
                _log.warning("%s is public, but is missing from the reference", name)
        for name, each in documented.items():
            if not _has_docstring(each):
                _log.warning("%s is public, but has no docstring", name)


def _values_of(thing):
    """The names of an enum's members, or of a model's columns."""
    if hasattr(thing, "__table__"):
        return sqlalchemy.inspect(thing).attrs.keys()
    return thing.__members__ if inspect.isclass(thing) and issubclass(thing, Enum) else ()


def _has_docstring(thing):
    text = (thing.__doc__ or "").strip()
    # A dataclass that has none is given its signature.
    is_made_up = dataclasses.is_dataclass(thing) and text.startswith(f"{thing.__name__}(")
    return bool(text) and not is_made_up
