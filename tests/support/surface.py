"""All that a program or a script can lean on, as data that two releases can be compared by.

Each entry is a list. It names nothing of where the code lives, so the inside is free to move.
"""

import asyncio
import enum
import importlib
import inspect
import json
import tomllib

import sqlalchemy

import planstore
from planstore.cli.app import app
from planstore.testing import plugin

from support.commands import ROOT, in_process
from support.filled import repositories

MODULES = [
    "planstore",
    "planstore.formats",
    "planstore.integrations.claude",
    "planstore.integrations.openai",
    "planstore.integrations.pydantic_ai",
    "planstore.markdown",
    "planstore.models",
    "planstore.ralph",
    "planstore.testing",
]
JSON_COMMANDS = [
    "status",
    "plan list",
    "plan show ship",
    "plan graph ship",
    "task show ship part",
    "events -n 200",
    *(f"spend --by {by}" for by in ("provider", "model", "plan", "task", "day")),
    "budget list",
    "worker list --all",
    "project list",
    "db current",
    "db prune --dry-run",
    "db check",
    "db import-ralph ralph.db",
]


def library():
    """Names, parameters, record fields, enum values, errors, models, factories and fixtures."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        found[f"names of {module.__name__}"] = sorted(module.__all__)
        for name in module.__all__:
            found |= _describe(f"{module.__name__}.{name}", getattr(module, name))
    with planstore.Store.open(":memory:") as store, store.workers.attach("claude") as worker:
        found["attributes of an attachment"] = _public(worker)
        found |= _repositories("store", store)
        tasks = [planstore.TaskSpec("a", "A")]
        plan = store.plans.create(store.projects.create("P"), "p", "P", tasks=tasks)
        worker.run(_public, plan)
        found["attributes of a job"] = store.tasks.get(plan, "a").evidence
    found |= _repositories("async store", asyncio.run(_async_store()))
    found["pytest fixtures"] = [name for name in _public(plugin) if name.startswith("planstore_")]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return found | {"extras": sorted(project["optional-dependencies"])}


def command_line(command=None, path="planstore"):
    """Commands, with their arguments, flags and defaults."""
    command = command or app
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    arguments.sort(key=lambda p: p.nargs == -1 and not p.required)  # It takes only what is left.
    options = [p for p in command.params if p.param_type_name == "option"]
    found = {
        f"parameters of `{path}`": [
            *(
                p.name if p.required else f"{p.name}={p.to_info_dict()['default']}"
                for p in arguments
            ),
            "*",
            *(
                flag if p.required else f"{flag}={p.to_info_dict()['default']}"
                for p in options
                for flag in p.opts
            ),
        ],
        f"choices of `{path}`": list(_choices(command, options)),
    }
    for name, subcommand in getattr(command, "commands", {}).items():
        found |= command_line(subcommand, f"{path} {name}")
    return {name: entry for name, entry in found.items() if entry}


def json_keys(url, folder):
    """The keys that each command prints for the sample store. `folder` holds a `ralph.db`."""
    found = {}
    for command in JSON_COMMANDS:
        answer = json.loads(
            in_process(*command.split(), "--json", "--project", "Café", "--db", url, cwd=folder)
        )
        if command == "db check":
            answer["notes"] = []  # They depend on the version of SQLite.
        found[f"keys of `{command} --json`"] = sorted(set(_key_paths(answer)))
    return found


def _choices(command, options):
    for option in options:
        yield from (f"{option.opts[0]} {each}" for each in getattr(option.type, "choices", ()))


def _describe(path, thing):
    if not inspect.isclass(thing):
        return _call(path, thing)
    if issubclass(thing, enum.Enum):
        return {f"members of {path}": [f"{member.name}={member.value}" for member in thing]}
    if issubclass(thing, Exception):
        bases = [base.__name__ for base in thing.__mro__[1:-1]]
        own = _call(path, thing) if "__init__" in vars(thing) else {}
        return {f"bases of {path}": bases} | own
    if path.startswith("planstore.models"):
        return _model(path, thing)
    if path.endswith("Factory"):
        return {
            f"arguments of {path}": sorted({*thing._meta.declarations, *thing._meta.parameters})
        }
    return {f"attributes of {path}": _public(thing)} | _methods(path, thing) | _call(path, thing)


def _model(path, model):
    if (mapper := sqlalchemy.inspect(model, raiseerr=False)) is None:
        return {}
    table = mapper.local_table
    return {
        f"attributes of {path}": sorted(mapper.all_orm_descriptors.keys()),
        f"columns of {path}": [f"{table.name}.{column.name}" for column in table.columns],
    }


def _repositories(path, store):
    found = {f"attributes of {path}": _public(store)}
    for noun, repository in repositories(store).items():
        found |= _methods(f"{path}.{noun}", repository)
    return found


def _methods(path, owner):
    found = {}
    for name in _public(owner):
        if inspect.isroutine(method := getattr(owner, name, None)):
            found |= _call(f"{path}.{name}", method)
    return found


def _call(path, function):
    """The parameters as they are written, less `self`, with `*` before the keyword-only ones."""
    positional, keywords = [], []
    for parameter in inspect.signature(function).parameters.values():
        item = parameter.name
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            keywords.append(f"({parameter.kind.description})=")
        elif item != "self":
            if parameter.default is not parameter.empty:
                item += f"={_literal(parameter.default)}"
            (keywords if parameter.kind == parameter.KEYWORD_ONLY else positional).append(item)
    if inspect.iscoroutinefunction(function):
        keywords.append("(awaited)")
    return {f"parameters of {path}": [*positional, "*", *keywords]}


def _literal(default):
    return str(default.value if isinstance(default, enum.Enum) else default)


def _public(thing):
    names = {*dir(thing), *getattr(thing, "__dataclass_fields__", ())}
    return sorted(name for name in names if not name.startswith("_"))


async def _async_store():
    async with planstore.AsyncStore.open(":memory:") as store:
        return store


def _key_paths(value, path=""):
    """Such as `.plans[].slug: str`. A null has no type to keep."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _key_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _key_paths(item, f"{path}[]")
    elif value is not None:
        yield f"{path}: {type(value).__name__}"
