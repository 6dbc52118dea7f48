"""The `planstore task` commands with which an agent claims a task, and works under its claim."""

import itertools
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import click

from planstore import (
    CheckFailed,
    Claim,
    ClaimLost,
    ClaimNotFound,
    InvalidInput,
    InvalidState,
    NothingToClaim,
    ProviderUnavailable,
    TaskSpec,
)
from planstore.cli import inputs, output
from planstore.cli.selection import Selection, actor
from planstore.display import replies, units, views
from planstore.display.escaping import one_line

if TYPE_CHECKING:
    from planstore.repositories import Claims

_SECONDS_BETWEEN_TRIES = 0.5
#: The exit status of a `task done` that is refused.
_NOT_DONE = 5

_retry_in_option = click.option(
    "--retry-in", default="0", metavar="TIME", help="How long the task waits before its next claim."
)


@click.command()
@inputs.provider_option(required=True)
@click.argument("slug", required=False, metavar="[PLAN]", help="By default, any active plan.")
@click.argument("id", required=False, metavar="[TASK]", help="By default, the best task.")
@inputs.capability_option
@click.option(
    "--lease", default="30m", metavar="TIME", help="How long each use of the token keeps the claim."
)
@click.option(
    "--wait",
    default="0",
    metavar="TIME",
    help="How long to wait for a task. `finished` waits until nothing more can run.",
)
@click.option(
    "--max-chars",
    type=click.IntRange(20),
    metavar="N",
    help="The context's size. By default, 100,000.",
)
@inputs.json_option
@click.pass_obj
def claim(
    selection: Selection,
    provider: str,
    slug: str | None,
    id: str | None,
    capabilities: Sequence[str],
    lease: str,
    wait: str,
    max_chars: int | None,
    json: bool,
) -> None:
    """Claim a task, and print its token and its context.

    Give the token to the other commands as --claim or $PLANSTORE_CLAIM. With nothing to claim, the
    exit status is 3. Once the claim is lost, theirs is 4.

    --json gives token, plan, task, attempt, deadline and context, or else why and finished.
    """
    duration, wait_time = inputs.delay(lease), None if wait == "finished" else inputs.delay(wait)
    if not duration:
        raise InvalidInput("--lease must be more than 0 seconds")
    wait_time = _wait_for_the_store(selection, wait_time)
    _refuse_a_second_task(selection)
    plan_id = None if slug is None else selection.plan(slug).id
    try:
        found = selection.store.claims.lease(
            provider,
            plan_id,
            None if slug is None or id is None else selection.task(slug, id).id,
            project_id=selection.project,
            capabilities=capabilities,
            duration=duration,
            wait="finished" if wait_time is None else wait_time,
        )
    except NothingToClaim as nothing:
        if json:
            output.as_json({"token": None, "why": nothing.why, "finished": nothing.finished})
        raise
    try:
        context = selection.store.claims.context(found)
        markdown = context.as_markdown(max_chars) if max_chars else context.as_markdown()
        _print_claim(found, replies.to_claim(found, context, markdown), duration, json)
    except BaseException as error:
        replies.give_back(selection.store, found)
        if isinstance(error, BrokenPipeError):  # For other commands that is no failure.
            output.warn("the task is given back, as its token and context were not read to the end")
            raise click.exceptions.Exit(1) from None
        raise


@click.command()
@inputs.claim_option(required=True)
@inputs.json_option
@click.pass_obj
def heartbeat(selection: Selection, token: str, json: bool) -> None:
    """Keep the claim, and check that it is still good."""
    store, held = selection.store, selection.claim(token)
    store.claims.heartbeat(held)
    message = f"You hold {store.plans.get(held.plan_id).slug} {held.task_id}."
    # A loop in the background may be what runs this, so the notes stay unread.
    _print(selection, held, replies.Reply(held.task_id, None, message), json, mark_read=False)


@click.command()
@inputs.claim_option(required=True)
@click.option("--evidence", metavar="JSON", help="What shows that it is done; - reads stdin.")
@inputs.json_option
@click.pass_obj
def done(selection: Selection, token: str, evidence: str | None, json: bool) -> None:
    """Run the claimed task's check in this folder, and complete the task if it passes.

    If it fails, or a person has left a note, you keep the claim and the exit status is 5.

    The check has 30 minutes. On the claim of a supervisor's job, this is only a report.
    """
    document = None if evidence is None else inputs.document(evidence, "--evidence")
    try:
        with inputs.kill_as_interrupt():  # So that the check is ended too.
            _end(selection, token, json, lambda claims, held: claims.submit(held, document))
    except (CheckFailed, InvalidState) as refusal:
        if (held := selection.claim(token)).outcome is not None:
            raise
        _print(selection, held, replies.to_refusal(held, refusal), json)
        raise click.exceptions.Exit(_NOT_DONE) from None


