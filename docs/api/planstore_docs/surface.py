"""What is public: the names that the public modules export, and their members."""

import inspect
from importlib import import_module

import planstore

MODULES = [
    "planstore",
    "planstore.repositories",
    "planstore.aio",
    "planstore.models",
    "planstore.formats",
    "planstore.markdown",
    "planstore.ralph",
    "planstore.testing",
    "planstore.web",
    "planstore.integrations.claude",
    "planstore.integrations.openai",
    "planstore.integrations.pydantic_ai",
]


def _paths():
    paths = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            paths.setdefault(getattr(module, name), f"{module.__name__}.{name}")
    return paths


def _nouns():
    with planstore.Store.open(":memory:") as store:
        attributes = inspect.getmembers(store, lambda each: hasattr(each, "_db"))
        return {name: type(each) for name, each in attributes if not name.startswith("_")}


#: The dotted name of each public class and function. One that two modules export has the first.
PATHS = _paths()
#: The class of each `store.<noun>`.
NOUNS = _nouns()
ASYNC_NOUNS = {
    noun: getattr(import_module("planstore.aio"), f"Async{repository.__name__}")
    for noun, repository in NOUNS.items()
}


def exports(module):
    """A module's public classes and functions, by name."""
    return {each.__name__: each for each, path in PATHS.items() if module_of(path) == module}


def module_of(path):
    """All but the last part of a dotted name."""
    return path.rpartition(".")[0]


def is_ours(thing):
    """Whether planstore defines it, and not Python or a dependency."""
    thing = thing.fget if isinstance(thing, property) else thing
    return (getattr(thing, "__module__", None) or "").partition(".")[0] == "planstore"


def is_capability(thing):
    """Whether its calls and types are Pydantic AI's, which alone calls them."""
    return hasattr(thing, "engine_spec")


def calls_of(owner):
    """A class's public methods and properties, by name."""
    return {
        name: member
        for name, member in inspect.getmembers(owner, _is_call)
        if not name.startswith("_") and is_ours(member)
    }


def _is_call(member):
    return inspect.isroutine(member) or isinstance(member, property)
