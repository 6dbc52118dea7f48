"""What recovery knows of processes, and the retry policy of a claim with a deadline."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

ROW_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("planstore_claims", sa.Column("retry_policy", sa.Text()))
    op.add_column("planstore_workers", sa.Column("machine", sa.Text()))
    op.create_table(
        "planstore_agent_processes",
        sa.Column("pk", ROW_NUMBER, nullable=False),
        sa.Column("claim_pk", ROW_NUMBER, nullable=False),
        sa.Column("machine", sa.Text(), nullable=False),
        sa.Column("pid", sa.BigInteger(), nullable=False),
        sa.Column("pid_start_time", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("pk", name="pk_planstore_agent_processes"),
        sa.ForeignKeyConstraint(
            ["claim_pk"],
            ["planstore_claims.pk"],
            name="fk_planstore_agent_processes_claim_pk",
            ondelete="CASCADE",
        ),
        sa.UniqueConstraint(
            "claim_pk", "pid", "pid_start_time", name="uq_planstore_agent_processes_process"
        ),
    )
    op.create_index(
        "ix_planstore_agent_processes_machine", "planstore_agent_processes", ["machine"]
    )


def downgrade() -> None:
    op.drop_table("planstore_agent_processes")
    op.drop_column("planstore_workers", "machine")
    op.drop_column("planstore_claims", "retry_policy")
