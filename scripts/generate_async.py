"""Writes the async calls from the blocking ones, so that editors can show each in full.

With --check, it only says whether they are up to date.
"""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

from planstore import repositories
from planstore.store import Store

FOLDER = Path(__file__).parents[1] / "src/planstore/aio"
STORE_CALLS = ("status", "attention", "check", "prune", "backup", "copy_to")
#: Any other call runs in the lane "write" if it is marked with `@writes`, and else in "read".
LANES = {"heartbeat": "beat", "prune": "write"}
PASSED_AS = {inspect.Parameter.KEYWORD_ONLY: "{0}={0}", inspect.Parameter.VAR_KEYWORD: "**{0}"}


def imports(blocking):
    """All that the class's module imports. ruff drops what is not needed."""
    module = ast.parse(inspect.getsource(inspect.getmodule(blocking)))
    found = [node for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)]
    return [*map(ast.unparse, found), f"from {blocking.__module__} import {blocking.__name__}"]


def written_by_hand():
    """The methods of each class in waiting_calls.py. Importing it would need what we write."""
    module = ast.parse((FOLDER / "waiting_calls.py").read_text())
    classes = (node for node in module.body if isinstance(node, ast.ClassDef))
    return {each.name: {getattr(node, "name", None) for node in each.body} for each in classes}


def async_method(method):
    lines = inspect.getsource(method).splitlines()
    definition = ast.parse("\n".join(["class _:", *lines])).body[0].body[0]
    signature_and_docstring = lines[definition.lineno - 2 : definition.body[0].end_lineno - 1]
    given = [
        PASSED_AS.get(parameter.kind, "{0}").format(name)
        for name, parameter in inspect.signature(method).parameters.items()
        if name != "self"
    ]
    lane = LANES.get(method.__name__, "write" if getattr(method, "writes", False) else "read")
    call = f"self._blocking.{method.__name__}({', '.join(given)})"
    head = "\n".join(signature_and_docstring).replace("def ", "async def ", 1)
    return f"{head}\n        return await self._runner.run(lambda: {call}, {lane!r})\n"


def async_class(blocking, name, calls, docstring):
    base = f"Waiting{blocking.__name__}"
    if not (by_hand := written_by_hand().get(base, ())):
        base = f"AsyncCalls[{blocking.__name__}]"
    methods = [async_method(vars(blocking)[call]) for call in calls if call not in by_hand]
    return "\n".join([f"class {name}({base}):", f'    """{docstring}"""', "", *methods])


def module(subject, classes):
    """`classes` has, for each blocking class, the name, calls and docstring of its async one."""
    docstring = f'"""{subject}, for asyncio. `make format` writes this file."""'
    lines = [docstring, *(line for blocking in classes for line in imports(blocking))]
    lines.append(f"from planstore.aio.waiting_calls import {', '.join(written_by_hand())}")
    lines += [async_class(blocking, *details) for blocking, details in classes.items()]
    return "\n".join(lines)


def modules():
    classes = {
        kind: (f"Async{kind.__name__}", [n for n in vars(kind) if n[0] != "_"], kind.__doc__)
        for kind in (getattr(repositories, name) for name in repositories.__all__)
    }
    store = {Store: ("StoreCalls", STORE_CALLS, "A base of `AsyncStore`.")}
    yield FOLDER / "repositories.py", module("The repositories", classes)
    yield FOLDER / "store_calls.py", module("The calls on a whole store", store)


def ruff(path, text, *command):
    run = [sys.executable, "-m", "ruff", *command, "--quiet", "--stdin-filename", path, "-"]
    return subprocess.run(run, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


if __name__ == "__main__":
    for path, draft in modules():
        text = ruff(path, ruff(path, draft, "check", "--fix-only"), "format")
        if "--check" not in sys.argv:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"{path.name} is out of date; run `make format`")
