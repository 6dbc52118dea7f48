"""The `planstore task` commands with which an agent claims a task, and works under its claim."""

import itertools
import os
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from planstore import Claim, ClaimNotFound, InvalidInput, InvalidState, NothingToClaim, TaskSpec
from planstore.cli import exit_status, inputs, output
from planstore.cli.inputs import (
    Capabilities,
    MaxRetries,
    OptionalToken,
    Provider,
    Token,
)
from planstore.cli.selection import Json, Selection, actor, selection_of
from planstore.display import replies, views
from planstore.display.escaping import one_line

if TYPE_CHECKING:
    from planstore.repositories import Claims

_SECONDS_BETWEEN_TRIES = 0.5

RetryIn = Annotated[
    str, typer.Option(metavar="TIME", help="How long the task waits before its next claim.")
]


def claim(
    context: typer.Context,
    provider: Provider,
    slug: Annotated[
        str | None, typer.Argument(metavar="PLAN", help="By default, any active plan.")
    ] = None,
    id: Annotated[
        str | None, typer.Argument(metavar="TASK", help="By default, the best task.")
    ] = None,
    capabilities: Capabilities = None,
    lease: Annotated[
        str, typer.Option(metavar="TIME", help="How long each use of the token keeps the claim.")
    ] = "30m",
    wait: Annotated[
        str,
        typer.Option(
            metavar="TIME",
            help="How long to wait for a task. `finished` waits until nothing more can run.",
        ),
    ] = "0",
    max_chars: Annotated[
        int | None, typer.Option(min=20, metavar="N", help="Shorten the context to this length.")
    ] = None,
    json: Json = False,
) -> None:
    """Claim a task, and print its token and its context.

    Give the token to the other commands as --claim or $PLANSTORE_CLAIM. With nothing to claim, the
    exit status is 3. Once the claim is lost, theirs is 4.
    """
    duration, wait_time = inputs.delay(lease), None if wait == "finished" else inputs.delay(wait)
    if not duration:
        raise InvalidInput("--lease must be more than 0 seconds")
    selection = selection_of(context)
    wait_time = _wait_for_the_store(selection, wait_time)
    _refuse_a_second_task(selection)
    plan_id = None if slug is None else selection.plan(slug).id
    try:
        found = selection.store.claims.lease(
            provider,
            plan_id,
            None if slug is None or id is None else selection.task(slug, id).id,
            project_id=selection.project,
            capabilities=capabilities or (),
            duration=duration,
            wait="finished" if wait_time is None else wait_time,
        )
    except NothingToClaim as nothing:
        if json:
            output.as_json({"token": None, "why": nothing.why, "finished": nothing.finished})
        output.warn(nothing)
        raise typer.Exit(exit_status.NOTHING_TO_CLAIM) from None
    try:
        _print_claim(found, replies.to_claim(selection.store, found, max_chars), duration, json)
    except BaseException as error:
        replies.give_back(selection.store, found)
        if isinstance(error, BrokenPipeError):  # For other commands that is no failure.
            raise typer.Exit(exit_status.ERROR) from None
        raise


def heartbeat(context: typer.Context, token: Token, json: Json = False) -> None:
    """Keep the claim, and check that it is still good."""
    store, held = selection_of(context).store, selection_of(context).claim(token)
    store.claims.heartbeat(held)
    message = f"You hold {store.plans.get(held.plan_id).slug} {held.task_id}."
    _print(replies.Reply(held.task_id, None, message), json)


def done(
    context: typer.Context,
    token: Token,
    evidence: Annotated[
        str | None, typer.Option(metavar="JSON", help="What shows that it is done; - reads stdin.")
    ] = None,
    json: Json = False,
) -> None:
    """Complete the claimed task."""
    document = None if evidence is None else inputs.document(evidence, "--evidence")
    _end(context, token, json, lambda claims, held: claims.complete(held, document))


def fail(
    context: typer.Context,
    reason: Annotated[
        str, typer.Argument(metavar="REASON", help="What went wrong; - reads stdin.")
    ],
    token: Token,
    max_retries: MaxRetries = None,
    retry_in: RetryIn = "0",
    json: Json = False,
) -> None:
    """Report that the attempt has failed."""
    reason, delay = replies.checked_reason(inputs.text(reason)), inputs.delay(retry_in)
    _end(
        context,
        token,
        json,
        lambda claims, held: claims.fail(held, reason, max_retries=max_retries, retry_in=delay),
    )


