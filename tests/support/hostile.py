"""Text that must stay text, in every place where it can be stored."""

from planstore import ProviderUnavailable, TaskSpec
from planstore.testing import LogChunkFactory

MARKUP = "\"'><evil onload=x></svg></title></textarea>{{7*7}}\x1b[2J\u202e"


def write_everywhere(store, text, name):
    """Put a text in every field that a plan or an agent can write, or if it is an id, a name."""
    project, data = store.projects.create(text), {name: text, "detail": [text]}
    store.projects.create(name)
    lists = dict.fromkeys(("resources", "labels"), (name,))
    fields = {"acceptance": {"command": text, "file_exists": text} | data, "input": data, **lists}
    ids = [f"{n}{name}" for n in range(7)]
    specs = [TaskSpec(id, text, **fields) for id in ids[:4]] + [
        TaskSpec(ids[4], text, requires_approval=True, parent_task_id=ids[0], **fields),
        TaskSpec(ids[5], text, different_from=ids[:4], **fields),
        TaskSpec(ids[6], text, requires=[name], providers=[name], **fields),
    ]
    plan = store.plans.create(project, name, text, tasks=specs, status="active")
    store.budgets.set(project, usd=100, provider=name, plan_id=plan)
    worker = store.workers.create(store.sessions.create(name).id, name, model=name)
    for id, end in zip(
        ids,
        (
            lambda claim: store.claims.complete(claim, data),
            lambda claim: store.claims.fail(claim, text, max_retries=0),
            lambda claim: store.claims.ask(claim, text, wait=0),
            lambda claim: store.claims.fail(claim, ProviderUnavailable(text)),
        ),
        strict=False,
    ):
        claim = store.claims.take(worker, plan, id)
        LogChunkFactory(claim=claim, text=text)
        store.messages.append(plan, id, name, data)
        store.spend.record(project, name, model=name, cost_usd=1, claim=claim)
        end(claim)
    return plan
