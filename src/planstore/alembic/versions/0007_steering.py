"""Questions, what a reopened task remembers, and the index by which tasks are found."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

TIME = sa.DateTime(timezone=True)
ROW_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# A task whose last block was a request for context has an open question.
FILL_QUESTIONS = """
INSERT INTO planstore_questions (task_pk, attempt, asked_at, text)
SELECT pk, attempts, updated_at, coalesce(reason, description) FROM planstore_tasks AS task
WHERE status = 'blocked' AND 'task.context_requested' = (
    SELECT kind FROM planstore_events
    WHERE plan_id = task.plan_id AND task_id = task.id
        AND kind IN ('task.blocked', 'task.context_requested')
    ORDER BY id DESC LIMIT 1
)
ORDER BY pk
"""
# An earlier revision cannot read these values.
FORGET_OUTCOMES = """
UPDATE planstore_claims SET outcome = 'released' WHERE outcome IN ('sent_back', 'reopened')
"""
FORGET_TICKS = """
UPDATE planstore_tasks SET listing = 'listed' WHERE listing = 'ticked_while_running'
"""


def where(condition: str) -> dict[str, sa.TextClause]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def run_pending_checks() -> None:
    """PostgreSQL cannot alter a table while updates earlier in the transaction await a check."""
    if op.get_context().dialect.name == "postgresql":
        for mode in ("IMMEDIATE", "DEFERRED"):
            op.execute(f"SET CONSTRAINTS fk_planstore_tasks_plan_id_parent_task_id {mode}")


def upgrade() -> None:
    run_pending_checks()
    op.create_table(
        "planstore_questions",
        sa.Column("pk", ROW_NUMBER, nullable=False),
        sa.Column("task_pk", ROW_NUMBER, nullable=False),
        sa.Column("attempt", sa.BigInteger(), nullable=False),
        sa.Column("asked_at", TIME, nullable=False),
        sa.Column("answered_at", TIME),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("answer", sa.Text()),
        sa.PrimaryKeyConstraint("pk", name="pk_planstore_questions"),
        sa.ForeignKeyConstraint(
            ["task_pk"],
            ["planstore_tasks.pk"],
            name="fk_planstore_questions_task_pk",
            ondelete="CASCADE",
        ),
    )
    op.create_index("ix_planstore_questions_task_pk", "planstore_questions", ["task_pk"])
    op.create_index(
        "uq_planstore_questions_unanswered",
        "planstore_questions",
        ["task_pk"],
        unique=True,
        **where("answer IS NULL"),
    )
    op.add_column("planstore_claims", sa.Column("evidence", sa.Text()))
    for column in (
        sa.Column("send_back_count", sa.BigInteger(), nullable=False, server_default=sa.text("0")),
        sa.Column("attempts_before_reopening", sa.BigInteger()),
        sa.Column("reviewer_providers", sa.Text()),
        sa.Column("unapplied_changes", sa.Text()),
    ):
        op.add_column("planstore_tasks", column)
    op.create_index(
        "ix_planstore_tasks_findable",
        "planstore_tasks",
        ["plan_id", "pk"],
        **where("(pk > 0) IS TRUE"),
    )
    op.execute(FILL_QUESTIONS)


def downgrade() -> None:
    op.execute(FORGET_OUTCOMES)
    op.execute(FORGET_TICKS)
    run_pending_checks()
    op.drop_index("ix_planstore_tasks_findable", "planstore_tasks")
    for name in (
        "unapplied_changes",
        "reviewer_providers",
        "attempts_before_reopening",
        "send_back_count",
    ):
        op.drop_column("planstore_tasks", name)
    op.drop_column("planstore_claims", "evidence")
    op.drop_table("planstore_questions")
