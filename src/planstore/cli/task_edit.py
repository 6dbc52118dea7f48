"""`planstore task edit`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import click

from planstore import InvalidInput, TaskStatus
from planstore.cli import inputs, output
from planstore.cli.selection import Selection, actor

#: For each option that `--clear` takes, its field and that field's empty value.
_EMPTY: dict[str, tuple[str, Any]] = {
    "acceptance": ("acceptance", None),
    "input": ("input", None),
    "label": ("labels", ()),
    "resource": ("resources", ()),
    "requires": ("requires", ()),
    "provider": ("providers", ()),
    "different-from": ("different_from", ()),
    "start-after": ("start_after", None),
    "time-limit": ("time_limit", None),
}


@click.command()
@inputs.plan_argument
@inputs.task_argument
@click.option("--description", metavar="TEXT", help="What to do; - reads stdin.")
@click.option("--priority", type=int, metavar="N", help="Higher goes first.")
@click.option("--gate/--no-gate", default=None, help="Whether it needs approval.")
@click.option("--acceptance", metavar="JSON", help="How to check it; - reads stdin.")
@click.option("--input", metavar="JSON", help="Data of your own; - reads stdin.")
@click.option("--label", "labels", multiple=True, metavar="LABEL", help="For finding it.")
@click.option(
    "--resource", "resources", multiple=True, metavar="PATH", help="A path that it locks."
)
@click.option("--requires", multiple=True, metavar="NAME", help="A capability it needs.")
@click.option("--provider", "providers", multiple=True, metavar="NAME", help="Who may take it.")
@click.option(
    "--different-from", multiple=True, metavar="TASK", help="Not for the provider that did this."
)
@click.option("--start-after", metavar="TIME", help="Such as 2h, or 2030-01-31T09:00.")
@click.option("--time-limit", metavar="TIME", help="For each attempt.")
@click.option(
    "--clear",
    "cleared",
    multiple=True,
    type=inputs.one_of(_EMPTY),
    metavar="OPTION",
    help="Empty a field: --clear label.",
)
@click.option("--add-dependency", "added", multiple=True, metavar="TASK", help="Wait for this too.")
@click.option("--remove-dependency", "removed", multiple=True, metavar="TASK", help="Stop waiting.")
@click.pass_obj
def edit(
    selection: Selection,
    slug: str,
    id: str,
    description: str | None,
    priority: int | None,
    gate: bool | None,
    acceptance: str | None,
    input: str | None,
    labels: Sequence[str],
    resources: Sequence[str],
    requires: Sequence[str],
    providers: Sequence[str],
    different_from: Sequence[str],
    start_after: str | None,
    time_limit: str | None,
    cleared: Sequence[str],
    added: Sequence[str],
    removed: Sequence[str],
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
    fields = dict(_EMPTY[each] for each in cleared)
    fields |= {name: value for name, value in given.items() if value is not None}
    for name, source in (("acceptance", acceptance), ("input", input)):
        if source is not None:
            fields[name] = inputs.document(source, f"--{name}")
    if not (fields or added or removed):
        raise InvalidInput("say what to change; see `planstore task edit --help`")

    before = selection.task(slug, id)
    after = selection.store.tasks.update(
        before.plan_id,
        id,
        add_dependencies=added,
        remove_dependencies=removed,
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
