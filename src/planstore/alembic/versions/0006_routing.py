"""Who may take a task, when and for how long; providers' limits; milestones."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

TIME = sa.DateTime(timezone=True)
NULLABLE_TASK_COLUMNS = {
    "start_after": TIME,
    "time_limit": sa.BigInteger(),
    "started_at": TIME,
    "finished_at": TIME,
    "awaited_start": TIME,
    "excluded_providers": sa.Text(),
    "requires": sa.Text(),
    "providers": sa.Text(),
    "different_from": sa.Text(),
    "labels": sa.Text(),
}
WAS_IN_QUEUE = "status IN ('pending', 'ready') AND unmet_dependencies = 0 AND not_before IS NULL"
IS_IN_QUEUE = f"{WAS_IN_QUEUE} AND awaited_start IS NULL"
SETTLED = "('done', 'skipped', 'decomposed', 'failed', 'cancelled')"

FILL_TIMES = f"""
UPDATE planstore_tasks SET
    started_at = (SELECT min(claimed_at) FROM planstore_claims WHERE task_pk = planstore_tasks.pk),
    finished_at = CASE WHEN status IN {SETTLED} THEN updated_at END
WHERE attempts > 0 OR status IN {SETTLED}
"""
# An earlier revision has no such outcome, and cannot read it.
FORGET_TIMEOUTS = "UPDATE planstore_claims SET outcome = 'reaped' WHERE outcome = 'timed_out'"


def create_index(table: str, name: str, columns: list[str], condition: str) -> None:
    where = {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}
    terms = [sa.text(column) if " " in column else column for column in columns]
    op.create_index(f"ix_planstore_{table}_{name}", f"planstore_{table}", terms, **where)


def drop_index(table: str, name: str) -> None:
    op.drop_index(f"ix_planstore_{table}_{name}", f"planstore_{table}")


def index_queues(grouped_by: list[str], in_queue: str) -> None:
    drop_index("tasks", "claimable")
    drop_index("tasks", "wanting")
    in_order = [*grouped_by, "priority DESC", "sort_ordinal", "pk"]
    create_index("tasks", "claimable", in_order, f"({in_queue}) IS TRUE")
    create_index("tasks", "wanting", ["plan_id"], f"({in_queue} AND resources IS NOT NULL) IS TRUE")


def run_pending_checks() -> None:
    """PostgreSQL cannot alter a table while updates earlier in the transaction await a check."""
    if op.get_context().dialect.name == "postgresql":
        for mode in ("IMMEDIATE", "DEFERRED"):
            op.execute(f"SET CONSTRAINTS fk_planstore_tasks_plan_id_parent_task_id {mode}")


def upgrade() -> None:
    run_pending_checks()
    op.create_table(
        "planstore_provider_limits",
        sa.Column("provider", sa.Text(), nullable=False),
        sa.Column("max_claims", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("provider", name="pk_planstore_provider_limits"),
    )
    op.add_column("planstore_workers", sa.Column("capabilities", sa.Text()))
    op.add_column("planstore_claims", sa.Column("deadline", TIME))
    for column in (
        sa.Column("milestone", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("ticked_early", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("routing", sa.Text(), nullable=False, server_default=""),
        *(sa.Column(name, type) for name, type in NULLABLE_TASK_COLUMNS.items()),
    ):
        op.add_column("planstore_tasks", column)
    create_index("claims", "deadline", ["deadline"], "ended_at IS NULL AND deadline IS NOT NULL")
    create_index("tasks", "awaiting", ["plan_id", "awaited_start"], "awaited_start IS NOT NULL")
    index_queues(["plan_id", "routing"], IS_IN_QUEUE)
    op.execute(FILL_TIMES)


def downgrade() -> None:
    op.execute(FORGET_TIMEOUTS)
    run_pending_checks()
    index_queues(["plan_id"], WAS_IN_QUEUE)
    drop_index("tasks", "awaiting")
    drop_index("claims", "deadline")
    for name in (*NULLABLE_TASK_COLUMNS, "routing", "ticked_early", "milestone"):
        op.drop_column("planstore_tasks", name)
    op.drop_column("planstore_claims", "deadline")
    op.drop_column("planstore_workers", "capabilities")
    op.drop_table("planstore_provider_limits")
