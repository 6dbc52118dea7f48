"""`planstore task ready`, `find` and `show`."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import click

from planstore import Attempt, Run, Task, TaskStatus
from planstore.cli import inputs, output
from planstore.cli.selection import Selection
from planstore.display import units, views
from planstore.display.work import LostWorkers, Work, outcome_of

_limit_option = click.option(
    "--limit",
    type=click.IntRange(0, 10**9),
    metavar="N",
    help="0 lists all. By default 50, or all in JSON.",
)

_DEFAULT_ON_SCREEN = 50


@click.command()
@click.argument("slug", required=False, metavar="[PLAN]", help="By default, every active plan.")
@_limit_option
@inputs.json_option
@click.pass_obj
def ready(selection: Selection, slug: str | None, limit: int | None, json: bool) -> None:
    """List the tasks that can be claimed now, best first."""
    plan_id = None if slug is None else selection.plan(slug).id
    tasks = selection.store.tasks.claimable(selection.project, plan_id, limit=_to_read(limit, json))
    _print(selection, tasks, limit, json, "No task is ready; see `planstore status`.")


@click.command()
@click.argument("text", required=False, help="Part of a description or an id.")
@click.option("--plan", "slug", metavar="PLAN", help="Only in this plan.")
@click.option(
    "--status",
    "statuses",
    multiple=True,
    type=inputs.one_of(TaskStatus),
    metavar="STATUS",
    help="Such as pending. May be repeated.",
)
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="LABEL",
    help="One that it must have. May be repeated.",
)
@_limit_option
@inputs.json_option
@click.pass_obj
def find(
    selection: Selection,
    text: str | None,
    slug: str | None,
    statuses: Sequence[str],
    labels: Sequence[str],
    limit: int | None,
    json: bool,
) -> None:
    """Search the project's tasks."""
    store = selection.store
    plans = store.plans.list(selection.project.id) if slug is None else [selection.plan(slug)]
    most = _to_read(limit, json)
    tasks = views.tasks_found(
        store, plans, most, text=text, statuses=statuses or None, labels=labels
    )
    _print(selection, tasks, limit, json, "No task matches.")


def _to_read(limit: int | None, json: bool) -> int | None:
    """One more than is shown, to know whether there are more."""
    shown = _to_show(limit, json)
    return None if shown is None else shown + 1


def _to_show(limit: int | None, json: bool) -> int | None:
    if limit is None:
        return None if json else _DEFAULT_ON_SCREEN
    return limit or None


def _print(
    selection: Selection, tasks: Sequence[Task], limit: int | None, json: bool, if_none: str
) -> None:
    slugs, shown = selection.slugs(), tasks[: _to_show(limit, json)]
    if json:
        output.as_json([views.jsonable(t) | {"plan": slugs.get(t.plan_id)} for t in shown])
    elif shown:
        rows = [(slugs.get(t.plan_id), t.id, output.status(t.status), t.description) for t in shown]
        output.table(rows, ("PLAN", "TASK", "STATUS", "DESCRIPTION"), uncut=[1, 2])
        if len(tasks) > len(shown):
            output.say(output.text("  and more; --limit 0 lists all", "dim"))
    else:
        output.say(if_none)


