"""The `planstore task` commands with which an agent claims a task, and works under its claim."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, NoReturn, TypeVar

import typer

from planstore.cli import exit_status, inputs, output
from planstore.cli.inputs import Capabilities, MaxRetries, OptionalToken, Provider, Token
from planstore.cli.selection import Json, Selection, actor, selection_of
from planstore.display import views
from planstore.display.escaping import one_line
from planstore.errors import TRANSIENT_ERRORS, ClaimNotFound, InvalidInput, InvalidState
from planstore.records import TaskSpec, prompt_text, validation
from planstore.records.workers import DEFAULT_MAX_RETRIES

if TYPE_CHECKING:
    from planstore.operations.held_claim import CallResult, HeldClaim
    from planstore.operations.no_task import NoTask

T = TypeVar("T")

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
        int | None, typer.Option(metavar="N", help="Shorten the context to this length.")
    ] = None,
    json: Json = False,
) -> None:
    """Claim a task, and print its token and its context.

    Give the token to the other commands as --claim or $PLANSTORE_CLAIM. With nothing to claim, the
    exit status is 3. Once the claim is lost, theirs is 4.
    """
    from planstore.core.claims.request import ClaimScope
    from planstore.operations.claiming import LeasedRequest
    from planstore.operations.no_task import NoTask

    lease_time, wait_time = inputs.delay(lease), None if wait == "finished" else inputs.delay(wait)
    validation.positive_seconds(lease_time, "--lease")
    validation.optional_integer(max_chars, "--max-chars", prompt_text.FEWEST_CHARS)
    selection = selection_of(context)

    def find_scope() -> ClaimScope:
        _refuse_a_second_task(selection)
        plan_id = None if slug is None else selection.plan(slug).id
        task_id = None if slug is None or id is None else selection.task(slug, id).id
        return ClaimScope(selection.project.id, plan_id, task_id)

    scope, wait_time = _once_the_store_answers(find_scope, wait_time)
    request = LeasedRequest(selection.store, scope, provider, capabilities or (), lease_time)
    found = request.claim(wait_time)
    if isinstance(found, NoTask):
        _exit_without_a_task(found, json)
    try:
        _print_claim(found, lease_time, max_chars, json)
    except BaseException as error:
        found.give_back()
        if isinstance(error, BrokenPipeError):  # For other commands that is no failure.
            raise typer.Exit(exit_status.ERROR) from None
        raise


def heartbeat(context: typer.Context, token: Token, json: Json = False) -> None:
    """Keep the claim, and check that it is still good."""
    _print(selection_of(context).held_claim(token).heartbeat(), json)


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
    _print(selection_of(context).held_claim(token).complete(document), json)


def fail(
    context: typer.Context,
    reason: Annotated[
        str, typer.Argument(metavar="REASON", help="What went wrong; - reads stdin.")
    ],
    token: Token,
    max_retries: MaxRetries = DEFAULT_MAX_RETRIES,
    retry_in: RetryIn = "0",
    json: Json = False,
) -> None:
    """Report that the attempt has failed."""
    reason, delay = inputs.text(reason), inputs.delay(retry_in)
    _print(selection_of(context).held_claim(token).fail(reason, max_retries, delay), json)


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
    _print(selection_of(context).held_claim(token).release(reason, delay), json)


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
    _print(selection_of(context).held_claim(token).send_back(ids, note), json)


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
    report = selection_of(context).held_claim(token).ask(question, wait_time)
    if json:
        output.as_json(report)
    elif report.answer is None:
        output.warn(report.message)
    else:
        output.as_text(report.answer)


def comment(
    context: typer.Context,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The text; - reads stdin.")],
    token: Token,
    json: Json = False,
) -> None:
    """Leave a note for people and for later attempts."""
    text = inputs.text(text)
    _print(selection_of(context).held_claim(token).comment(text), json)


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
    from planstore.operations import adding

    selection = selection_of(context)
    spec = TaskSpec(id, inputs.text(description), depends_on=depends_on or ())
    if token is not None:
        held = selection.held_claim(token)
        if slug is not None and selection.plan(slug).id != held.claim.plan_id:
            raise InvalidInput("under a claim, a task goes to the claim's plan; leave --plan out")
        added = held.add_task(spec)
    elif slug is not None:
        added = adding.without_claim(selection.store, selection.plan(slug).id, spec, actor())
    else:
        raise InvalidInput("give --claim or $PLANSTORE_CLAIM, or else --plan")
    if json:
        output.as_json(views.jsonable(added.task) | {"is_new": added.is_new})
    else:
        output.say(adding.in_words(added))


def _once_the_store_answers(
    call: Callable[[], T], wait: timedelta | None
) -> tuple[T, timedelta | None]:
    """The call's result, and what is left of the wait. A wait of None is endless."""
    from planstore.db import retrying

    try:
        return call(), wait
    except TRANSIENT_ERRORS as error:
        if wait == timedelta():
            raise
        # Or a mistyped URL would be waited for in silence.
        output.warn(f"waiting for the store: {error}")
    if wait is None:
        return retrying.wait_out_outage(call), None
    deadline = time.monotonic() + wait.total_seconds()
    result = retrying.wait_out_outage(call, wait.total_seconds())
    return result, timedelta(seconds=max(deadline - time.monotonic(), 0))


def _refuse_a_second_task(selection: Selection) -> None:
    """Otherwise an agent could work on the new task, while `task done` completes the old one."""
    with suppress(ClaimNotFound):
        token = os.environ.get(inputs.TOKEN_VARIABLE)
        if token and (held := selection.held_claim(token)).is_live():
            task = f"{held.slug()} {held.claim.task_id}"
            raise InvalidState(
                f"${inputs.TOKEN_VARIABLE} already holds {task}, so work on that; "
                f"see `planstore task show {task}`. To take another, unset the variable"
            )


def _print(report: "CallResult", json: bool) -> None:
    if json:
        output.as_json(report)
    else:
        output.say(report.message)


def _print_claim(held: "HeldClaim", lease: timedelta, max_chars: int | None, json: bool) -> None:
    view, token = held.view(max_chars), held.claim.token
    if json:
        output.as_json({"token": token} | view)
        return
    lines = [
        f"Token: {token}",
        one_line(f"Claimed {view['plan']} {held.claim.task_id}."),
        f"Use the token at least every {output.length_of_time(lease)}, or the claim may be lost.",
    ]
    if deadline := held.claim.deadline:
        lines.append(f"Its time limit ends at {output.local_time(deadline)}.")
    output.as_text("\n".join([*lines, "", view["context"]]))


def _exit_without_a_task(no_task: "NoTask", json: bool) -> NoReturn:
    if json:
        output.as_json({"token": None} | views.jsonable(no_task))
    output.warn(f"nothing to claim: {no_task.why}")
    raise typer.Exit(exit_status.NOTHING_TO_CLAIM)
