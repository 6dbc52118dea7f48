"""What `planstore run` shows: before the work, as it goes, and at its end."""

import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from rich.text import Text

from planstore import AttentionItem, Event, EventKind, Progress, Task
from planstore.cli import budgets, output, plan_import
from planstore.cli.report import Report
from planstore.display import units, views
from planstore.runner.attempt import STAGE
from planstore.runner.notifier import Notifier
from planstore.runner.run import News, Run
from planstore.runner.state import Shared, work_in

_UNFINISHED, _INTERRUPTED = 1, 130
_LABEL_WIDTH = 9
_SECONDS_BETWEEN_COUNTS = 2
#: The word for each event that ends an attempt. `attention` says what has no word here.
_ENDINGS: dict[str, str | None] = {
    EventKind.WORKER_COMPLETED: "done",
    EventKind.TASK_FAILED: "retrying",
    EventKind.TASK_TIMED_OUT: "timed_out",
    EventKind.TASK_RELEASED: "released",
    EventKind.TASK_RECLAIMED: "released",
    EventKind.TASK_CANCELLED: "cancelled",
    EventKind.TASK_REOPENED: "reopened",
    EventKind.TASK_FAILED_TERMINAL: None,
    EventKind.TASK_BLOCKED: None,
}
_STEERING: dict[str, str] = {
    EventKind.TASK_APPROVED: "approved",
    EventKind.TASK_ANSWERED: "answered",
    EventKind.TASK_REQUEUED: "requeued",
    EventKind.TASK_SKIPPED: "skipped",
    EventKind.TASK_MARKED_DONE: "done",
}


class _Running(NamedTuple):
    agent: str
    stage: str
    began: float
    description: str


def introduce(shared: Shared, tasks: Sequence[Task]) -> None:
    """Say what the run will do, and which commands it will run."""
    plan, settings, branch = shared.plan, shared.settings, shared.branch
    work = work_in(tasks)
    place = "this folder, one task at a time"
    if branch:
        place = f"worktrees, {settings.jobs} at a time, merged into the branch {branch.name}"
        if ahead := branch.commits_ahead():
            place += f", which has {units.count(ahead, 'commit')} already"
    caps = shared.store.budgets.list(plan.project_id)
    caps = [each for each in caps if each.plan_id in (None, plan.id)]
    limits = map(units.length_of_time, (settings.time_limit, settings.idle_limit))
    rows = [
        *(("Agent", shlex.join([agent.name, *agent.argv[1:]])) for agent in settings.agents),
        ("Works in", place),
        *[("Review", "of each change, before it is merged")] * settings.has_review,
        ("Limits", "{} for an agent, and {} of silence".format(*limits)),
        *(("Budget", f"{row[2]} ({row[0]})") for row in budgets.table_rows(caps, {})),
        *[("Budget", "none; to cap the spend, give --budget")] * (not caps),
        *[("Setup", f"$ {settings.setup}")] * bool(settings.setup),
        *(("Check", f"$ {command}") for command in settings.checks),
        *[("Notify", f"$ {settings.notify}")] * bool(settings.notify),
    ]
    output.say(output.text(plan.slug, "bold"), f"has {units.count(len(work), 'task')} to do.")
    for label, value in rows:
        output.say(output.text(f"  {label:<9}", "dim"), value)
    if settings.runs_checks:
        plan_import.list_commands("The plan has", {t.id: t.check.get("command") for t in work})


def follow(shared: Shared, last_note: Callable[[], str | None]) -> int:
    """Do the work, show it, and give the exit status."""
    run, screen = Run(shared), _Screen(shared)
    notifier = Notifier(shared.settings.notify, output.warn)
    status, end = _UNFINISHED, {"kind": "end", "plan": shared.plan.slug, "succeeded": False}
    try:
        try:
            with run.working() as ticks, output.footer() as show_footer:
                for news in ticks:
                    for item in (each for each in news if isinstance(each, AttentionItem)):
                        notifier.send(views.jsonable(item) | {"plan": shared.plan.slug})
                    with suppress(*views.OUTAGES):
                        screen.tell(news)
                        if output.is_terminal():
                            show_footer(screen.footer())
        except KeyboardInterrupt:
            status, run.why_stopped = _INTERRUPTED, "it was interrupted; run it again to go on"
        progress = shared.store.plans.progress(shared.plan)
        if views.done_count(progress) == progress.total:
            status, run.why_stopped = 0, None
        why = run.why_stopped and f"The run has stopped: {run.why_stopped.rstrip('.')}."
        message = " ".join(filter(None, (f"{_totals(shared, progress)}.", why, last_note())))
        end |= {"succeeded": not status, "message": message}
        # Of a login or of credit, the message has said more than the pause does.
        stuck = [i for i in run.stuck() if status and i.about not in shared.locked_out.values()]
        _conclude(shared, message, stuck)
    except Exception as error:
        end["message"] = f"The run has ended with an error: {error}"
        raise
    finally:
        notifier.close(end)
    return status


