"""Where plans and tasks came from, and which prerequisites can no longer run."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

WAITING = "('pending', 'ready', 'ready_pending_approval')"
WAITING_PREREQUISITE = sa.text(
    "(is_prerequisite IS TRUE AND (unmet_dependencies > 0 OR failed_ancestor IS NOT NULL)) IS TRUE"
)
OF_TASK = "event.plan_id = planstore_tasks.plan_id AND event.task_id = planstore_tasks.id"

# Nothing says which done tasks were ticked. If all count as ticked, no old tick passes for new.
MARK_TICKED = "UPDATE planstore_tasks SET listing = 'ticked' WHERE status = 'done'"
# Both `tasks.create` and a sync logged `task.created`. A sync then logged how many it had added, so
# that many events before a `plan.synced` are the list's. All others may be of hand-made tasks.
MARK_UNLISTED = """
UPDATE planstore_tasks SET listing = 'unlisted' WHERE (plan_id, id) IN (
    SELECT created.plan_id, created.task_id
    FROM (
        SELECT plan_id, task_id, next_sync,
            row_number() OVER (PARTITION BY plan_id, next_sync ORDER BY id DESC) AS steps_before
        FROM (
            SELECT id, plan_id, task_id, kind,
                min(CASE kind WHEN 'plan.synced' THEN id END)
                    OVER (PARTITION BY plan_id ORDER BY id DESC) AS next_sync
            FROM planstore_events WHERE kind IN ('task.created', 'plan.synced')
        ) AS log
        WHERE kind = 'task.created'
    ) AS created
    LEFT JOIN planstore_events AS sync
        ON sync.id = created.next_sync AND substr(sync.payload, 2, 7) = '"added"'
    WHERE created.steps_before > coalesce(CAST({added} AS bigint), 0)
)
"""
#: The number in a payload that begins `{"added":3`. SQLite's CAST reads the leading digits.
ADDED = {
    "sqlite": "substr(sync.payload, 10)",
    "postgresql": "substring(substr(sync.payload, 10) FROM '^[0-9]{1,9}')",
}
# An operator may have given the same reason, but only a sync's event contains this other one.
# `replace` tests for that, since an offline script would double the % of a LIKE.
MARK_REMOVED = f"""
UPDATE planstore_tasks SET listing = 'removed'
WHERE status = 'cancelled' AND reason = 'removed from the plan' AND (
    SELECT replace(payload, '"reason":"the plan was edited"', '') <> payload
    FROM planstore_events AS event
    WHERE {OF_TASK} AND kind = 'task.cancelled'
    ORDER BY event.id DESC LIMIT 1
)
"""
MARK_PREREQUISITES = """
UPDATE planstore_tasks SET is_prerequisite = true
WHERE pk IN (SELECT depends_on_pk FROM planstore_dependencies WHERE spawned)
"""
FIND_FAILED_ANCESTORS = f"""
UPDATE planstore_tasks SET failed_ancestor = (
    WITH RECURSIVE needed (pk, id, status) AS (
        SELECT planstore_tasks.pk, planstore_tasks.id, planstore_tasks.status
        UNION
        SELECT target.pk, target.id, target.status
        FROM needed
        JOIN planstore_dependencies AS edge ON edge.task_pk = needed.pk AND NOT edge.spawned
        JOIN planstore_tasks AS target ON target.pk = edge.depends_on_pk
        WHERE needed.status IN {WAITING}
    )
    SELECT min(id) FROM needed WHERE status = 'failed'
)
WHERE is_prerequisite AND unmet_dependencies > 0 AND status IN {WAITING}
    AND plan_id IN (SELECT plan_id FROM planstore_tasks WHERE status = 'failed')
"""
EDGES_TO_UNREACHABLE = """
FROM planstore_dependencies AS edge
JOIN planstore_tasks AS target ON target.pk = edge.depends_on_pk
WHERE edge.spawned AND target.failed_ancestor IS NOT NULL
"""


def recount_spawners(sign: str) -> None:
    """Count the spawned edges to unreachable tasks as met (`-`), or as unmet again (`+`)."""
    spawners = f"SELECT edge.task_pk {EDGES_TO_UNREACHABLE}"
    op.execute(f"""
        UPDATE planstore_tasks SET unmet_dependencies = unmet_dependencies {sign} (
            SELECT count(*) {EDGES_TO_UNREACHABLE} AND edge.task_pk = planstore_tasks.pk
        )
        WHERE pk IN ({spawners})
    """)
    op.execute(f"""
        UPDATE planstore_runs SET status = (
            SELECT CASE unmet_dependencies WHEN 0 THEN 'queued' ELSE 'waiting' END
            FROM planstore_tasks WHERE planstore_tasks.pk = planstore_runs.task_pk
        )
        WHERE status IN ('waiting', 'queued') AND task_pk IN ({spawners})
    """)


def upgrade() -> None:
    op.add_column("planstore_plans", sa.Column("source_path", sa.Text()))
    for column in (
        sa.Column("listing", sa.String(32), nullable=False, server_default="listed"),
        sa.Column("is_prerequisite", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("failed_ancestor", sa.Text()),
        sa.Column("last_listed", sa.Text()),
    ):
        op.add_column("planstore_tasks", column)
    op.create_index(
        "ix_planstore_tasks_prerequisites",
        "planstore_tasks",
        ["plan_id"],
        sqlite_where=WAITING_PREREQUISITE,
        postgresql_where=WAITING_PREREQUISITE,
    )
    for statement in (
        MARK_TICKED,
        MARK_UNLISTED.format(added=ADDED[op.get_context().dialect.name]),
        MARK_REMOVED,
        MARK_PREREQUISITES,
        FIND_FAILED_ANCESTORS,
    ):
        op.execute(statement)
    recount_spawners("-")


def downgrade() -> None:
    op.drop_index("ix_planstore_tasks_prerequisites", "planstore_tasks")
    recount_spawners("+")
    if op.get_context().dialect.name == "postgresql":
        op.execute("SET CONSTRAINTS ALL IMMEDIATE")  # A table with checks pending cannot change.
    for name in ("last_listed", "failed_ancestor", "is_prerequisite", "listing"):
        op.drop_column("planstore_tasks", name)
    op.drop_column("planstore_plans", "source_path")
