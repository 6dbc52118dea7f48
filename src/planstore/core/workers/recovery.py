"""Ends this machine's attached workers whose processes are gone, without waiting for staleness."""

from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import Executable, select

from planstore.core.workers import agents, reaper, registry
from planstore.db.database import Database
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.models import Session, Worker
from planstore.models.workers import WORKER_IS_LIVE
from planstore.worker import processes
from planstore.worker.processes import Process

_REASON = "its worker's process ended"


class Recovery(NamedTuple):
    """What one pass did."""

    tasks_taken_back: int = 0
    #: Those whose processes are gone, and that have a live agent or a locked claim.
    workers_left: int = 0


class _AttachedWorker(NamedTuple):
    id: str
    stale_after: timedelta
    process: Process


class _Agents(NamedTuple):
    gone: list[int]
    #: The workers that have a live claim whose agent may still be running.
    of_workers: set[str]


@query(_AttachedWorker)
def _attached_on(machine: str) -> Executable:
    process = [Session.pid, Session.pid_start_time.label("start_time")]
    workers = select(*columns_of(_AttachedWorker, Worker, process=process))
    return workers.join_from(Worker, Session).where(WORKER_IS_LIVE, Worker.machine == machine)


def recover(database: Database) -> Recovery:
    """End those workers as a reap would, and forget the agents that are gone."""
    if (machine := processes.machine()) is None:
        return Recovery()
    with database.read() as tx:
        attached = _attached_on.all(tx, machine)
        gone = set(filter(processes.is_gone, {worker.process for worker in attached}))
        dead = {worker.id for worker in attached if worker.process in gone}
        found = _look_at_agents(tx, machine)
    if not (found.gone or dead - found.of_workers):
        return Recovery(workers_left=len(dead))
    with database.write() as tx:
        locked = reaper.without_busy_claims(
            tx, [worker.id for worker in reaper.lock_workers_not_in_a_call.all(tx, dead)]
        )
        # Again, since a dead process's last write may have committed before we had the locks.
        found = _look_at_agents(tx, machine)
        to_end = [id for id in locked if id not in found.of_workers]
        taken = registry.end_workers(
            tx, to_end, _REASON, crashed=True, max_reclaims=reaper.DEFAULT_MAX_RECLAIMS
        )
        agents.forget(tx, found.gone)
        return Recovery(taken, len(dead) - len(to_end))


def stale_periods_of_live_processes(database: Database) -> dict[str, timedelta]:
    """The `stale_after` of each worker that is attached on this machine, in a live process."""
    if (machine := processes.machine()) is None:
        return {}
    with database.read() as tx:
        attached = _attached_on.all(tx, machine)
    return {each.id: each.stale_after for each in attached if not processes.is_gone(each.process)}


def _look_at_agents(tx: Transaction, machine: str) -> _Agents:
    found = _Agents([], set())
    for agent in agents.on_machine.all(tx, machine):
        if processes.is_gone(agent.process):
            found.gone.append(agent.pk)
        elif agent.has_live_claim:
            found.of_workers.add(agent.worker_id)
    return found
