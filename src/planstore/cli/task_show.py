"""`planstore task show`."""

from collections.abc import Mapping, Sequence
from typing import Any

import typer

from planstore.cli import output
from planstore.cli.selection import Id, Json, Slug, selection_of
from planstore.operations import views
from planstore.records import Run


def show(context: typer.Context, slug: Slug, id: Id, json: Json = False) -> None:
    """Show a task with its attempts, messages, evidence, runs and cost."""
    selection = selection_of(context)
    store, task = selection.store, selection.task(slug, id)
    key = (task.plan_id, task.id)
    why = store.plans.explain(task.plan_id).get(id)
    depends_on = store.tasks.dependencies(task.plan_id)[id]
    attempts = store.claims.list(*key)
    messages = store.messages.list(*key)
    runs = store.runs.list(*key)
    spend = store.spend.summary(task.project_id, by="task").get(key)
    if json:
        related = {"claims": attempts, "messages": messages, "runs": runs, "spend": spend}
        output.as_json(
            views.jsonable(task) | {"explanation": why, "depends_on": depends_on} | related
        )
        return

    output.say(output.text(f"{slug} {id}", "bold"), output.status(task.status))
    output.block(task.description)
    live = next((claim for claim in attempts if claim.ended_at is None), None)
    facts = {
        "Why": why,
        "Depends on": ", ".join(depends_on),
        "Resources": ", ".join(task.resources),
        "Milestone": "yes" if task.milestone else None,
        "Requires": ", ".join(task.requires),
        "Providers": ", ".join(task.providers),
        "Different from": ", ".join(task.different_from),
        "Labels": ", ".join(task.labels),
        "Start after": output.local_time(task.start_after),
        "Time limit": task.time_limit,
        "Deadline": output.local_time(live.deadline) if live else None,
        "Started": output.local_time(task.started_at),
        "Finished": output.local_time(task.finished_at),
        "Approved": output.local_time(task.approved_at),
        "Retries": task.retry_count,
        "Reaped": task.reclaim_count,
    }
    if spend is not None:
        facts["Cost"] = output.dollars(spend.cost_usd)
        if spend.input_tokens or spend.output_tokens:
            facts["Tokens"] = f"{spend.input_tokens:,} in, {spend.output_tokens:,} out"
    if rows := _fact_rows(facts):
        output.say()
        output.table(rows, indent="  ")
    for title, value in (
        ("Last reason", task.reason),
        ("Acceptance", task.acceptance),
        ("Input", task.input),
        ("Evidence", task.evidence),
    ):
        _section(title, value)
    if attempts:
        output.heading("Attempts")
        providers = {id: store.workers.get(id).provider for id in {c.worker_id for c in attempts}}
        output.table(
            [
                (
                    c.attempt,
                    output.local_time(c.claimed_at),
                    providers[c.worker_id],
                    output.status(c.outcome or "running"),
                    c.reason,
                )
                for c in attempts
            ],
            indent="  ",
            uncut=[1],
        )
    for run in runs:
        _show_run(run)
    for message in messages:
        _section(
            f"Message from {message.role}, {output.local_time(message.occurred_at)}",
            message.content,
        )


def _show_run(run: Run) -> None:
    output.heading(f"Run {run.id}")
    facts = {
        "Status": output.status(run.outcome or run.status),
        "Completed": ", ".join(run.outputs),
        "Open": ", ".join(step.step_id for step in run.open_steps),
        "Cost": output.dollars(run.cost_usd),
    }
    output.table(_fact_rows(facts), indent="  ")


def _fact_rows(facts: Mapping[str, object]) -> list[Sequence[object]]:
    """A line for each fact that is neither empty nor zero."""
    return [(output.text(name, "dim"), value) for name, value in facts.items() if value]


def _section(title: str, value: Any) -> None:
    if value is not None:
        output.heading(title)
        output.block(value)
