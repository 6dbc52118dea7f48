"""This machine's dead workers, which are ended at once, and the agents that outlive them."""

from collections.abc import Collection
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import Executable, delete, select

from planstore import records
from planstore.core.claims import endings, fence
from planstore.core.spend import usage_reports
from planstore.core.workers import reaper, registry
from planstore.db.database import Database
from planstore.db.retrying import write_retrying
from planstore.db.sql import among
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import AgentProcess, Claim, Session, Task, Worker
from planstore.models.claims import IS_LIVE
from planstore.models.workers import WORKER_IS_LIVE
from planstore.worker import processes
from planstore.worker.processes import Process

_REASON = "its worker's process ended"


class Agent(NamedTuple):
    """A tracked process, with its claim."""

    pk: int
    pid: int
    pid_start_time: str
    from_exec: bool
    has_live_claim: bool
    worker_id: str
    plan_id: str
    task_id: str
    supervisor_pid: int | None
    supervisor_start_time: str

    @property
    def process(self) -> Process:
        """The agent's own."""
        return Process(self.pid, self.pid_start_time)

    @property
    def supervisor(self) -> Process | None:
        """The process that made the claim. A lease has none."""
        pid = self.supervisor_pid
        return None if pid is None else Process(pid, self.supervisor_start_time)

    @property
    def is_supervisor(self) -> bool:
        """Whether it stands for a reaped worker's own process."""
        return self.process == self.supervisor

    @property
    def has_lost_supervisor(self) -> bool:
        """Whether the process that made the claim is gone, or the lease is over."""
        return processes.is_gone(self.supervisor) if self.supervisor else not self.has_live_claim


@query(Agent)
def _agents_on(machine: str) -> Executable:
    """The agents that were tracked on a machine, oldest first."""
    columns = columns_of(
        Agent,
        AgentProcess,
        Claim,
        Task,
        has_live_claim=IS_LIVE,
        task_id=Task.id,
        supervisor_pid=Session.pid,
        supervisor_start_time=Session.pid_start_time,
    )
    agents = select(*columns).join_from(AgentProcess, Claim).join(Task)
    with_sessions = agents.join(Session, Session.id == Claim.session_id)
    return with_sessions.where(AgentProcess.machine == machine).order_by(AgentProcess.pk)


@command
def _forget_agents(pks: Collection[int]) -> Executable:
    """Drop the records of agents."""
    return delete(AgentProcess).where(among(AgentProcess.pk, pks))


def track(database: Database, token: str, process: Process | None, *, from_exec: bool) -> None:
    """Record a claim's agent, if it is there. If the claim has just ended, it is an orphan."""
    if process and (machine := processes.machine()):
        write_retrying(database, _track, token, machine, process, from_exec)


def _track(tx: Transaction, token: str, machine: str, process: Process, from_exec: bool) -> None:
    if claim := fence.lock_claim.first(tx, token):
        row = {"machine": machine, "pid": process.pid, "pid_start_time": process.start_time}
        tx.insert_if_new(AgentProcess, row | {"claim_pk": claim.pk, "from_exec": from_exec})


def orphans(tx: Transaction) -> list[records.Orphan]:
    """The live agents of this machine whose claims have ended, or whose supervisors are gone."""
    return [records.Orphan(a.pid, a.plan_id, a.task_id, a.worker_id) for a in _orphaned(tx)]


