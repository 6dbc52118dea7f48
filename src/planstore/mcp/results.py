"""What the tools give back. Each result is bounded, since it takes room in a model's context."""

from collections.abc import Callable, Sequence
from functools import partial

from planstore import Explanation, Plan, Progress, Task, TaskContext
from planstore.display import escaping, views
from planstore.display.views import View

MOST_TASKS = 25
#: Lengths as JSON, in characters. They keep a result under 40,000, from which clients cut it.
USUAL_CONTEXT, LONGEST_CONTEXT, LONGEST_ERROR, _LONGEST_NOTES = 16_000, 28_000, 1000, 8000

_MOST_PLANS = 10
_LONGEST_LINE = 200
#: For the words that say what was cut.
_LONGEST_MARK = 50


def page(
    plans: Sequence[Plan],
    progress_of: Callable[[Plan], Progress],
    tasks: Sequence[Task],
    offset: int,
) -> View:
    """The first of the plans, and the first of the tasks from `offset` on."""
    slugs = {plan.id: plan.slug for plan in plans}
    return {
        "plans": [_plan_line(plan, progress_of(plan)) for plan in plans[:_MOST_PLANS]],
        "more_plans": len(plans[_MOST_PLANS:]),
        "tasks": [_task_line(slugs.get(task.plan_id), task) for task in tasks[:MOST_TASKS]],
        "next_offset": offset + MOST_TASKS if len(tasks) > MOST_TASKS else None,
    }


def details(context: TaskContext, why: Explanation | None, max_chars: int) -> View:
    """A task with its context."""
    return {
        "plan": context.plan.slug,
        "task": context.task.id,
        "status": context.task.status,
        "why": why and shortened(why.message, LONGEST_ERROR),
        "context": markdown(context, max_chars),
    }


def markdown(context: TaskContext, max_chars: int) -> str:
    """A task's context."""
    return _fitted(context.as_markdown, min(max_chars, LONGEST_CONTEXT))


def notes(texts: Sequence[str]) -> list[str]:
    """People's notes, or if they are very long, their start."""
    if len(escaping.compact_json(texts)) <= _LONGEST_NOTES:
        return list(texts)
    return [shortened("\n\n".join(texts), _LONGEST_NOTES), "show_task has the rest."]


def shortened(text: str, max_chars: int) -> str:
    """The start of a text."""
    return _fitted(partial(views.shortened, text), max_chars)


def _fitted(cut_to: Callable[[int], str], most: int) -> str:
    """Line breaks, quotes and control characters take more room in JSON."""
    length = most
    while (size := len(escaping.compact_json(text := cut_to(length)))) > most + _LONGEST_MARK:
        length = length * most // size
    return text


def _plan_line(plan: Plan, progress: Progress) -> View:
    return {
        "plan": plan.slug,
        "title": shortened(plan.title, _LONGEST_LINE),
        "status": plan.status,
        "done": views.done_count(progress),
        "total": progress.total,
    }


def _task_line(slug: str | None, task: Task) -> View:
    return {
        "plan": slug,
        "task": task.id,
        "status": task.status,
        "unmet_dependencies": task.unmet_dependencies,
        "description": shortened(task.description, _LONGEST_LINE),
    }
