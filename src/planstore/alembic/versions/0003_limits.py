"""Limits on work: budgets and holds, delays, resources, provider pauses and pruning."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ROW_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
READY = "status IN ('pending', 'ready') AND unmet_dependencies = 0"
CLAIMABLE = f"{READY} AND not_before IS NULL"


def where(condition: str) -> dict[str, sa.TextClause]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def index_queue(condition: str) -> None:
    columns = ["plan_id", sa.literal_column("priority DESC"), "sort_ordinal", "pk"]
    op.drop_index("ix_planstore_tasks_claimable", "planstore_tasks")
    op.create_index("ix_planstore_tasks_claimable", "planstore_tasks", columns, **where(condition))


def upgrade() -> None:
    op.create_table(
        "planstore_budgets",
        sa.Column("pk", ROW_NUMBER, nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("provider", sa.Text()),
        sa.Column("plan_id", sa.Text()),
        sa.Column("period", sa.String(32)),
        sa.Column("nano_usd", sa.BigInteger()),
        sa.Column("tokens", sa.BigInteger()),
        sa.Column("counted_from", sa.DateTime(timezone=True)),
        sa.Column("spent_nano_usd", sa.BigInteger(), nullable=False),
        sa.Column("spent_tokens", sa.BigInteger(), nullable=False),
        sa.CheckConstraint("period IN ('day', 'month')", name=op.f("ck_planstore_budgets_period")),
        sa.ForeignKeyConstraint(
            ["plan_id"],
            ["planstore_plans.id"],
            name="fk_planstore_budgets_plan_id",
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["project_id"],
            ["planstore_projects.id"],
            name="fk_planstore_budgets_project_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("pk", name="pk_planstore_budgets"),
    )
    op.create_index("ix_planstore_budgets_project_id", "planstore_budgets", ["project_id"])
    op.create_index(
        "ix_planstore_budgets_plan",
        "planstore_budgets",
        ["plan_id"],
        **where("plan_id IS NOT NULL"),
    )
    op.create_table(
        "planstore_provider_pauses",
        sa.Column("provider", sa.Text(), nullable=False),
        sa.Column("until", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("provider", name="pk_planstore_provider_pauses"),
    )

    for name in ("reserved_nano_usd", "reserved_tokens"):
        hold = sa.Column(name, sa.BigInteger(), nullable=False, server_default=sa.text("0"))
        op.add_column("planstore_claims", hold)
    op.create_index(
        "ix_planstore_claims_reserving",
        "planstore_claims",
        ["task_pk"],
        **where("ended_at IS NULL AND (reserved_nano_usd > 0 OR reserved_tokens > 0)"),
    )

    pruning = sa.Column("pruning", sa.Boolean(), nullable=False, server_default=sa.false())
    op.add_column("planstore_plans", pruning)

    op.add_column("planstore_tasks", sa.Column("not_before", sa.DateTime(timezone=True)))
    index_queue(f"({CLAIMABLE}) IS TRUE")
    for name, columns, condition in [
        ("delayed", ["plan_id", "not_before"], "not_before IS NOT NULL"),
        ("wanting", ["plan_id"], f"({CLAIMABLE} AND resources IS NOT NULL) IS TRUE"),
        ("holding", ["project_id"], "status = 'running' AND resources IS NOT NULL"),
    ]:
        op.create_index(
            f"ix_planstore_tasks_{name}", "planstore_tasks", columns, **where(condition)
        )


def downgrade() -> None:
    for name in ("holding", "wanting", "delayed"):
        op.drop_index(f"ix_planstore_tasks_{name}", "planstore_tasks")
    index_queue(READY)
    op.drop_column("planstore_tasks", "not_before")
    op.drop_column("planstore_plans", "pruning")
    op.drop_index("ix_planstore_claims_reserving", "planstore_claims")
    op.drop_column("planstore_claims", "reserved_tokens")
    op.drop_column("planstore_claims", "reserved_nano_usd")
    op.drop_table("planstore_provider_pauses")
    op.drop_table("planstore_budgets")
