"""Tickets."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "tickets",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("plan_id", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["plan_id", "task_id"],
            ["planstore_tasks.plan_id", "planstore_tasks.id"],
            name="fk_tickets_task",
        ),
    )


def downgrade() -> None:
    op.drop_table("tickets")
