"""The sample store that each release leaves in `tests/frozen/<commit>/`."""

import dataclasses
import hashlib
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import psycopg
from sqlalchemy import make_url

from planstore import Claim, EventPayload, TaskSpec
from planstore.db import schema

from support.commands import ROOT
from support.filled import fill

#: Oldest first, as a later release has more revisions or the same.
RELEASES = sorted(
    (path.parent for path in ROOT.glob("tests/frozen/*/revisions.json")),
    key=lambda release: len((release / "revisions.json").read_text()),
)

#: The list that the plan "edited" was last synced with.
LISTED = [
    TaskSpec("ticked", "Ticked", done=True),
    TaskSpec("first", "First", input={"force": 1}),
    TaskSpec("second", "Second", depends_on=["first"]),
    TaskSpec("vetoed", "Vetoed"),
    TaskSpec("appended", "Appended", depends_on=["second"]),
]
REMOVED = TaskSpec("removed", "Removed")


def write(store):
    """Rows in every table, a live claim with an open run, and plans that have a past."""
    claim = fill(store)
    project_id, worker_id = claim.project_id, claim.worker_id
    store.workers.pause("codex", datetime(9000, 1, 1, tzinfo=UTC))  # Commands use the real clock.

    plan = store.plans.create(project_id, "edited", "Edited", tasks=[*LISTED[:-1], REMOVED])
    store.plans.sync(plan.id, LISTED)
    store.tasks.create(plan.id, TaskSpec("follow-up", "Follow up", depends_on=["ticked"]))
    store.tasks.cancel(plan.id, "vetoed", reason="removed from the plan")

    tasks = [
        TaskSpec("base", "Base"),
        TaskSpec("needed", "Needed", depends_on=["base"]),
        TaskSpec("spawner", "Spawner"),
        TaskSpec("asker", "Asker"),
        TaskSpec("large", "Large"),
    ]
    plan = store.plans.create(project_id, "worked", "Implementation Plan", tasks=tasks)
    base, spawner, asker, large = store.claims.batch(worker_id, plan.id, limit=4)
    store.runs.start(spawner)
    store.claims.spawn(spawner, depends_on=["needed"])
    store.claims.fail(base, "red", max_retries=0)
    store.claims.block(asker, EventPayload(reason="Which?", needs_context=["port"]))
    store.claims.decompose(large, [TaskSpec("piece", "Piece")])
    store.claims.complete(store.claims.take(worker_id, plan.id, "piece"), {"tests": "green"})
    _write_a_steered_plan(store, project_id, claim.session_id)


def _write_a_steered_plan(store, project_id, session_id):
    """It has a review that sent work back, a milestone, an edit by hand and two questions."""
    tasks = [
        TaskSpec("write", "Write", labels=["api"], resources=["docs"]),
        TaskSpec("review", "Review", different_from=["write"], requires=["browser"]),
        TaskSpec("stage", "Stage", depends_on=["review"], milestone=True),
        TaskSpec("later", "Later", start_after=datetime(9000, 1, 1, tzinfo=UTC), time_limit=60),
    ]
    plan = store.plans.create(project_id, "steered", "Steered", tasks=tasks)
    author = store.workers.create(session_id, "claude")
    reviewer = store.workers.create(session_id, "gemini", capabilities=["browser"])
    store.claims.complete(store.claims.next(author, plan), {"draft": 1})
    store.claims.send_back(store.claims.next(reviewer, plan), ["write"], "Too long")
    store.claims.ask(store.claims.next(author, plan), "How long?")
    store.tasks.answer(plan, "write", "A page")
    store.claims.ask(store.claims.next(author, plan), "Which page?")
    store.tasks.update(plan, "later", description="Much later")
    store.workers.reclaim(reviewer)


def read(store):
    """What the reading calls say, in JSON's types."""
    (project,) = store.projects.list()
    found = {
        "project": project,
        "path": store.projects.path(project.id),
        "config": store.config.get(project.id),
        "sessions": store.sessions.list(),
        "workers": store.workers.list(),
        "pauses": store.workers.pauses(),
        "limits": store.workers.limits(),
        "budgets": store.budgets.list(project.id),
        "spend": store.spend.summary(project.id),
        "events": store.events.after(None),
    }
    for plan in store.plans.list():
        found[plan.slug] = {"plan": plan, "edges": store.tasks.dependencies(plan.id)}
        for task in store.tasks.list(plan.id):
            runs = store.runs.list(plan.id, task.id)
            found[f"{plan.slug} {task.id}"] = {
                "task": task,
                "claims": store.claims.list(plan.id, task.id),
                "attempts": store.tasks.attempts(plan.id, task.id),
                "messages": store.messages.list(plan.id, task.id),
                "runs": runs,
                "forks": [store.forks.suspended(run.id) for run in runs],
                "frames": [
                    store.frames.chain(run.id, leaf)
                    for run in runs
                    for leaf in store.frames.leaves(run.id)
                ],
            }
    return json.loads(json.dumps(found, default=_plain))


def thaw(release, url):
    """Fill an empty database with what the release wrote, as that database dumped it."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(make_url(url).database)) as database:
            database.executescript((release / "sqlite.sql").read_text())
    else:
        with psycopg.connect(url) as database:
            database.execute((release / "postgres.sql").read_text())


def revision_hashes():
    files = sorted(schema.SCRIPTS.glob("versions/*.py"))
    return {file.name: hashlib.sha256(file.read_text().encode()).hexdigest() for file in files}


def _plain(value):
    if not dataclasses.is_dataclass(value):
        return str(value)
    left_out = ("token", "task") if isinstance(value, Claim) else ()  # Tokens are random.
    names = (field.name for field in dataclasses.fields(value))
    return {name: getattr(value, name) for name in names if name not in left_out}
