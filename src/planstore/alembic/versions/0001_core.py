"""Projects, plans, tasks, claims, workers, events, messages and spend."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ROW_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# On PostgreSQL, events can commit out of id order, and a reader must not pass one that is still
# to come. So before a transaction draws its first id, it takes a shared lock whose key is the last
# id drawn by anyone. The lock blocks nobody: it is a notice that readers can see in pg_locks.
NEXT_EVENT_ID = """
CREATE FUNCTION planstore_next_event_id(counter regclass) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    flag text := 'planstore.has_logged_' || CAST(counter AS oid);
BEGIN
    IF current_setting(flag, true) IS DISTINCT FROM 'yes' THEN
        PERFORM pg_advisory_xact_lock_shared(
            CAST(CAST(counter AS oid) AS integer),
            CAST(CAST(coalesce(pg_sequence_last_value(counter), 0) AS bit(32)) AS integer)
        );
        PERFORM set_config(flag, 'yes', true);
    END IF;
    RETURN nextval(counter);
END $$
"""
# Every id drawn so far has either settled, or lies above one of those notices. A key holds only
# the low 32 bits of an id, so it is read as a distance behind the last id.
EVENT_HORIZON = """
CREATE FUNCTION planstore_event_horizon(counter regclass) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    drawn bigint := coalesce(pg_sequence_last_value(counter), 0);
BEGIN
    RETURN drawn - (
        SELECT coalesce(max(behind), 0)
        FROM pg_locks, LATERAL (SELECT (drawn - CAST(objid AS bigint)) & 4294967295) AS _ (behind)
        WHERE locktype = 'advisory' AND classid = counter AND objsubid = 2
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND pid IS DISTINCT FROM pg_backend_pid()
            AND behind < 2147483648
    );