def _orphaned(tx: Transaction) -> list[Agent]:
    machine = processes.machine()
    agents = _agents_on.all(tx, machine) if machine else []
    # A process can be tracked for several claims, one after another or at once.
    at_work = {a.process for a in agents if a.has_live_claim and not a.has_lost_supervisor}
    at_work |= {agent.process for agent in agents if agent.is_supervisor}
    latest = {agent.process: agent for agent in agents if agent.process not in at_work}
    return [agent for process, agent in latest.items() if processes.is_alive(process)]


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
    """End dead workers and their programs, and forget the agents that are gone."""
    if (machine := processes.machine()) is None:
        return Recovery()
    with database.read() as tx:
        attached = _attached_on.all(tx, machine)
        gone = set(filter(processes.is_gone, {worker.process for worker in attached}))
        dead = {worker.id for worker in attached if worker.process in gone}
        agents = _agents_on.all(tx, machine)
    # A reaped supervisor that dies after this look must be kept until its programs are ended.
    seen_to = {agent.pk for agent in agents if agent.has_lost_supervisor}
    _end_programs(gone, agents)
    found = _look_at(agents)
    if not (found.gone or dead - found.of_workers):
        return Recovery(workers_left=len(dead))
    with database.write() as tx:
        locked = reaper.without_busy_claims(
            tx, [worker.id for worker in reaper.lock_workers_not_in_a_call.all(tx, dead)]
        )
        # Again, since a dead process's last write may have committed before we had the locks.
        agents = _agents_on.all(tx, machine)
        found = _look_at([a for a in agents if a.pk in seen_to or not a.is_supervisor])
        to_end = [id for id in locked if id not in found.of_workers]
        taken = registry.end_workers(tx, to_end, endings.REAPED, _REASON)
        _forget_agents(tx, found.gone)
    usage_reports.settle_for_dead(database, to_end)
    return Recovery(taken, len(dead) - len(to_end))


def end_programs_if_dead(database: Database, worker_id: str) -> None:
    """End what a worker's `job.exec` has left, if it has died on this machine."""
    if machine := processes.machine():
        with database.read() as tx:
            owners = [
                each.process for each in _attached_on.all(tx, machine) if each.id == worker_id
            ]
            agents = [each for each in _agents_on.all(tx, machine) if each.worker_id == worker_id]
        _end_programs(list(filter(processes.is_gone, owners)), agents)


def reclaim(tx: Transaction, worker_id: str, actor: str | None) -> None:
    """End a worker for a person. If it is dead or silent, no loop would let go of its tasks."""
    worker = registry.get_worker(tx, worker_id)
    is_gone = tx.now - worker.last_heartbeat > worker.stale_after or worker_id in dead_workers(tx)
    ending = endings.LEFT if is_gone else endings.RECLAIMED
    reaper.track_supervisors(tx, [worker_id] if is_gone else [])
    registry.end_workers(tx, [worker_id], ending, "worker_reclaimed", actor=actor)


def dead_workers(tx: Transaction) -> dict[str, list[int]]:
    """This machine's dead workers, each with the pids of the agents that a person must end."""
    if (machine := processes.machine()) is None:
        return {}
    attached = _attached_on.all(tx, machine)
    dead: dict[str, list[int]] = {w.id: [] for w in attached if processes.is_gone(w.process)}
    for agent in _orphaned(tx) if dead else ():
        if agent.worker_id in dead and not agent.from_exec:
            dead[agent.worker_id].append(agent.pid)
    return dead


def stale_periods_of_live_processes(database: Database) -> dict[str, timedelta]:
    """The `stale_after` of each worker that is attached on this machine, in a live process."""
    if (machine := processes.machine()) is None:
        return {}
    with database.read() as tx:
        attached = _attached_on.all(tx, machine)
    return {each.id: each.stale_after for each in attached if not processes.is_gone(each.process)}


def _end_programs(dead: Collection[Process], agents: list[Agent]) -> None:
    """A program's mark names the process that started it, so even an untracked one is found."""
    left = [each for each in agents if each.from_exec and each.has_lost_supervisor]
    owners = {*dead, *(each.supervisor for each in left if each.supervisor)}
    roots = [each.pid for each in left if processes.is_alive(each.process)]
    if owners or roots:
        processes.Tree([owner.mark for owner in owners], roots).end()


def _look_at(agents: list[Agent]) -> _Agents:
    found = _Agents([], set())
    for agent in agents:
        if processes.is_gone(agent.process):
            found.gone.append(agent.pk)
        elif agent.has_live_claim:
            found.of_workers.add(agent.worker_id)
    return found
