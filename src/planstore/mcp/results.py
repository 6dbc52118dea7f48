"""What the tools give back. Each result is bounded, since it takes room in a model's context."""

from collections.abc import Callable, Sequence

from planstore import Explanation, Plan, Progress, Task, TaskContext
from planstore.display import views
from planstore.display.views import View

MOST_TASKS = 25
#: Lengths, in characters.
USUAL_CONTEXT, LONGEST_CONTEXT, LONGEST_ERROR = 16_000, 60_000, 1000

_MOST_PLANS = 10
_LONGEST_LINE = 200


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
        "why": why and views.shortened(why.message, LONGEST_ERROR),
        "context": context.as_markdown(max_chars),
    }


def _plan_line(plan: Plan, progress: Progress) -> View:
    return {
        "plan": plan.slug,
        "title": views.shortened(plan.title, _LONGEST_LINE),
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
        "description": views.shortened(task.description, _LONGEST_LINE),
    }