END $$
"""


def where(condition: str) -> dict[str, sa.TextClause]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def upgrade() -> None:
    op.create_table(
        "planstore_events",
        sa.Column("id", ROW_NUMBER, nullable=False),
        sa.Column("project_id", sa.Text()),
        sa.Column("plan_id", sa.Text()),
        sa.Column("task_id", sa.Text()),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("stream", sa.Text()),
        sa.Column("actor", sa.Text()),
        sa.Column("occurred_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("payload", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="pk_planstore_events"),
        sqlite_autoincrement=True,
    )
    if op.get_context().dialect.name == "postgresql":
        op.execute(NEXT_EVENT_ID)
        op.execute(EVENT_HORIZON)
        next_id = sa.text("planstore_next_event_id('planstore_events_id_seq')")
        op.alter_column("planstore_events", "id", server_default=next_id)
    op.create_index("ix_planstore_events_project", "planstore_events", ["project_id", "id"])
    op.create_index("ix_planstore_events_task", "planstore_events", ["plan_id", "task_id", "id"])

    op.create_table(
        "planstore_projects",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_seen_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("id", name="pk_planstore_projects"),
    )
    op.create_table(
        "planstore_sessions",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("pid", sa.BigInteger()),
        sa.Column("pid_start_time", sa.Text()),
        sa.Column("host", sa.Text()),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_heartbeat", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("id", name="pk_planstore_sessions"),
    )
    op.create_index("ix_planstore_sessions_ended_at", "planstore_sessions", ["ended_at"])

    op.create_table(
        "planstore_plans",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("slug", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("tags", sa.Text()),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_session_at", sa.DateTime(timezone=True)),
        sa.Column("source_markdown", sa.Text()),
        sa.CheckConstraint(
            "status IN ('draft', 'active', 'paused', 'done', 'failed_partial', "
            "'archived', 'abandoned')",
            name=op.f("ck_planstore_plans_status"),
        ),
        sa.ForeignKeyConstraint(
            ["project_id"],
            ["planstore_projects.id"],
            name="fk_planstore_plans_project_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_planstore_plans"),
        sa.UniqueConstraint("project_id", "slug", name="uq_planstore_plans_project_id_slug"),
    )
    op.create_index("ix_planstore_plans_number", "planstore_plans", ["number"])
    op.create_index("ix_planstore_plans_status", "planstore_plans", ["status"])

    op.create_table(
        "planstore_project_config",
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.Text()),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"],
            ["planstore_projects.id"],
            name="fk_planstore_project_config_project_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("project_id", "key", name="pk_planstore_project_config"),
    )
    op.create_table(
        "planstore_project_identifiers",
        sa.Column("pk", ROW_NUMBER, nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("added_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id"],
            ["planstore_projects.id"],
            name="fk_planstore_project_identifiers_project_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("pk", name="pk_planstore_project_identifiers"),
        sa.UniqueConstraint(
            "value",
            "kind",
            "project_id",
            name="uq_planstore_project_identifiers_value_kind_project_id",
        ),
    )
    op.create_index(
        "ix_planstore_project_identifiers_project_id",
        "planstore_project_identifiers",
        ["project_id"],
    )
    op.create_index(
        "uq_planstore_project_identifiers_owner",
        "planstore_project_identifiers",
        ["kind", "value"],
        unique=True,
        **where("kind != 'git_root_commit'"),
    )

    op.create_table(
        "planstore_tasks",
        sa.Column("pk", ROW_NUMBER, nullable=False),
        sa.Column("plan_id", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("priority", sa.BigInteger(), nullable=False),
        sa.Column("parallel_group", sa.BigInteger()),
        sa.Column("sequence_ordinal", sa.BigInteger()),
        sa.Column("parent_task_id", sa.Text()),
        sa.Column("origin", sa.String(32), nullable=False),
        sa.Column("requires_approval", sa.Boolean(), nullable=False),
        sa.Column("approved_at", sa.DateTime(timezone=True)),
        sa.Column("attempts", sa.BigInteger(), nullable=False),
        sa.Column("retry_count", sa.BigInteger(), nullable=False),
        sa.Column("reclaim_count", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("unmet_dependencies", sa.BigInteger(), nullable=False),
        sa.Column("level", sa.BigInteger(), nullable=False),
        sa.Column("sort_ordinal", sa.BigInteger(), nullable=False),
        sa.Column("claimed_by_session", sa.Text()),
        sa.Column("claimed_by_worker_id", sa.Text()),
        sa.Column("resources", sa.Text()),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("acceptance", sa.Text()),
        sa.Column("input", sa.Text()),
        sa.Column("evidence", sa.Text()),
        sa.CheckConstraint(
            "status IN ('pending', 'ready', 'ready_pending_approval', 'running', 'blocked', "
            "'done', 'failed', 'skipped', 'decomposed', 'cancelled')",
            name=op.f("ck_planstore_tasks_status"),
        ),
        sa.ForeignKeyConstraint(
            ["plan_id", "parent_task_id"],
            ["planstore_tasks.plan_id", "planstore_tasks.id"],
            name="fk_planstore_tasks_plan_id_parent_task_id",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.ForeignKeyConstraint(
            ["plan_id"],
            ["planstore_plans.id"],
            name="fk_planstore_tasks_plan_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("pk", name="pk_planstore_tasks"),
        sa.UniqueConstraint("plan_id", "id", name="uq_planstore_tasks_plan_id_id"),
    )
    op.create_index(
        "ix_planstore_tasks_children",
        "planstore_tasks",
        ["parent_task_id", "plan_id"],
        **where("parent_task_id IS NOT NULL"),
    )
    op.create_index(
        "ix_planstore_tasks_claimable",
        "planstore_tasks",
        ["plan_id", sa.literal_column("priority DESC"), "sort_ordinal", "pk"],
        **where("status IN ('pending', 'ready') AND unmet_dependencies = 0"),
    )
    op.create_index(
        "ix_planstore_tasks_status", "planstore_tasks", ["status", "plan_id", "unmet_dependencies"]
    )

    op.create_table(
        "planstore_dependencies",
        sa.Column("task_pk", ROW_NUMBER, nullable=False),
        sa.Column("depends_on_pk", ROW_NUMBER, nullable=False),
        sa.Column("spawned", sa.Boolean(), nullable=False),
        sa.CheckConstraint(
            "task_pk != depends_on_pk", name=op.f("ck_planstore_dependencies_not_itself")
        ),
        sa.ForeignKeyConstraint(
            ["depends_on_pk"],
            ["planstore_tasks.pk"],
            name="fk_planstore_dependencies_depends_on_pk",
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["task_pk"],
            ["planstore_tasks.pk"],
            name="fk_planstore_dependencies_task_pk",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("task_pk", "depends_on_pk", name="pk_planstore_dependencies"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "ix_planstore_dependencies_depends_on_pk", "planstore_dependencies", ["depends_on_pk"]
    )

    op.create_table(
        "planstore_messages",
        sa.Column("id", ROW_NUMBER, nullable=False),
        sa.Column("task_pk", ROW_NUMBER, nullable=False),
        sa.Column("worker_id", sa.Text()),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("occurred_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("content", sa.Text()),
        sa.ForeignKeyConstraint(
            ["task_pk"],
            ["planstore_tasks.pk"],
            name="fk_planstore_messages_task_pk",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_planstore_messages"),
    )
    op.create_index("ix_planstore_messages_task_pk", "planstore_messages", ["task_pk"])

    op.create_table(
        "planstore_workers",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("provider", sa.Text(), nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("native_fanout", sa.Boolean(), nullable=False),
        sa.Column("pid", sa.BigInteger()),
        sa.Column("pid_start_time", sa.Text()),
        sa.Column("assigned_task_pk", ROW_NUMBER),
        sa.Column("stale_after", sa.BigInteger(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_heartbeat", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True)),
        sa.Column("crashed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["assigned_task_pk"],
            ["planstore_tasks.pk"],
            name="fk_planstore_workers_assigned_task_pk",
            ondelete="SET NULL",
        ),
        sa.ForeignKeyConstraint(
            ["session_id"],
            ["planstore_sessions.id"],
            name="fk_planstore_workers_session_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_planstore_workers"),
    )
    op.create_index(
        "ix_planstore_workers_assigned",
        "planstore_workers",
        ["assigned_task_pk"],
        **where("assigned_task_pk IS NOT NULL"),
    )
    op.create_index("ix_planstore_workers_ended_at", "planstore_workers", ["ended_at"])
    op.create_index("ix_planstore_workers_session_id", "planstore_workers", ["session_id"])

    op.create_table(
        "planstore_claims",
        sa.Column("pk", ROW_NUMBER, nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("task_pk", ROW_NUMBER, nullable=False),
        sa.Column("attempt", sa.BigInteger(), nullable=False),
        sa.Column("worker_id", sa.Text(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("claimed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True)),
        sa.Column("outcome", sa.String(32)),
        sa.Column("reason", sa.Text()),
        sa.CheckConstraint(
            "(ended_at IS NULL) = (outcome IS NULL)",
            name=op.f("ck_planstore_claims_ended_with_outcome"),
        ),
        sa.ForeignKeyConstraint(
            ["task_pk"],
            ["planstore_tasks.pk"],
            name="fk_planstore_claims_task_pk",
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["worker_id"], ["planstore_workers.id"], name="fk_planstore_claims_worker_id"
        ),
        sa.PrimaryKeyConstraint("pk", name="pk_planstore_claims"),
        sa.UniqueConstraint("task_pk", "attempt", name="uq_planstore_claims_task_pk_attempt"),
        sa.UniqueConstraint("token", name="uq_planstore_claims_token"),
    )
    op.create_index("ix_planstore_claims_worker", "planstore_claims", ["worker_id", "ended_at"])
    op.create_index(
        "uq_planstore_claims_live",
        "planstore_claims",
        ["task_pk"],
        unique=True,
        **where("ended_at IS NULL"),
    )

    op.create_table(
        "planstore_spend",
        sa.Column("id", ROW_NUMBER, nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("plan_id", sa.Text()),
        sa.Column("task_id", sa.Text()),
        sa.Column("claim_pk", ROW_NUMBER),
        sa.Column("worker_id", sa.Text()),
        sa.Column("provider", sa.Text(), nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("cost_nano_usd", sa.BigInteger()),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cached_tokens", sa.BigInteger(), nullable=False),
        sa.Column("key", sa.Text()),
        sa.Column("occurred_at", sa.DateTime(timezone=True), nullable=False),
        sa.CheckConstraint("cost_nano_usd >= 0", name=op.f("ck_planstore_spend_cost_not_negative")),
        sa.ForeignKeyConstraint(
            ["claim_pk"],
            ["planstore_claims.pk"],
            name="fk_planstore_spend_claim_pk",
            ondelete="SET NULL",
        ),
        sa.ForeignKeyConstraint(
            ["project_id"],
            ["planstore_projects.id"],
            name="fk_planstore_spend_project_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_planstore_spend"),
    )
    op.create_index(
        "ix_planstore_spend_claim", "planstore_spend", ["claim_pk"], **where("claim_pk IS NOT NULL")
    )
    op.create_index("ix_planstore_spend_project", "planstore_spend", ["project_id", "occurred_at"])
    op.create_index(
        "uq_planstore_spend_key",
        "planstore_spend",
        ["key", "project_id"],
        unique=True,
        **where('"key" IS NOT NULL'),
    )


def downgrade() -> None:
    op.drop_table("planstore_spend")
    op.drop_table("planstore_claims")
    op.drop_table("planstore_workers")
    op.drop_table("planstore_messages")
    op.drop_table("planstore_dependencies")
    op.drop_table("planstore_tasks")
    op.drop_table("planstore_project_identifiers")
    op.drop_table("planstore_project_config")
    op.drop_table("planstore_plans")
    op.drop_table("planstore_sessions")
    op.drop_table("planstore_projects")
    op.drop_table("planstore_events")
    if op.get_context().dialect.name == "postgresql":
        op.execute("DROP FUNCTION planstore_next_event_id, planstore_event_horizon")
