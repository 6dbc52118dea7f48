"""Signatures, as a caller would write them."""

import dataclasses
import inspect
import typing
from enum import Enum

from sphinx import addnodes

import planstore
from planstore_docs import surface
from planstore_docs.type_names import hints_of, written

#: Callers are given these, and their constructors are private.
_GIVEN = (
    planstore.Store,
    planstore.AsyncStore,
    planstore.Attachment,
    planstore.Job,
    planstore.AsyncAttachment,
    planstore.AsyncJob,
    *surface.NOUNS.values(),
    *surface.ASYNC_NOUNS.values(),
)

_CALLED_ON = {
    each.__name__: f"store.{noun}"
    for nouns in (surface.NOUNS, surface.ASYNC_NOUNS)
    for noun, each in nouns.items()
} | {
    "Store": "store",
    "AsyncStore": "store",
    "Attachment": "worker",
    "AsyncAttachment": "worker",
    "Job": "job",
    "AsyncJob": "job",
}


def rewrite(app, what, name, thing, options, signature, returns):
    """Give autodoc the parameters and the result of a call."""
    if what in ("class", "exception"):
        # Autodoc takes none for a class in which it found none.
        if not signature or surface.is_capability(thing):
            return None
        is_made_by_callers = surface.is_ours(thing.__init__) and not issubclass(thing, _GIVEN)
        return (_parameters(thing.__init__, thing) if is_made_by_callers else ""), None
    if what not in ("function", "method") or typing.get_overloads(thing):
        return None
    if name == "planstore.AsyncStore.open":  # It has the annotations of `Store.open`.
        return _parameters(thing), "Opening"
    result = hints_of(thing)["return"]
    if result is typing.Self:
        return _parameters(thing), f"~{surface.module_of(name)}"
    return _parameters(thing), _context_manager(thing, result) or written(result)


def name_as_called(app, domain, kind, content):
    """Show `Claims.next` as `store.claims.next`. Its anchor keeps the name of its class."""
    for signature in content.parent.findall(addnodes.desc_signature):
        owner = signature.get("class")
        if signature.parent is not content.parent or owner not in _CALLED_ON:
            continue
        prefix = f"{owner if signature['fullname'].endswith('.open') else _CALLED_ON[owner]}."
        name = signature.next_node(addnodes.desc_name)
        signature.insert(signature.index(name), addnodes.desc_addname(prefix, prefix))


def _parameters(function, owner=None):
    hints, shown = hints_of(function), []
    for name, parameter in inspect.signature(function).parameters.items():
        if name in ("self", "cls"):
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in shown:
            shown.append("*")
        if typing.get_origin(hints[name]) is typing.Unpack:
            fields = hints_of(*typing.get_args(hints[name]))
            shown += [f"{field}: {written(hint)} = ..." for field, hint in fields.items()]
        else:
            stars = "**" if parameter.kind is parameter.VAR_KEYWORD else ""
            shown.append(f"{stars}{name}: {written(hints[name])}{_default(parameter, owner)}")
    return f"({', '.join(shown)})"


def _default(parameter, owner):
    value = parameter.default
    if value is parameter.empty:
        return ""
    field = getattr(owner, "__dataclass_fields__", {}).get(parameter.name)
    if field and field.default_factory is not dataclasses.MISSING:
        value = field.default_factory()
    if isinstance(value, Enum):
        return f" = {type(value).__name__}.{value.name}"
    return " = ..." if value is ... else f" = {value!r}"


def _context_manager(function, result):
    """What `contextmanager` makes of a generator, whose annotation it leaves as it was."""
    inner = inspect.unwrap(function)
    if inner is function:
        return None
    if inspect.isgeneratorfunction(inner):
        return f"~contextlib.AbstractContextManager[{written(*typing.get_args(result))}]"
    if inspect.isasyncgenfunction(inner):
        return f"~contextlib.AbstractAsyncContextManager[{written(*typing.get_args(result))}]"
    return None
