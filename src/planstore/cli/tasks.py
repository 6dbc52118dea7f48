"""`planstore task`: its tree of commands, and those with which a person steers a task."""

from typing import Annotated

import typer

from planstore.cli import inputs, output, task_claims, task_edit, task_views
from planstore.cli.selection import Id, Slug, actor, group, selection_of

app = group("Find tasks, work on one, or decide what becomes of it.")

Reason = Annotated[str | None, typer.Option(help="Why, for the log; - reads stdin.")]
Note = Annotated[str | None, typer.Option(help="A message for the next attempt; - reads stdin.")]

for command in (
    task_views.ready,
    task_views.find,
    task_views.show,
    task_claims.claim,
    task_claims.heartbeat,
    task_claims.done,
    task_claims.fail,
    task_claims.release,
    task_claims.send_back,
    task_claims.ask,
    task_claims.comment,
    task_claims.add,
    task_edit.edit,
):
    app.command()(command)


@app.command()
def answer(
    context: typer.Context,
    slug: Slug,
    id: Id,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The answer; - reads stdin.")],
) -> None:
    """Answer a task's open question."""
    selection = selection_of(context)
    plan_id = selection.task(slug, id).plan_id
    selection.store.tasks.answer(plan_id, id, inputs.text(text), actor=actor())
    output.say(f"Answered {id}.")


@app.command()
def approve(context: typer.Context, slug: Slug, id: Id, note: Note = None) -> None:
    """Let a task through its gate."""
    selection = selection_of(context)
    plan_id, note = selection.task(slug, id).plan_id, inputs.optional_text(note)
    approved = selection.store.tasks.approve(plan_id, id, note=note, actor=actor())
    output.say(f"Approved {id}." if approved else f"{id} is not at a gate.")


@app.command()
def requeue(context: typer.Context, slug: Slug, id: Id, note: Note = None) -> None:
    """Give a blocked, failed, cancelled or skipped task a fresh start.

    It withdraws an open question. To answer that, use `task answer`.
    """
    selection = selection_of(context)
    plan_id, note = selection.task(slug, id).plan_id, inputs.optional_text(note)
    selection.store.tasks.requeue(plan_id, id, note=note, actor=actor())
    output.say(f"Requeued {id}.")


@app.command()
def skip(context: typer.Context, slug: Slug, id: Id, reason: Reason = None) -> None:
    """Let a task's dependants go ahead without it."""
    selection = selection_of(context)
    plan_id, reason = selection.task(slug, id).plan_id, inputs.optional_text(reason)
    selection.store.tasks.skip(plan_id, id, reason=reason, actor=actor())
    output.say(f"Skipped {id}.")


@app.command()
def cancel(context: typer.Context, slug: Slug, id: Id, reason: Reason = None) -> None:
    """Stop a task, even a running one. Its dependants keep waiting."""
    selection = selection_of(context)
    plan_id, reason = selection.task(slug, id).plan_id, inputs.optional_text(reason)
    selection.store.tasks.cancel(plan_id, id, reason=reason, actor=actor())
    output.say(f"Cancelled {id}.")


@app.command()
def block(
    context: typer.Context,
    slug: Slug,
    id: Id,
    reason: Annotated[str, typer.Argument(metavar="REASON", help="Why; - reads stdin.")],
) -> None:
    """Set a waiting task aside, until it is requeued."""
    selection = selection_of(context)
    plan_id = selection.task(slug, id).plan_id
    selection.store.tasks.block(plan_id, id, inputs.text(reason), actor=actor())
    output.say(f"Blocked {id}.")


@app.command()
def reopen(
    context: typer.Context,
    slug: Slug,
    id: Id,
    note: Note = None,
    cascade: Annotated[
        bool, typer.Option("--cascade", help="Also reopen dependants that have started.")
    ] = False,
) -> None:
    """Have a done task done again."""
    selection = selection_of(context)
    plan_id, note = selection.task(slug, id).plan_id, inputs.optional_text(note)
    selection.store.tasks.reopen(plan_id, id, note=note, cascade=cascade, actor=actor())
    output.say(f"Reopened {id}.")