def release(
    context: typer.Context,
    token: Token,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why, for the next attempt; - reads stdin.")
    ] = None,
    retry_in: RetryIn = "0",
    json: Json = False,
) -> None:
    """Give the task back, which counts as no failure."""
    reason, delay = inputs.optional_text(reason), inputs.delay(retry_in)
    _end(context, token, json, lambda claims, held: claims.release(held, reason, retry_in=delay))


def send_back(
    context: typer.Context,
    ids: Annotated[
        list[str], typer.Argument(metavar="TASK...", help="Done tasks that yours depends on.")
    ],
    token: Token,
    note: Annotated[str, typer.Option(metavar="TEXT", help="What must change; - reads stdin.")],
    json: Json = False,
) -> None:
    """As a reviewer, have earlier tasks done again.

    The claim ends, and its task waits for them. After three rounds it is blocked for a person.
    """
    note = inputs.text(note)
    _end(context, token, json, lambda claims, held: claims.send_back(held, ids, note))


def ask(
    context: typer.Context,
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="The text; - reads stdin.")],
    token: Token,
    wait: Annotated[
        str, typer.Option(metavar="TIME", help="How long to wait for the answer.")
    ] = "0",
    json: Json = False,
) -> None:
    """Ask a person, and print the answer.

    If none comes in time, the claim ends and the task is blocked until `task answer`.
    """
    question, wait_time = inputs.text(question), inputs.delay(wait)
    held = selection_of(context).claim(token)
    answer = selection_of(context).store.claims.ask(held, question, wait=wait_time)
    reply = replies.to_question(held, answer)
    if json:
        output.as_json(views.jsonable(reply) | {"answer": answer})
    elif answer is None:
        output.warn(reply.message)
    else:
        output.as_text(answer)


def comment(
    context: typer.Context,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The text; - reads stdin.")],
    token: Token,
    json: Json = False,
) -> None:
    """Leave a note for people and for later attempts."""
    text = inputs.text(text)
    held = selection_of(context).claim(token)
    selection_of(context).store.claims.comment(held, text)
    _print(replies.to_comment(held), json)


def add(
    context: typer.Context,
    description: Annotated[
        str, typer.Argument(metavar="DESCRIPTION", help="What is to be done; - reads stdin.")
    ],
    depends_on: Annotated[
        list[str] | None,
        typer.Option(metavar="TASK", help="A task that it waits for. May be repeated."),
    ] = None,
    id: Annotated[
        str, typer.Option("--id", metavar="ID", help="By default, one is made from its content.")
    ] = "",
    token: OptionalToken = None,
    slug: Annotated[
        str | None, typer.Option("--plan", metavar="PLAN", help="Where, if you hold no claim.")
    ] = None,
    json: Json = False,
) -> None:
    """Add a task to the claim's plan, and go on.

    Without --id, adding the same task again changes nothing.
    """
    selection = selection_of(context)
    spec = TaskSpec(id, inputs.text(description), depends_on=depends_on or ())
    held = None if token is None else selection.claim(token)
    if slug is not None:
        plan_id = selection.plan(slug).id
    elif held is not None:
        plan_id = held.plan_id
    else:
        raise InvalidInput("give --claim or $PLANSTORE_CLAIM, or else --plan")
    task, is_new = selection.store.tasks.add(plan_id, spec, claim=held, actor=actor())
    if json:
        output.as_json(views.jsonable(task) | {"is_new": is_new})
    else:
        output.say(replies.to_added(task, is_new))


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
    context: typer.Context, token: str, json: bool, call: Callable[["Claims", Claim], object]
) -> None:
    store, held = selection_of(context).store, selection_of(context).claim(token)
    _print(replies.to_ending(store, held, partial(call, store.claims)), json)


def _print(reply: replies.Reply, json: bool) -> None:
    if json:
        output.as_json(reply)
    else:
        output.say(reply.message)


def _print_claim(held: Claim, view: views.View, lease: timedelta, json: bool) -> None:
    if json:
        output.as_json({"token": held.token} | view)
        return
    lines = [
        f"Token: {held.token}",
        one_line(f"Claimed {view['plan']} {held.task_id}."),
        f"Use the token at least every {output.length_of_time(lease)}, or the claim may be lost.",
    ]
    if held.deadline:
        lines.append(f"Its time limit ends at {output.local_time(held.deadline)}.")
    output.as_text("\n".join([*lines, "", view["context"]]))
