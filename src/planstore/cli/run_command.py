"""`planstore run`: its options, and all that comes before the work."""

import logging
import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planstore import CheckFailed, InvalidInput, InvalidState, Plan, PlanNotFound, Task
from planstore.cli import inputs, output, plan_import
from planstore.cli.selection import Selection, actor, checkout_of, confirm

if TYPE_CHECKING:
    from planstore.runner.settings import Settings
    from planstore.runner.state import Shared


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Only what follows `--` is a program. A stray word must not become an agent."""
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["program"] = args[end + 1 :]
        return rest


@click.command(cls=_Command)
@click.argument("name", metavar="PLAN", help="A plan's file, or the slug of a stored plan.")
@click.option(
    "--agent",
    "agents",
    multiple=True,
    metavar="COMMAND",
    help="claude, codex or any program, with its options. May be repeated.",
)
@click.option(
    "--check", "checks", multiple=True, metavar="CMD", help="Every task must pass this too."
)
@click.option("--no-checks", is_flag=True, help="Run no check, not even a task's own.")
@click.option("--budget", metavar="USD", help="The plan's total cap, across runs.")
@click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1, 1000),
    default=1,
    metavar="N",
    help="How many tasks at once. More than 1 implies --worktrees.",
)
@click.option("--worktrees", is_flag=True, help="Work in worktrees, and merge into planstore/SLUG.")
@click.option("--setup", metavar="CMD", help="Prepares each new worktree.")
@click.option("--review", is_flag=True, help="Have each change reviewed. Implies --worktrees.")
@click.option(
    "--notify", metavar="CMD", help="Is given JSON when a person is needed, and at the end."
)
@click.option("--time-limit", default="1h", metavar="TIME", help="How long an agent may run.")
@click.option("--idle-limit", default="15m", metavar="TIME", help="How long it may print nothing.")
@inputs.capability_option
@click.option("--slug", help="For a file: the plan's name.")
@inputs.reading_options
@click.option("--yes", "-y", is_flag=True, help="Take a file's changes, and do not ask.")
@click.pass_obj
def run_plan(
    selection: Selection,
    /,
    name: str,
    budget: str | None,
    slug: str | None,
    style: str | None,
    section: str | None,
    tag: str | None,
    yes: bool,
    **given: Any,
) -> None:
    """Have agents work through a plan. After any kill, run it again and it goes on.

    In place of --agent, any program can follow `--`. It gets the prompt on its standard input.
    The exit status is 0 only if every task has succeeded.

    Several agents take turns, and one goes on while another is at its limit. --setup and --check
    are tried before any work. If --check fails then, a terminal is asked, and with none the run
    goes on. A check or a setup has 30 minutes. Past --time-limit or --idle-limit, an attempt fails.
    """
    from planstore.cli import run_screen
    from planstore.cli.plan_file import PlanFile
    from planstore.runner import agent_calls, preflight
    from planstore.runner.git import Repository
    from planstore.runner.state import Shared
    from planstore.runner.worktrees import Branch

    def read_file() -> PlanFile | None:
        # A plan's slug is often a folder's name too.
        is_backlog = Path(name).name in ("backlog", ".backlog") and Path(name, "tasks").is_dir()
        is_file = is_backlog or os.path.isfile(name)
        return PlanFile(Path(name), style, section, tag) if is_file else None

    settings = _settings(**given)
    repository = Repository() if settings.has_worktrees else None
    logging.getLogger("planstore").addHandler(logging.NullHandler())  # The screen says it all.
    status = 1  # For an output that is closed, which is a success for other commands.
    with suppress(BrokenPipeError), inputs.kill_as_interrupt(), ExitStack() as locks:
        if repository is None:
            locks.enter_context(preflight.alone("in this folder", checkout_of(Path.cwd())))
        if file := read_file():
            plan, is_new = plan_import.find_or_add(selection, file, slug)
        else:
            plan, is_new = _stored_plan(selection, name), False
        locks.enter_context(preflight.alone(f"on {plan.slug}", plan.id))
        if branch := Branch(repository, plan) if repository else None:
            key = (branch.repository.git_dir, branch.name)
            locks.enter_context(preflight.alone(f"on the branch {branch.name}", *key))
        store = selection.store
        store.workers.recover()  # First of all, since a killed run's agents may still be writing.
        agent_calls.charge_killed_turns(store, store.tasks.list(plan))
        if file and not is_new:
            plan_import.offer_changes(selection, plan, file, yes=yes)
        tasks = store.tasks.list(plan)
        judged = frozenset(id for task in tasks for id in task.different_from)
        shared = Shared(store, plan, settings, branch, judged=judged)
        preflight.refuse_what_cannot_work(shared, tasks)
        if budget is not None:
            _set_budget(shared, budget)
        if not all(task.finished_at for task in tasks):
            _prepare(shared, tasks, yes=yes)

        def note_on_file() -> str | None:
            is_changed = (now := read_file()) and plan_import.differs(selection, plan, now)
            return f"{name} has changes that this run has not taken." if is_changed else None

        status = run_screen.follow(shared, note_on_file)
    raise click.exceptions.Exit(status)


def _settings(
    *,
    program: Sequence[str],
    agents: Sequence[str],
    checks: Sequence[str],
    no_checks: bool,
    jobs: int,
    worktrees: bool,
    setup: str | None,
    review: bool,
    notify: str | None,
    time_limit: str,
    idle_limit: str,
    capabilities: Sequence[str],
) -> "Settings":
    from planstore.runner.settings import Agent, Settings

    has_worktrees = worktrees or review or jobs > 1
    limits = inputs.duration(time_limit), inputs.duration(idle_limit)
    if not (agents or program):
        raise click.UsageError("give --agent claude, --agent codex, or a program after --")
    if checks and no_checks:
        raise click.UsageError("give --check or --no-checks, not both")
    if setup and not has_worktrees:
        raise click.UsageError("--setup prepares a worktree, so it needs --worktrees or -j")
    if not all((*limits, *map(str.strip, checks))):
        raise click.UsageError("a limit cannot be 0, and a check cannot be empty")
    try:
        lines = [shlex.split(each, posix=os.name != "nt") for each in agents]
    except ValueError as error:
        raise InvalidInput(f"--agent takes a command line: {error}") from None
    found = [Agent.of(words) for words in ([*lines, program] if program else lines)]
    if len({agent.name for agent in found}) < len(found):
        raise click.UsageError("give each agent once; to run several at a time, give -j")
    return Settings(
        found,
        capabilities,
        jobs,
        has_worktrees,
        setup,
        not no_checks,
        checks,
        review,
        notify,
        *limits,
    )


def _stored_plan(selection: Selection, name: str) -> Plan:
    """By its slug, or by the path of a file that is gone."""
    if project := selection.project_if_known:
        path, plans = selection.path_in_project(Path(name)), selection.store.plans.list(project)
        if found := [each for each in plans if name == each.slug or path == each.source_path]:
            return found[-1]
    raise PlanNotFound(f"{name!r} is neither a file nor a plan of this project")


def _set_budget(shared: "Shared", usd: str) -> None:
    """The plan's total cap keeps its limit on tokens, if it has one."""
    budgets, plan = shared.store.budgets, shared.plan
    earlier = {(b.plan_id, b.provider, b.period): b.tokens for b in budgets.list(plan.project_id)}
    tokens = earlier.get((plan.id, None, None))
    budgets.set(plan.project_id, usd=usd.lstrip("$"), tokens=tokens, plan_id=plan, actor=actor())


def _prepare(shared: "Shared", tasks: Sequence[Task], *, yes: bool) -> None:
    """Say what the run will do, and try what it will run."""
    from planstore.cli import run_screen
    from planstore.runner import preflight

    if shared.branch:
        shared.branch.prepare()
    run_screen.introduce(shared, tasks)
    for caution in preflight.cautions(shared, tasks):
        output.say(output.text(caution, "yellow"))
    if error := preflight.try_commands(shared):
        is_check = isinstance(error, CheckFailed)
        what = "--check does not pass, even before any work:" if is_check else "--setup has failed:"
        output.say(output.text(what, "yellow"))
        output.block(str(error))
        if not isinstance(error, CheckFailed):
            raise InvalidState("nothing was run, as a worktree cannot be set up")
        if sys.stdin.isatty():
            confirm("Go on?", yes, undone="run")
        elif error.kind == "not_started" and not yes:
            raise InvalidState("nothing was run; if a task will make that command, give --yes")
    output.say()
