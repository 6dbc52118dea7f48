"""The agent processes that handlers have started, and those that have outlived their work."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Executable, delete, select

from planstore import records
from planstore.core.claims import fence
from planstore.db.sql import among
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.models import AgentProcess, Claim, Session, Task
from planstore.models.claims import IS_LIVE
from planstore.worker import processes
from planstore.worker.processes import Process


class Agent(NamedTuple):
    """A tracked process, with its claim."""

    pk: int
    pid: int
    pid_start_time: str
    has_live_claim: bool
    worker_id: str
    plan_id: str
    task_id: str
    supervisor_pid: int
    supervisor_start_time: str

    @property
    def process(self) -> Process:
        """The agent's own."""
        return Process(self.pid, self.pid_start_time)

    @property
    def supervisor(self) -> Process:
        """The process that made the claim."""
        return Process(self.supervisor_pid, self.supervisor_start_time)


@query(Agent)
def on_machine(machine: str) -> Executable:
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
def forget(pks: Collection[int]) -> Executable:
    """Drop the records of agents."""
    return delete(AgentProcess).where(among(AgentProcess.pk, pks))


def track(tx: Transaction, token: str, machine: str, process: Process) -> None:
    """Record a claim's agent. If the claim has just ended, that makes it an orphan."""
    if claim := fence.lock_claim.first(tx, token):
        row = {"machine": machine, "pid": process.pid, "pid_start_time": process.start_time}
        tx.insert_if_new(AgentProcess, row | {"claim_pk": claim.pk})


def orphans(tx: Transaction) -> list[records.Orphan]:
    """The live agents of this machine whose claims have ended, or whose supervisors are gone."""
    machine = processes.machine()
    agents = on_machine.all(tx, machine) if machine else []
    # A process can be tracked for several claims, one after another or at once.
    at_work = {
        a.process for a in agents if a.has_live_claim and not processes.is_gone(a.supervisor)
    }
    latest = {agent.process: agent for agent in agents if agent.process not in at_work}
    return [
        records.Orphan(process.pid, agent.plan_id, agent.task_id, agent.worker_id)
        for process, agent in latest.items()
        if processes.is_alive(process)
    ]
