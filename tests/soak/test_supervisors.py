"""`worker.run` and an operator under SIGKILL, SIGINT and SIGSTOP. SOAK_KILLS says how many."""

import os
import random
from functools import partial

import psutil
import pytest

from planstore import Store

from support.processes import Child
from support.soak import programs
from support.soak.audit import audit
from support.soak.journal import Journal
from support.soak.signals import run_under_signals

KILLS = int(os.environ.get("SOAK_KILLS", 12))


@pytest.fixture
def routes(request, database, url):
    """The ways to the store, by name. On PostgreSQL, a third of the processes use PgBouncer."""
    if database == "sqlite":
        return [("direct", url)]
    pooled = request.getfixturevalue("through_pooler")(url, size=6)
    return [("direct", url), ("direct", url), ("PgBouncer", pooled)]


def drain(store, url, journal):
    """Finish what is left, with no signals and an ample budget."""
    (project,) = store.projects.list()
    store.budgets.set(project, tokens=10**12)
    while store.workers.list(live=True):  # PostgreSQL may take a moment to drop their locks.
        store.workers.recover()
    for plan in store.plans.list():
        store.plans.set_status(plan, "active")
        for task in store.tasks.list(plan, ["blocked"]):
            store.tasks.requeue(plan, task.id)
    supervisors = [
        Child(programs.supervise, url, journal, random.Random(0), provider, "finished")
        for provider in programs.PROVIDERS
    ]
    for supervisor in supervisors:
        supervisor.result()


def end_agents(journal):
    """End what is left of the agents, whose command lines name the journal, and list that."""
    everything = psutil.process_iter(["cmdline"])
    left = [each for each in everything if str(journal.path) in (each.info["cmdline"] or ())]
    for process in left:
        for each in (*process.children(), process):
            each.kill()
    return left


@pytest.mark.parametrize("kills", [KILLS, pytest.param(50, marks=pytest.mark.long)])
@pytest.mark.slow
def test_nothing_acknowledged_is_lost_or_doubled(url, routes, tmp_path, kills):
    with Store.open(url) as store, Journal(tmp_path / "journal") as journal:
        store.budgets.set(store.projects.create("Soak"), tokens=20 * programs.TOKENS)
        store.workers.set_limit("codex", programs.LIMIT_OF_CODEX)
        programs.Operator(store, journal, random.Random(0)).add_plan()
        # The forks inherit the SQL that this compiles, or most would die before they had begun.
        programs.supervise(url, journal, random.Random(0), until="idle")

        faces = ["threads", "asyncio"] * 2
        everyone = [programs.operate, *(partial(programs.supervise, face=each) for each in faces)]
        sent = run_under_signals(
            [partial(program, journal=journal) for program in everyone],
            routes,
            kills,
            has_done_enough=lambda: journal.read().keys() >= {"completed", "edited", "reopened"},
        )
        drain(store, url, journal)

        left, entries = end_agents(journal), journal.read()
        events = audit(store, entries)
        assert left == []
    print("Signals:", dict(sorted(sent.items())))
    print("Journal:", {kind: len(each) for kind, each in entries.items()})
    print("Events:", dict(events))
