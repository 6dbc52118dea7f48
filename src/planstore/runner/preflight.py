"""What a run makes sure of before any money is spent."""

import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from planstore import InvalidState, Job, PlanStatus, Store, Task, TaskSpec
from planstore.runner.git import Repository
from planstore.runner.state import Shared, spoils_folder, work_in
from planstore.runner.worktrees import Branch, Worktree, data_folder, safe_name

_MOST_NAMED = 3


@contextmanager
def alone(where: str, *key: object) -> Iterator[None]:
    """Keep other runs on this machine from a folder, a plan or a branch. A kill lets go of it."""
    (locks := data_folder() / "locks").mkdir(parents=True, exist_ok=True)
    lock = FileLock(locks / safe_name("run", *key), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InvalidState(f"another `planstore run` is at work {where}") from None
    try:
        yield
    finally:
        lock.release()


def refuse_what_cannot_work(shared: Shared, tasks: Sequence[Task]) -> None:
    """Raise `InvalidState` if the work would go wrong from its start."""
    plan, by_id = shared.plan, {task.id: task for task in tasks}
    if not (work := work_in(tasks)):
        return
    if plan.status not in (PlanStatus.DRAFT, PlanStatus.ACTIVE, PlanStatus.PAUSED):
        resume = shlex.join(["planstore", "plan", "resume", plan.slug])
        raise InvalidState(f"{plan.slug} is {plan.status}; to work on it, first run `{resume}`")
    for task in (t for t in tasks if shared.branch is None and spoils_folder(shared.store, t)):
        requeue = shlex.join(["planstore", "task", "requeue", plan.slug, task.id])
        raise InvalidState(
            f"{task.id} has failed, and its edits here would mislead the next task; run "
            f"`{requeue}`, or undo the edits, and skip or cancel it"
        )
    if unfit := [f"{t.id} {why}" for t in work if (why := _why_unfit(shared, t, by_id))]:
        more = f"; and {len(unfit) - _MOST_NAMED} more" if unfit[_MOST_NAMED:] else ""
        raise InvalidState(f"no given agent may take: {'; '.join(unfit[:_MOST_NAMED])}{more}")
    if shared.branch is None and (branch := _branch_if_any(shared)) and branch.commits_ahead():
        raise InvalidState(
            f"this plan's earlier work is on the branch {branch.name}, and not in this folder; "
            "give --worktrees, or merge that branch"
        )


def cautions(shared: Shared, tasks: Sequence[Task]) -> Iterator[str]:
    """What a user should know before leaving the run alone."""
    settings, branch = shared.settings, shared.branch
    if branch and branch.repository.git("status", "--porcelain"):
        yield "This checkout has uncommitted changes, which will not be in the worktrees."
    if branch and (behind := branch.commits_behind()):
        merge = f"git switch {branch.name} && git merge - && git switch -"
        yield f"{branch.name} lacks {behind} of this checkout's commits. To take them in: {merge}"
    done = (task for task in tasks if isinstance(task.evidence, dict) and "commit" in task.evidence)
    last = max(done, key=lambda task: task.updated_at, default=None)
    if branch and last and not branch.has(str(last.evidence["commit"])):
        yield (
            f"{branch.name} lacks the commits of tasks that are done, such as {last.id}. To have "
            "them done again, reopen them, or run the file with a new --slug."
        )
    if (program := (settings.notify or "").partition(" ")[0]) and not shutil.which(program):
        yield f"--notify may not work, as {program} is no program that can be found."
    if not settings.runs_checks:
        yield "No check is run, so a task is done on its agent's word."
    elif not (settings.checks or any(task.check for task in tasks)):
        yield "No task has a check, so each is done on its agent's word. To add one, give --check."
    if shared.store.budgets.list(shared.plan.project_id):
        for agent in (each for each in settings.agents if not each.turn.is_known):
            yield f"{agent.name} does not report what it spends, so no budget holds it."


def try_commands(shared: Shared) -> Exception | None:
    """Run `--setup` and `--check` as for a task, but before any work. Gives their error, if any.

    The job is in a store of its own, so that the plan's history has no trace of it.
    """
    settings, errors = shared.settings, list[Exception]()
    worktree = (
        Worktree(shared.branch, safe_name("trial", shared.plan.id)) if shared.branch else None
    )

    def handle(job: Job) -> None:
        try:
            if worktree:
                worktree.open(job, settings.setup)
                if changed := ", ".join(worktree.changed_files()):
                    raise InvalidState(f"It changes {changed}, which would be merged as work.")
            job.check(worktree.folder if worktree else Path(os.curdir), also=settings.checks)
        except Exception as error:
            errors.append(error)

    if worktree:
        worktree.remove()  # A kill may have left it.
    if not (settings.checks or settings.setup):
        return None
    # After a kill, the next run ends the programs of each process that had a worker in its store.
    ours = shared.store.workers.attach(settings.agents[0].name, capabilities=settings.capabilities)
    with ours, Store.open(":memory:") as store, store.workers.attach("trial") as worker:
        project, tasks = store.projects.create("trial"), [TaskSpec("trial", "Trial")]
        try:
            worker.run(handle, store.plans.create(project, "trial", "Trial", tasks=tasks))
        finally:
            if worktree:
                worktree.remove()
    return errors[0] if errors else None


def _branch_if_any(shared: Shared) -> Branch | None:
    with suppress(InvalidState):
        return Branch(Repository(), shared.plan)
    return None


def _why_unfit(shared: Shared, task: Task, tasks: dict[str, Task]) -> str | None:
    if missing := sorted(set(task.requires) - set(shared.settings.capabilities)):
        return f"needs --capability {' and '.join(missing)}"
    if not (names := _agents_for(shared, task)):
        return f"is only for {' or '.join(task.providers)}"
    for other in filter(None, map(tasks.get, task.different_from)):
        if other.finished_at:
            attempts = shared.store.tasks.attempts(other.plan_id, other.id)[-1:]
            names -= {each.provider for each in attempts if each.outcome == "completed"}
        elif len(authors := _agents_for(shared, other)) == 1 and not other.milestone:
            names -= authors
    return None if names else f"needs another agent than does {', '.join(task.different_from)}"


def _agents_for(shared: Shared, task: Task) -> set[str]:
    names = {agent.name for agent in shared.settings.agents}
    return names & set(task.providers or names)