@click.command()
@click.argument("reason", help="What went wrong; - reads stdin.")
@inputs.claim_option(required=True)
@click.option(
    "--unavailable",
    is_flag=True,
    help="The provider is at fault: use no retry, and pause it, for --retry-in if that is given.",
)
@inputs.max_retries_option
@_retry_in_option
@inputs.json_option
@click.pass_obj
def fail(
    selection: Selection,
    reason: str,
    token: str,
    unavailable: bool,
    max_retries: int | None,
    retry_in: str,
    json: bool,
) -> None:
    """Report that the attempt has failed."""
    reason, delay = replies.checked_text(inputs.text(reason), "reason"), inputs.delay(retry_in)
    why = ProviderUnavailable(reason, delay or None) if unavailable else reason
    _end(
        selection,
        token,
        json,
        lambda claims, held: claims.fail(held, why, max_retries=max_retries, retry_in=delay),
    )


@click.command()
@inputs.claim_option(required=True)
@click.option("--reason", metavar="TEXT", help="Why, for the next attempt; - reads stdin.")
@_retry_in_option
@inputs.json_option
@click.pass_obj
def release(
    selection: Selection, token: str, reason: str | None, retry_in: str, json: bool
) -> None:
    """Give the task back, which counts as no failure.

    Without --retry-in, the third time in a row makes it wait, and the tenth blocks it.
    """
    reason, delay = inputs.optional_text(reason), inputs.delay(retry_in)
    _end(selection, token, json, lambda claims, held: claims.release(held, reason, retry_in=delay))


@click.command()
@click.argument(
    "ids", nargs=-1, required=True, metavar="TASK...", help="Done tasks that yours depends on."
)
@inputs.claim_option(required=True)
@click.option("--note", required=True, metavar="TEXT", help="What must change; - reads stdin.")
@inputs.json_option
@click.pass_obj
def send_back(selection: Selection, ids: Sequence[str], token: str, note: str, json: bool) -> None:
    """As a reviewer, have earlier tasks done again.

    The claim ends, and its task waits for them. After three rounds it is blocked for a person.
    """
    note = inputs.text(note)
    _end(selection, token, json, lambda claims, held: claims.send_back(held, ids, note))


@click.command()
@click.argument("question", help="The text; - reads stdin.")
@inputs.claim_option(required=True)
@click.option("--wait", default="0", metavar="TIME", help="How long to wait for the answer.")
@inputs.json_option
@click.pass_obj
def ask(selection: Selection, question: str, token: str, wait: str, json: bool) -> None:
    """Ask a person, and print the answer.

    If none comes in time, the claim ends and the task is blocked until `task answer`.
    """
    question, wait_time = inputs.text(question), inputs.delay(wait)
    held = selection.claim(token)
    answer = selection.store.claims.ask(held, question, wait=wait_time)
    reply = replies.to_question(held, answer)
    if json:
        _print(selection, held, reply, json, answer=answer)
    elif answer is None:
        output.warn(reply.message)
    else:
        _print(selection, held, replace(reply, message=answer), json)


@click.command()
@click.argument("named", nargs=-1, metavar="[PLAN TASK]", help="By default, the claimed task.")
@click.argument("text", help="The text; - reads stdin.")
@inputs.claim_option(required=False)
@inputs.json_option
@click.pass_obj
def comment(
    selection: Selection, named: Sequence[str], text: str, token: str | None, json: bool
) -> None:
    """Leave a note on a task, or on the claimed one.

    Later attempts are shown it. An agent at work gets it from these commands or the MCP server,
    which refuse to complete the task until then. Under a supervisor, that is up to the supervisor.
    """
    if len(named) != 2 and (named or not token):
        raise click.UsageError("give a plan, a task and the text, or the text and --claim")
    store, text = selection.store, inputs.text(text)
    held = None if token is None else selection.claim(token)
    if held and not named:
        store.claims.comment(held, text)
        _print(selection, held, replies.to_comment(held.task_id), json)
        return
    task = selection.task(*named)
    if held and held.outcome:
        raise ClaimLost(
            f"the claim has ended; to comment as a person, unset ${inputs.TOKEN_VARIABLE}"
        )
    role, worker_id = ("agent", held.worker_id) if held else ("operator", None)
    text, user = replies.checked_text(text, "comment"), None if held else actor()
    store.messages.append(task.plan_id, task.id, role, text, worker_id=worker_id, actor=user)
    reply = replies.to_comment(task.id)
    if held:
        output.warn("with a claim's token this is an agent's comment, which holds nothing up")
    if json:
        output.as_json(reply)
    else:
        output.say(reply.message)


