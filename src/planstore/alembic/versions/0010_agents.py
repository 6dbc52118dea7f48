"""More kinds of tokens in a charge, and the transcripts and usage reports of agents' SDKs."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

ROW_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
UTC_TIME = sa.DateTime(timezone=True)


def owned_by(table: str, column: str, owner: str) -> sa.ForeignKeyConstraint:
    name = f"fk_{table}_{column}"
    return sa.ForeignKeyConstraint([column], [f"{owner}.pk"], name=name, ondelete="CASCADE")


def upgrade() -> None:
    for name in ("cache_write_tokens", "reasoning_tokens"):
        count = sa.Column(name, sa.BigInteger(), nullable=False, server_default=sa.text("0"))
        op.add_column("planstore_spend", count)
    estimated = sa.Column("estimated", sa.Boolean(), nullable=False, server_default=sa.false())
    op.add_column("planstore_spend", estimated)

    op.create_table(
        "planstore_transcripts",
        sa.Column("pk", ROW_NUMBER, nullable=False),
        sa.Column("run_pk", ROW_NUMBER, nullable=False),
        sa.Column("vendor", sa.Text(), nullable=False),
        sa.Column("conversation_id", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("subpath", sa.Text(), nullable=False),
        sa.Column("attempt", sa.BigInteger(), nullable=False),
        sa.Column("leaf_id", sa.Text()),
        sa.Column("has_messages", sa.Boolean(), nullable=False),
        sa.Column("batch_digest", sa.Text()),
        sa.Column("updated_at", UTC_TIME, nullable=False),
        sa.PrimaryKeyConstraint("pk", name="pk_planstore_transcripts"),
        owned_by("planstore_transcripts", "run_pk", "planstore_runs"),
    )
    op.create_index("ix_planstore_transcripts_run_pk", "planstore_transcripts", ["run_pk"])

    op.create_table(
        "planstore_usage_reports",
        sa.Column("pk", ROW_NUMBER, nullable=False),
        sa.Column("task_pk", ROW_NUMBER, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("attempt", sa.BigInteger(), nullable=False),
        sa.Column("conversation_id", sa.Text(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("usages", sa.Text()),
        sa.PrimaryKeyConstraint("pk", name="pk_planstore_usage_reports"),
        owned_by("planstore_usage_reports", "task_pk", "planstore_tasks"),
        sa.UniqueConstraint("task_pk", "key", name="uq_planstore_usage_reports_task_pk_key"),
    )


def downgrade() -> None:
    op.drop_table("planstore_usage_reports")
    op.drop_table("planstore_transcripts")
    for name in ("estimated", "reasoning_tokens", "cache_write_tokens"):
        op.drop_column("planstore_spend", name)
