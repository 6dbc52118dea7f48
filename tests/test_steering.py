"""One plan is reviewed, questioned, edited and synced while it runs."""

from planstore import Store
from planstore.markdown import parse_plan

from support.processes import eventually, in_thread
from support.watching import all_events

PLAN = """
# Ship the exporter

1. Write the exporter

   ```ralph-task
   {"id": "write"}
   ```

2. Review the exporter

   ```ralph-task
   {"id": "review", "differentFrom": ["write"]}
   ```

3. Release to PyPI [approval]

   ```ralph-task
   {"id": "release"}
   ```
"""
NOTES = ["Quote the commas.", "# Approved\nNo: escape the quotes too."]


def line(event):
    about = event.payload or {}
    details = [about[key] for key in ("reason", "question", "answer", "commit") if key in about]
    if event.kind == "task.updated":
        details = list(about)
    return (event.task_id, event.kind, *details)


def test_a_plan_is_steered_and_the_log_tells_all_of_it(store, url, clock):
    parsed, project = parse_plan(PLAN), store.projects.create("App")
    plan = store.plans.create(project, "ship", "Ship", tasks=parsed.tasks, status="active")
    session, claims = store.sessions.create("supervisor"), store.claims
    author, reviewer = (store.workers.create(session.id, name) for name in ("claude", "codex"))
    assert store.tasks.approve(plan, "release", actor="ops")

    claims.complete(claims.next(author), {"commit": "a1"})
    for round, note in enumerate(NOTES, 1):
        assert claims.next(author) is None
        review = claims.next(reviewer)
        assert [each.evidence for each in claims.context(review).dependencies] == [
            {"commit": f"a{round}"}
        ]
        assert claims.send_back(review, ["write"], note)

        assert claims.next(reviewer) is None
        rework = claims.next(author)
        context = claims.context(rework)
        assert [message.content for message in context.messages] == NOTES[:round]
        assert all(f"> {words}\n" in context.as_markdown() + "\n" for words in note.splitlines())
        if round == 2:
            asking = in_thread(claims.ask, rework, "Double them, or use a backslash?", wait=60)
            with Store.open(url, clock=clock) as elsewhere:
                eventually(lambda: elsewhere.plans.explain(plan)["write"].question)
                elsewhere.tasks.answer(plan, "write", "Double them", actor="ops")
            assert asking.result() == "Double them"
        claims.complete(rework, {"commit": f"a{round + 1}"})

    edited = store.tasks.update(plan, "release", description="Release to TestPyPI", actor="ops")
    assert (edited.status, edited.approved_at) == ("ready_pending_approval", None)
    claims.complete(claims.next(reviewer))
    assert claims.next(author) is None

    changes = store.plans.sync(plan, parse_plan(PLAN + "\n4. Announce it\n").tasks)
    assert (changes.added, changes.changed, changes.regated) == (["0.3"], {}, [])
    assert claims.next(author) is None
    assert store.tasks.approve(plan, "release", note="TestPyPI is right", actor="ops")
    release = claims.next(author)
    assert release.task.description == "Release to TestPyPI"
    claims.complete(release)

    attempts = store.tasks.attempts(plan, "write")
    assert [each.evidence["commit"] for each in attempts] == ["a1", "a2", "a3"]
    events = [event for event in all_events(store, project) if event.kind != "message.added"]
    assert [line(event) for event in events] == [
        (None, "plan.created"),
        ("release", "task.approved"),
        ("write", "task.claimed"),
        ("write", "worker.completed", "a1"),
        ("review", "task.claimed"),
        ("write", "task.reopened", NOTES[0]),
        ("review", "task.released", f"sent back 'write': {NOTES[0]}"),
        ("write", "task.claimed"),
        ("write", "worker.completed", "a2"),
        ("review", "task.claimed"),
        ("write", "task.reopened", NOTES[1]),
        ("review", "task.released", f"sent back 'write': {NOTES[1]}"),
        ("write", "task.claimed"),
        ("write", "task.question", "Double them, or use a backslash?"),
        ("write", "task.answered", "Double them, or use a backslash?", "Double them"),
        ("write", "worker.completed", "a3"),
        ("release", "task.updated", "description", "approved_at"),
        ("release", "task.requeued", "the task was edited"),
        ("review", "task.claimed"),
        ("review", "worker.completed"),
        ("release", "task.approval_needed"),
        ("0.3", "task.created"),
        (None, "plan.synced"),
        ("release", "task.approved", "TestPyPI is right"),
        ("release", "task.claimed"),
        ("release", "worker.completed"),
    ]
    (edit,) = (event for event in events if event.kind == "task.updated")
    assert (edit.actor, edit.payload["description"]["to"]) == ("ops", "Release to TestPyPI")