@click.command()
@click.argument("description", help="What is to be done; - reads stdin.")
@click.option(
    "--depends-on", multiple=True, metavar="TASK", help="A task that it waits for. May be repeated."
)
@click.option("--id", default="", metavar="ID", help="By default, one is made from its content.")
@inputs.claim_option(required=False)
@click.option(
    "--blocking", is_flag=True, help="End the claim, and have its task wait for this one."
)
@click.option("--plan", "slug", metavar="PLAN", help="Where, if you hold no claim.")
@inputs.json_option
@click.pass_obj
def add(
    selection: Selection,
    description: str,
    depends_on: Sequence[str],
    id: str,
    token: str | None,
    blocking: bool,
    slug: str | None,
    json: bool,
) -> None:
    """Add a task to the claim's plan, and go on.

    Without --id, adding the same task again changes nothing.
    """
    spec = TaskSpec(id, inputs.text(description), depends_on=depends_on)
    held = None if token is None else selection.claim(token)
    if slug is not None:
        plan_id = selection.plan(slug).id
    elif held is not None:
        plan_id = held.plan_id
    else:
        raise InvalidInput("give --claim or $PLANSTORE_CLAIM, or else --plan")
    task, is_new = selection.store.tasks.add(
        plan_id, spec, claim=held, blocking=blocking, actor=actor()
    )
    notes = replies.notes(selection.store, held) if held else []
    if json:
        output.as_json(views.jsonable(task) | {"is_new": is_new} | replies.with_notes(notes))
    else:
        output.say(replies.to_added(task, is_new, held if blocking else None))
        _print_notes(notes)


def _wait_for_the_store(selection: Selection, wait: timedelta | None) -> timedelta | None:
    """Find the project, through an outage. Returns what is left of a wait, which None is all of."""
    began = time.monotonic()
    for failures in itertools.count():
        left = wait and max(wait - timedelta(seconds=time.monotonic() - began), timedelta())
        try:
            _ = selection.project
            break
        except views.OUTAGES as error:
            if left == timedelta():
                raise
            if not failures:  # Or a mistyped URL would be waited for in silence.
                output.warn(f"waiting for the store: {error}")
            time.sleep(_SECONDS_BETWEEN_TRIES)
    return left


def _refuse_a_second_task(selection: Selection) -> None:
    """Otherwise an agent could work on the new task, while `task done` completes the old one."""
    with suppress(ClaimNotFound):
        token = os.environ.get(inputs.TOKEN_VARIABLE)
        if token and (held := selection.claim(token)).outcome is None:
            task = f"{selection.store.plans.get(held.plan_id).slug} {held.task_id}"
            raise InvalidState(
                f"${inputs.TOKEN_VARIABLE} already holds {task}, so work on that; "
                f"see `planstore task show {task}`. To take another, unset the variable"
            )


def _end(
    selection: Selection, token: str, json: bool, call: Callable[["Claims", Claim], object]
) -> None:
    store, held = selection.store, selection.claim(token)
    _print(selection, held, replies.to_ending(store, held, partial(call, store.claims)), json)


def _print(
    selection: Selection,
    held: Claim,
    reply: replies.Reply,
    json: bool,
    mark_read: bool = True,
    **fields: object,
) -> None:
    notes = [] if reply.outcome else replies.notes(selection.store, held, mark_read=mark_read)
    if json:
        output.as_json(views.jsonable(reply) | fields | replies.with_notes(notes))
    else:
        output.as_text(reply.message)
        _print_notes(notes)


def _print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        output.heading(replies.BEFORE_NOTE)
        output.block(note)


def _print_claim(held: Claim, view: views.View, lease: timedelta, json: bool) -> None:
    if json:
        output.as_json({"token": held.token} | view)
        return
    lines = [
        f"Token: {held.token}",
        one_line(f"Claimed {view['plan']} {held.task_id}."),
        f"Use the token at least every {units.length_of_time(lease)}, or the claim may be lost.",
    ]
    if held.deadline:
        lines.append(f"Its time limit ends at {units.local_time(held.deadline)}.")
    output.as_text("\n".join([*lines, "", view["context"]]))
