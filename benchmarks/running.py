"""What `planstore run` itself costs for a task with a worktree, in a small and a large plan."""

import os
import tempfile
import time
from contextlib import chdir
from datetime import timedelta
from pathlib import Path
from statistics import median
from unittest.mock import patch

from common import Result, queue, take_turns

from planstore import Event, EventKind
from planstore.runner.git import Repository
from planstore.runner.run import Run
from planstore.runner.settings import Agent, Settings
from planstore.runner.state import Shared
from planstore.runner.worktrees import Branch

from support.git import repository

TASKS = 20
HOUR = timedelta(hours=1)


class TimedRepository(Repository):
    """It notes when each git command ran."""

    def __init__(self):
        self.commands = []
        super().__init__()

    def git(self, *arguments, **options):
        began = time.time()
        try:
            return super().git(*arguments, **options)
        finally:
            self.commands.append((began, time.time()))


def seconds_for_a_task(ready, in_git):
    """From one completion to the next, less git. The agent writes a file, and takes no time."""
    plan, agent = ready.store.plans.get(ready.plan_id), Agent.of(["mktemp", "file.XXXXXX"])
    (branch := Branch(TimedRepository(), plan)).prepare()
    settings = Settings([agent], [], 1, True, None, True, [], False, None, HOUR, HOUR)
    done = []
    with Run(Shared(ready.store, plan, settings, branch)).working() as ticks:
        while len(done) <= TASKS:
            events = (each for each in next(ticks) if isinstance(each, Event))
            done += (
                e.occurred_at.timestamp() for e in events if e.kind == EventKind.WORKER_COMPLETED
            )
    first, last = done[0], done[TASKS]
    git = sum(end - began for began, end in branch.repository.commands if first <= began < last)
    in_git.append(git / TASKS)
    return (last - first - git) / TASKS


def cost(size, server):
    small, large, in_git = 200, size // 10, []
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, XDG_DATA_HOME=folder),
        queue(small, "layered", server) as few,
        queue(large, "layered", server) as many,
    ):

        def in_new_repository(ready):
            with chdir(repository(Path(tempfile.mkdtemp(dir=folder)))):
                return seconds_for_a_task(ready, in_git)

        before, after = take_turns(lambda: in_new_repository(few), lambda: in_new_repository(many))
    measure = f"A task of `planstore run --worktrees`, less git, in a plan of {small} → {large:,}"
    figures = (
        f"{before * 1000:.0f} → {after * 1000:.0f} ms, and {median(in_git) * 1000:.0f} ms in git"
    )
    yield Result(measure, figures, after / before)
