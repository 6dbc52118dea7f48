"""`planstore worker`."""

from typing import Annotated

import typer

from planstore.cli import output
from planstore.cli.selection import Json, actor, duration, group, selection_of
from planstore.errors import InvalidInput, WorkerNotFound
from planstore.records import Worker

app = group("List workers, and take tasks back from them. Workers serve every project.")

#: A UUIDv7 begins with the time, so it is its end that tells workers apart.
_SHORT_ID_LENGTH = 8


@app.command("list")
def list_workers(
    context: typer.Context,
    all: Annotated[bool, typer.Option("--all", help="Ended ones too.")] = False,
    json: Json = False,
) -> None:
    """List the live workers."""
    workers = selection_of(context).store.workers.list(live=not all)
    if json:
        output.as_json(workers)
    elif workers:
        rows = [
            (
                worker.id[-_SHORT_ID_LENGTH:],
                worker.provider,
                output.status(worker.status),
                host_and_pid(worker),
                output.local_time(worker.last_heartbeat),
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
def reclaim(
    context: typer.Context,
    id: Annotated[str, typer.Argument(metavar="WORKER", help="Its id, or the end of that.")],
) -> None:
    """End a worker and requeue its tasks. Its process is not stopped."""
    workers = selection_of(context).store.workers
    named = [worker for worker in workers.list(live=True) if id and worker.id.endswith(id)]
    if exact := [worker for worker in named if worker.id == id]:
        named = exact
    if not named:
        raise WorkerNotFound(f"no live worker is {id!r}; see `planstore worker list`")
    if len(named) > 1:
        raise InvalidInput(f"several workers end in {id!r}; give more of the id")
    claims = selection_of(context).store.claims.held(named[0].id)
    workers.reclaim(named[0].id, actor=actor())
    output.say(f"Ended {id}, and requeued {output.count(len(claims), 'task')}.")


@app.command()
def reap(
    context: typer.Context,
    stale_after: Annotated[
        str | None, typer.Option(help="Such as 90s or 5m. By default, each worker's own.")
    ] = None,
) -> None:
    """End silent workers and overdue claims, and take back their tasks."""
    taken = selection_of(context).store.workers.reap(
        None if stale_after is None else duration(stale_after)
    )
    output.say(f"Took back {output.count(taken, 'task')}.")


def host_and_pid(worker: Worker) -> str:
    """Where a worker runs, as far as that is known."""
    return ":".join(str(part) for part in (worker.host, worker.pid) if part)
