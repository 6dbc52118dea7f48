"""`planstore task`: its tree of commands, and those with which a person steers a task."""

import click

from planstore.cli import inputs, output, task_claims, task_edit, task_log, task_views
from planstore.cli.selection import Selection, actor
from planstore.display import units

app = click.Group(
    "task", help="Find tasks, work on one, or decide what becomes of it.", no_args_is_help=False
)

_reason_option = click.option("--reason", help="Why, for the log; - reads stdin.")
_note_option = click.option("--note", help="A message for the next attempt; - reads stdin.")

for command in (
    task_views.ready,
    task_views.find,
    task_views.show,
    task_log.log,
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
    app.add_command(command)


@app.command()
@inputs.plan_argument
@inputs.task_argument
@click.argument("text", help="The answer; - reads stdin.")
@click.pass_obj
def answer(selection: Selection, slug: str, id: str, text: str) -> None:
    """Answer a task's open question."""
    plan_id = selection.task(slug, id).plan_id
    selection.store.tasks.answer(plan_id, id, inputs.text(text), actor=actor())
    output.say(f"Answered {id}.")


@app.command()
@inputs.plan_argument
@inputs.task_argument
@_note_option
@click.pass_obj
def approve(selection: Selection, slug: str, id: str, note: str | None) -> None:
    """Let a task through its gate."""
    plan_id, note = selection.task(slug, id).plan_id, inputs.optional_text(note)
    approved = selection.store.tasks.approve(plan_id, id, note=note, actor=actor())
    output.say(f"Approved {id}." if approved else f"{id} is not at a gate.")


@app.command()
@inputs.plan_argument
@click.argument("id", required=False, metavar="[TASK]", help="The task's id.")
@click.option("--failed", is_flag=True, help="Instead, every failed task of the plan.")
@_note_option
@click.pass_obj
def requeue(
    selection: Selection, slug: str, id: str | None, failed: bool, note: str | None
) -> None:
    """Give a blocked, failed, cancelled or skipped task a fresh start.

    It withdraws an open question. To answer that, use `task answer`.
    """
    if failed == (id is not None):
        raise click.UsageError("give a task or --failed, and only one of them")
    plan, note = selection.plan(slug), inputs.optional_text(note)
    tasks = (
        selection.store.tasks.list(plan, ["failed"]) if id is None else [selection.task(slug, id)]
    )
    for task in tasks:
        selection.store.tasks.requeue(plan, task.id, note=note, actor=actor())
    output.say(f"Requeued {id or units.count(len(tasks), 'failed task')}.")


@app.command()
@inputs.plan_argument
@inputs.task_argument
@_reason_option
@click.pass_obj
def skip(selection: Selection, slug: str, id: str, reason: str | None) -> None:
    """Let a task's dependants go ahead without it."""
    plan_id, reason = selection.task(slug, id).plan_id, inputs.optional_text(reason)
    selection.store.tasks.skip(plan_id, id, reason=reason, actor=actor())
    output.say(f"Skipped {id}.")


@app.command()
@inputs.plan_argument
@inputs.task_argument
@_reason_option
@click.option("--cascade", is_flag=True, help="Also cancel its open children, and theirs.")
@click.pass_obj
def cancel(selection: Selection, slug: str, id: str, reason: str | None, cascade: bool) -> None:
    """Stop a task, even a running one. Its dependants keep waiting."""
    plan_id, reason = selection.task(slug, id).plan_id, inputs.optional_text(reason)
    children = selection.store.tasks.cancel(
        plan_id, id, reason=reason, cascade=cascade, actor=actor()
    )
    status = selection.store.tasks.get(plan_id, id).status
    output.say(f"Cancelled {id}." if status == "cancelled" else f"{id} stays {status}.")
    if names := output.some_of([child.id for child in children], 10):
        output.say(
            f"Cancelled its children: {names}."
            if cascade
            else f"Its children go on: {names}. To stop them, repeat this with --cascade."
        )


@app.command()
@inputs.plan_argument
@inputs.task_argument
@click.argument("reason", help="Why; - reads stdin.")
@click.pass_obj
def block(selection: Selection, slug: str, id: str, reason: str) -> None:
    """Set a waiting task aside, until it is requeued."""
    plan_id = selection.task(slug, id).plan_id
    selection.store.tasks.block(plan_id, id, inputs.text(reason), actor=actor())
    output.say(f"Blocked {id}.")


@app.command()
@inputs.plan_argument
@inputs.task_argument
@_note_option
@click.option("--cascade", is_flag=True, help="Also reopen dependants that have started.")
@click.pass_obj
def reopen(selection: Selection, slug: str, id: str, note: str | None, cascade: bool) -> None:
    """Have a done task done again."""
    plan_id, note = selection.task(slug, id).plan_id, inputs.optional_text(note)
    selection.store.tasks.reopen(plan_id, id, note=note, cascade=cascade, actor=actor())
    output.say(f"Reopened {id}.")