@click.command()
@inputs.plan_argument
@inputs.task_argument
@inputs.json_option
@click.pass_obj
def show(selection: Selection, slug: str, id: str, json: bool) -> None:
    """Show a task with its attempts, messages, evidence, runs and cost."""
    plan_id = selection.task(slug, id).plan_id
    key = (plan_id, id)
    with selection.store.snapshot() as moment:
        found, why = (
            moment.tasks.context(*key),
            moment.plans.explain(plan_id, task_ids=[id]).get(id),
        )
        task, messages = found.task, found.messages
        depends_on = moment.tasks.dependencies(plan_id, task_ids=[id])[id]
        attempts, runs = moment.claims.list(*key), moment.runs.list(*key)
        timed = LostWorkers(moment).cut_short(found.attempts)
        spend = moment.spend.summary(task.project_id, "task", plan_id=plan_id).get(key)
    verdict = views.verdict_if_done(task, lambda: found.attempts)
    if json:
        claims = [
            views.jsonable(claim) | {"provider": attempt.provider, "checked": attempt.checked}
            for claim, attempt in zip(attempts, found.attempts, strict=True)
        ]
        related = {"claims": claims, "messages": messages, "runs": runs, "spend": spend}
        state = {"explanation": why, "verdict": verdict, "depends_on": depends_on}
        output.as_json(views.jsonable(task) | state | related)
        return

    statuses = [output.status(word) for word in (task.status, verdict) if word]
    output.say(output.text(f"{slug} {id}", "bold"), *statuses)
    output.block(task.description)
    live = next((claim for claim in attempts if claim.ended_at is None), None)
    facts = {
        "Why": why and views.why(why, slug),
        "Depends on": ", ".join(depends_on),
        "Resources": ", ".join(task.resources),
        "Milestone": "yes" if task.milestone else None,
        "Requires": ", ".join(task.requires),
        "Providers": ", ".join(task.providers),
        "Different from": ", ".join(task.different_from),
        "Labels": ", ".join(task.labels),
        "Start after": units.local_time(task.start_after),
        "Time limit": task.time_limit and units.length_of_time(task.time_limit),
        "Deadline": units.local_time(live.deadline) if live else None,
        "Started": units.local_time(task.started_at),
        "Finished": units.local_time(task.finished_at),
        "Approved": units.local_time(task.approved_at),
        "Retries": task.retry_count,
        "Reaped": task.reclaim_count,
    }
    if spend is not None:
        facts["Cost"] = units.dollars(spend.cost_usd)
        if spend.input_tokens or spend.output_tokens:
            facts["Tokens"] = f"{spend.input_tokens:,} in, {spend.output_tokens:,} out"
    if rows := _fact_rows(facts):
        output.say()
        output.table(rows, indent="  ")
    is_past_its_reason = task.status in (TaskStatus.DONE, TaskStatus.DECOMPOSED)
    for title, value in (
        ("Last reason", None if is_past_its_reason else task.reason),
        ("Acceptance", task.acceptance),
        ("Input", task.input),
        ("Evidence", task.evidence),
    ):
        _section(title, value)
    if attempts:
        output.heading("Attempts")
        rows = [_attempt_row(task, attempt) for attempt in timed]
        output.table(rows, indent="  ", right=[3, 4], uncut=[1, 3, 4])
        output.say(output.text(f"  $ planstore task log {shlex.join([slug, id])}", "dim"))
    for run in runs:
        _show_run(run)
    for message in messages:
        _section(
            f"Message from {message.role}, {units.local_time(message.occurred_at)}",
            message.content,
        )


def _attempt_row(task: Task, attempt: Attempt) -> Sequence[object]:
    work = Work.of([attempt])
    return (
        attempt.attempt,
        units.local_time(attempt.claimed_at),
        attempt.provider,
        units.duration(work.time),
        work.cost,
        output.status(attempt.outcome or outcome_of(attempt)),
        attempt.reason or views.verdict(task, attempt),
    )


def _show_run(run: Run) -> None:
    output.heading(f"Run {run.id}")
    facts = {
        "Status": output.status(run.outcome or run.status),
        "Completed": ", ".join(run.outputs),
        "Open": ", ".join(step.step_id for step in run.open_steps),
        "Cost": units.dollars(run.cost_usd),
    }
    output.table(_fact_rows(facts), indent="  ")


def _fact_rows(facts: Mapping[str, object]) -> list[Sequence[object]]:
    """A line for each fact that is neither empty nor zero."""
    return [(output.text(name, "dim"), value) for name, value in facts.items() if value]


def _section(title: str, value: Any) -> None:
    if value is not None:
        output.heading(title)
        output.block(value)
