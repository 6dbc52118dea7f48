"""`planstore worker`."""

import re

import click

from planstore import InvalidInput, Worker, WorkerNotFound
from planstore.cli import inputs, output
from planstore.cli.inputs import delay, duration
from planstore.cli.selection import Selection, actor
from planstore.display import units, views

app = click.Group(
    "worker",
    help="List, limit and pause workers, and take tasks back. They serve every project.",
    no_args_is_help=False,
)

_provider_argument = click.argument("provider", help="Such as claude.")


@app.command("list")
@click.option("--all", is_flag=True, help="Ended ones too.")
@inputs.json_option
@click.pass_obj
def list_workers(selection: Selection, all: bool, json: bool) -> None:
    """List the live workers."""
    workers = selection.store.workers.list(live=not all)
    if json:
        output.as_json(workers)
    elif workers:
        rows = [
            (
                views.short_id(worker.id),
                worker.provider,
                output.status(worker.status),
                host_and_pid(worker),
                units.local_time(worker.last_heartbeat),
                ", ".join(task.id for task in worker.tasks),
                ", ".join(worker.capabilities),
            )
            for worker in workers
        ]
        header = ("WORKER", "PROVIDER", "STATUS", "PROCESS", "LAST BEAT", "TASKS", "CAPABILITIES")
        output.table(rows, header, uncut=[0, 2, 4])
    else:
        output.say("No workers.")


@app.command()
@click.argument("id", metavar="WORKER", help="Its id, or the end of that.")
@click.pass_obj
def reclaim(selection: Selection, id: str) -> None:
    """End a worker and requeue its tasks. Its process is not stopped."""
    workers = selection.store.workers
    named = [worker for worker in workers.list(live=True) if id and worker.id.endswith(id)]
    if exact := [worker for worker in named if worker.id == id]:
        named = exact
    if not named:
        raise WorkerNotFound(f"no live worker is {id!r}; see `planstore worker list`")
    if len(named) > 1:
        raise InvalidInput(f"several workers end in {id!r}; give more of the id")
    claims = selection.store.claims.held(named[0].id)
    workers.reclaim(named[0].id, actor=actor())
    output.say(f"Ended {id}, and requeued {units.count(len(claims), 'task')}.")


@app.command()
@click.option("--stale-after", help="Such as 90s or 5m. By default, each worker's own.")
@click.pass_obj
def reap(selection: Selection, stale_after: str | None) -> None:
    """End silent workers and overdue claims, and take back their tasks."""
    taken = selection.store.workers.reap(None if stale_after is None else duration(stale_after))
    output.say(f"Took back {units.count(taken, 'task')}.")


@app.command()
@_provider_argument
@click.argument("most", metavar="N|none", help="`none` lifts the limit.")
@click.pass_obj
def limit(selection: Selection, provider: str, most: str) -> None:
    """Limit how many tasks a provider has at once."""
    if not re.fullmatch("[0-9]{1,9}|none", most):
        raise InvalidInput(f"{most!r} is no limit; write a number, or none")
    max_claims = None if most == "none" else int(most)
    selection.store.workers.set_limit(provider, max_claims)
    if max_claims is None:
        output.say(f"{provider} has no limit.")
    else:
        output.say(f"{provider} may have {units.count(max_claims, 'task')} at once.")


@app.command()
@_provider_argument
@click.argument("length", metavar="TIME", help="Such as 90s, 15m or 12h.")
@click.pass_obj
def pause(selection: Selection, provider: str, length: str) -> None:
    """Give a provider no tasks for a time.

    Running tasks go on. A longer pause that is in force stays.
    """
    end = selection.store.workers.pause(provider, delay(length))
    output.say(f"{provider} is paused until {units.local_time(end)}.")


@app.command()
@_provider_argument
@click.pass_obj
def resume(selection: Selection, provider: str) -> None:
    """End a provider's pause, and have its slowed loops speed up."""
    was_paused = selection.store.workers.resume(provider)
    output.say(f"{provider} goes on." if was_paused else f"{provider} is not paused.")


def host_and_pid(worker: Worker) -> str:
    """Where a worker runs, as far as that is known."""
    return ":".join(str(part) for part in (worker.host, worker.pid) if part)
