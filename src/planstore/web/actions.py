"""What a person can do from a page."""

from collections.abc import Mapping

from planstore import InvalidInput, InvalidState, PlanStatus, Store
from planstore.display import views
from planstore.web import seen
from planstore.web.rendering import link

#: For each action on a plan: the statuses that it takes, and the one that it sets.
_PLAN_ACTIONS = {
    "pause": ((PlanStatus.ACTIVE, PlanStatus.PAUSED), PlanStatus.PAUSED),
    "resume": (views.OPEN_PLANS, PlanStatus.ACTIVE),
}


def perform(store: Store, where: Mapping[str, str], form: Mapping[str, str], actor: str) -> str:
    """Do what a form asks, and give the address of the page that shows the result."""
    action, text = form.get("do", ""), form.get("text", "").replace("\r\n", "\n").strip()
    if action in _PLAN_ACTIONS:
        plan, (takes, status) = store.plans.get(where.get("plan", "")), _PLAN_ACTIONS[action]
        if plan.status not in takes:
            raise InvalidState(f"{plan.slug} is {plan.status}")
        store.plans.set_status(plan, status, actor=actor)
        return link("/plan", plan=plan.id)

    task = store.tasks.get(where.get("plan", ""), where.get("task", ""))
    key, shown = (task.plan_id, task.id), form.get("shown", "")
    if action in ("answer", "comment") and not text:
        raise InvalidInput(f"write your {action} first")
    match action:
        case "approve":
            seen.refuse_if_stale(shown, seen.of_task(task), "approve it")
            if not store.tasks.approve(*key, note=text or None, seen=task, actor=actor):
                raise InvalidState(f"{task.id} no longer waits for approval")
        case "answer":
            why = store.plans.explain(task.plan_id, task_ids=[task.id]).get(task.id)
            if why is None or why.question is None:
                raise InvalidState(f"{task.id} no longer has a question")
            seen.refuse_if_stale(shown, seen.of_question(why.question), "answer")
            store.tasks.answer(*key, text, question=why.question, actor=actor)
        case "comment":
            store.messages.append(*key, "operator", text, actor=actor)
        case "requeue":
            store.tasks.requeue(*key, note=text or None, actor=actor)
        case "skip":
            store.tasks.skip(*key, reason=text or None, actor=actor)
        case "cancel":
            store.tasks.cancel(*key, reason=text or None, actor=actor)
        case _:
            raise InvalidInput("there is no such action")
    return link("/task", plan=task.plan_id, task=task.id)