def _totals(shared: Shared, progress: Progress) -> str:
    words = f"{views.done_count(progress):,} of {units.count(progress.total, 'task')} done"
    total = shared.store.spend.summary(shared.plan.project_id, "plan").get(shared.plan.id)
    if total and total.cost_usd is not None:
        words += f", {units.dollars(total.cost_usd)} spent"
    if total and total.unpriced:
        words += f", {units.count(total.unpriced, 'charge')} of unknown cost"
    return words


def _conclude(shared: Shared, message: str, stuck: Sequence[AttentionItem]) -> None:
    """The report covers the plan's earlier runs too, since one that was killed printed none."""
    plan = shared.plan
    output.say()
    output.say(output.text(f"{plan.slug}:", "bold"), message)
    Report(shared.store, plan.project_id, plan, None, stuck).draw()
    lines = ["Then run the plan again."] * bool(stuck)
    if (branch := shared.branch) and branch.commits_ahead():
        lines.append(
            f"The work is on the branch {branch.name}. To take it: git merge {branch.name}"
        )
    for worktree in branch.worktrees() if branch else ():
        lines.append(f"The worktree of {worktree.notes.task_id} is kept: {worktree.top}")
    for line in ["", *lines] if lines else ():
        output.say(line)


class _Screen:
    """A line for each change, and for a terminal, who is doing what."""

    def __init__(self, shared: Shared) -> None:
        self._shared, self._store = shared, shared.store
        self._running: dict[str, _Running] = {}
        self._totals, self._count_at = Text(), 0.0

    def tell(self, news: Sequence[News]) -> None:
        for each in news:
            if isinstance(each, Event):
                self._tell_event(each)
            elif isinstance(each, AttentionItem):
                _say(None, "waiting" if len(each.kind) > _LABEL_WIDTH else each.kind, each.message)
                output.say(output.text(f"{'':10}$ {each.command}", "dim"))
            else:
                _say(None, "waiting", f"The store is unavailable: {each}")

    def footer(self) -> list[Text]:
        if (now := time.monotonic()) >= self._count_at:
            progress = self._store.plans.progress(self._shared.plan)
            bar = output.bar(views.done_count(progress), progress.total)
            self._totals = Text.assemble(bar, "  ", output.text(_totals(self._shared, progress)))
            self._count_at = now + _SECONDS_BETWEEN_COUNTS
        rows = (
            f"  {timedelta(seconds=int(now - began))}  {stage:<9}  {id}  {agent}  {description}"
            for id, (agent, stage, began, description) in self._running.items()
        )
        return [Text(), self._totals, *(output.text(row, "cyan") for row in rows)]

    def _tell_event(self, event: Event) -> None:
        id, payload = event.task_id or "", event.payload if isinstance(event.payload, dict) else {}
        word, detail = _STEERING.get(event.kind), ""
        if event.kind == STAGE:
            word, agent, detail = payload["stage"], payload["agent"], payload["detail"]
            if ran := self._running.get(id):
                began, summary = ran.began, ran.description
            else:
                began, summary = (
                    time.monotonic(),
                    views.title(self._store.tasks.get(self._shared.plan, id)),
                )
            self._running[id] = _Running(agent, word, began, summary)
            if word in ("working", "reviewing"):
                detail = f"{agent}: {summary}"
        elif event.kind in _ENDINGS:
            word, ran = _ENDINGS[event.kind], self._running.pop(id, None)
            detail = views.gist(payload.get("reason") or "")
            if word == "done":
                detail = ran.description if ran else ""
            self._count_at = 0
        if word:
            _say(event.occurred_at, word, f"{id}  {detail}".strip())


def _say(moment: datetime | None, word: str, what: str) -> None:
    clock = f"{(moment or datetime.now(UTC)).astimezone():%H:%M:%S} "
    label = output.status(word)
    label.pad_right(max(_LABEL_WIDTH - len(word), 0))
    output.say(output.text(clock, "dim"), label, views.shortened(what, 500))
