"""The run ledger: runs, step executions, wire frames and forks."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ROW_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def where(condition: str) -> dict[str, sa.TextClause]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def upgrade() -> None:
    op.create_table(
        "planstore_runs",
        sa.Column("pk", ROW_NUMBER, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("task_pk", ROW_NUMBER, nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("first_attempt", sa.BigInteger(), nullable=False),
        sa.Column("last_attempt", sa.BigInteger()),
        sa.Column("current_step_id", sa.Text()),
        sa.Column("rewind_to", sa.Text()),
        sa.Column("max_cost_nano_usd", sa.BigInteger()),
        sa.Column("outcome", sa.Text()),
        sa.Column("finished_by_holder", sa.Boolean(), nullable=False),
        sa.Column("compacted", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True)),
        sa.Column("input", sa.Text()),
        sa.Column("prefixes", sa.Text()),
        sa.Column("receipt", sa.Text()),
        sa.CheckConstraint(
            "(status = 'finished') = (finished_at IS NOT NULL)",
            name=op.f("ck_planstore_runs_finished_with_time"),
        ),
        sa.CheckConstraint(
            "status IN ('running', 'suspended', 'waiting', 'queued', 'finished')",
            name=op.f("ck_planstore_runs_status"),
        ),
        sa.ForeignKeyConstraint(
            ["task_pk"],
            ["planstore_tasks.pk"],
            name="fk_planstore_runs_task_pk",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("pk", name="pk_planstore_runs"),
        sa.UniqueConstraint("id", name="uq_planstore_runs_id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_planstore_runs_task_pk", "planstore_runs", ["task_pk"])
    op.create_index(
        "uq_planstore_runs_live",
        "planstore_runs",
        ["task_pk"],
        unique=True,
        **where("finished_at IS NULL"),
    )

    op.create_table(
        "planstore_forks",
        sa.Column("pk", ROW_NUMBER, nullable=False),
        sa.Column("run_pk", ROW_NUMBER, nullable=False),
        sa.Column("fork_id", sa.Text(), nullable=False),
        sa.Column("epoch", sa.BigInteger(), nullable=False),
        sa.Column("parent_execution_id", sa.Text(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("suspended_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("stack", sa.Text()),
        sa.Column("data", sa.Text()),
        sa.CheckConstraint(
            "status IN ('suspended', 'resumed', 'aborted')", name=op.f("ck_planstore_forks_status")
        ),
        sa.ForeignKeyConstraint(
            ["run_pk"],
            ["planstore_runs.pk"],
            name="fk_planstore_forks_run_pk",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("pk", name="pk_planstore_forks"),
        sa.UniqueConstraint(
            "run_pk", "fork_id", "epoch", name="uq_planstore_forks_run_pk_fork_id_epoch"
        ),
    )
    op.create_table(
        "planstore_step_executions",
        sa.Column("pk", ROW_NUMBER, nullable=False),
        sa.Column("run_pk", ROW_NUMBER, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("step_id", sa.Text(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("rewound", sa.Boolean(), nullable=False),
        sa.Column("executable_id", sa.Text()),
        sa.Column("input_message_id", sa.Text()),
        sa.Column("digest", sa.Text()),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("base_checkpoint", sa.Text()),
        sa.Column("head_checkpoint", sa.Text()),
        sa.Column("output", sa.Text()),
        sa.Column("telemetry", sa.Text()),
        sa.Column("stack", sa.Text()),
        sa.CheckConstraint(
            "status IN ('running', 'suspended', 'interrupted', 'completed', 'failed')",
            name=op.f("ck_planstore_step_executions_status"),
        ),
        sa.ForeignKeyConstraint(
            ["run_pk"],
            ["planstore_runs.pk"],
            name="fk_planstore_step_executions_run_pk",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("pk", name="pk_planstore_step_executions"),
        sa.UniqueConstraint("run_pk", "id", name="uq_planstore_step_executions_run_pk_id"),
    )
    op.create_table(
        "planstore_wire_frames",
        sa.Column("pk", ROW_NUMBER, nullable=False),
        sa.Column("run_pk", ROW_NUMBER, nullable=False),
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.Column("parent_id", sa.Text()),
        sa.Column("vendor", sa.Text(), nullable=False),
        sa.Column("prefix_digest", sa.Text()),
        sa.Column("digest", sa.Text()),
        sa.Column("tombstones", sa.Text()),
        sa.Column("canonical", sa.Text()),
        sa.Column("raw", sa.LargeBinary()),
        sa.ForeignKeyConstraint(
            ["run_pk", "parent_id"],
            ["planstore_wire_frames.run_pk", "planstore_wire_frames.message_id"],
            name="fk_planstore_wire_frames_run_pk_parent_id",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.ForeignKeyConstraint(
            ["run_pk"],
            ["planstore_runs.pk"],
            name="fk_planstore_wire_frames_run_pk",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("pk", name="pk_planstore_wire_frames"),
        sa.UniqueConstraint(
            "run_pk", "message_id", name="uq_planstore_wire_frames_run_pk_message_id"
        ),
    )
    op.create_index(
        "ix_planstore_wire_frames_children", "planstore_wire_frames", ["parent_id", "run_pk"]
    )

    has_runs = sa.Column("has_runs", sa.Boolean(), nullable=False, server_default=sa.false())
    op.add_column("planstore_tasks", has_runs)
    op.add_column("planstore_spend", sa.Column("run_pk", sa.BigInteger()))
    op.create_index(
        "ix_planstore_spend_run", "planstore_spend", ["run_pk"], **where("run_pk IS NOT NULL")
    )


def downgrade() -> None:
    op.drop_index("ix_planstore_spend_run", "planstore_spend")
    op.drop_column("planstore_spend", "run_pk")
    op.drop_column("planstore_tasks", "has_runs")
    op.execute("UPDATE planstore_claims SET outcome = 'released' WHERE outcome = 'spawned'")
    op.drop_table("planstore_wire_frames")
    op.drop_table("planstore_step_executions")
    op.drop_table("planstore_forks")
    op.drop_table("planstore_runs")
