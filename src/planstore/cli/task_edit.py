"""`planstore task edit`."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any

import typer

from planstore import InvalidInput, TaskStatus
from planstore.cli import inputs, output
from planstore.cli.selection import Id, Slug, actor, selection_of


class Clearable(StrEnum):
    """The fields that can be emptied, by the names of their options."""

    ACCEPTANCE = "acceptance"
    INPUT = "input"
    LABEL = "label"
    RESOURCE = "resource"
    REQUIRES = "requires"
    PROVIDER = "provider"
    DIFFERENT_FROM = "different-from"
    START_AFTER = "start-after"
    TIME_LIMIT = "time-limit"


#: For each option, its field and that field's empty value.
_EMPTY: dict[Clearable, tuple[str, Any]] = {
    Clearable.ACCEPTANCE: ("acceptance", None),
    Clearable.INPUT: ("input", None),
    Clearable.LABEL: ("labels", ()),
    Clearable.RESOURCE: ("resources", ()),
    Clearable.REQUIRES: ("requires", ()),
    Clearable.PROVIDER: ("providers", ()),
    Clearable.DIFFERENT_FROM: ("different_from", ()),
    Clearable.START_AFTER: ("start_after", None),
    Clearable.TIME_LIMIT: ("time_limit", None),
}


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help)


Text = str | None
Texts = list[str] | None


def edit(
    context: typer.Context,
    slug: Slug,
    id: Id,
    description: Annotated[
        Text, _option("--description", "TEXT", "What to do; - reads stdin.")
    ] = None,
    priority: Annotated[int | None, _option("--priority", "N", "Higher goes first.")] = None,
    gate: Annotated[
        bool | None, typer.Option("--gate/--no-gate", help="Whether it needs approval.")
    ] = None,
    acceptance: Annotated[
        Text, _option("--acceptance", "JSON", "How to check it; - reads stdin.")
    ] = None,
    input: Annotated[Text, _option("--input", "JSON", "Data of your own; - reads stdin.")] = None,
    labels: Annotated[Texts, _option("--label", "LABEL", "For finding it.")] = None,
    resources: Annotated[Texts, _option("--resource", "PATH", "A path that it locks.")] = None,
    requires: Annotated[Texts, _option("--requires", "NAME", "A capability it needs.")] = None,
    providers: Annotated[Texts, _option("--provider", "NAME", "Who may take it.")] = None,
    different_from: Annotated[
        Texts, _option("--different-from", "TASK", "Not for the provider that did this.")
    ] = None,
    start_after: Annotated[
        Text, _option("--start-after", "TIME", "Such as 2h, or 2030-01-31T09:00.")
    ] = None,
    time_limit: Annotated[Text, _option("--time-limit", "TIME", "For each attempt.")] = None,
    cleared: Annotated[
        list[Clearable] | None, _option("--clear", "OPTION", "Empty a field: --clear label.")
    ] = None,
    added: Annotated[Texts, _option("--add-dependency", "TASK", "Wait for this too.")] = None,
    removed: Annotated[Texts, _option("--remove-dependency", "TASK", "Stop waiting.")] = None,
) -> None:
    """Change a task's fields and dependencies.

    Repeat an option to give a list, which replaces the stored one. All changes are made, or none.
    """
    given: dict[str, Any] = {
        "description": inputs.optional_text(description),
        "priority": priority,
        "requires_approval": gate,
        "labels": labels or None,
        "resources": resources or None,
        "requires": requires or None,
        "providers": providers or None,
        "different_from": different_from or None,
        "start_after": None if start_after is None else _moment(start_after),
        "time_limit": None if time_limit is None else inputs.delay(time_limit),
    }
    fields = dict(_EMPTY[each] for each in cleared or ())
    fields |= {name: value for name, value in given.items() if value is not None}
    for name, source in (("acceptance", acceptance), ("input", input)):
        if source is not None:
            fields[name] = inputs.document(source, f"--{name}")
    if not (fields or added or removed):
        raise InvalidInput("say what to change; see `planstore task edit --help`")

    selection = selection_of(context)
    before = selection.task(slug, id)
    after = selection.store.tasks.update(
        before.plan_id,
        id,
        add_dependencies=added or (),
        remove_dependencies=removed or (),
        actor=actor(),
        **fields,
    )
    is_newly_gated = before.status != after.status == TaskStatus.READY_PENDING_APPROVAL
    output.say(f"Edited {id}. It needs approval." if is_newly_gated else f"Edited {id}.")


def _moment(text: str) -> datetime:
    """A duration from now, or a time in ISO 8601, which is local unless it names its zone."""
    try:
        if text[-1:] in "smhdw":
            return datetime.now(UTC) + inputs.duration(text)
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidInput(f"{text!r} is no time; write 2h or 2030-01-31T09:00") from None
