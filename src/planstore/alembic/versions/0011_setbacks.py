"""Tasks' setbacks, why a provider or a loop is held up, and what unknown costs count as."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

UTC_TIME = sa.DateTime(timezone=True)
HAS_SETBACK = (
    "outage_count > 0 OR reclaim_count >= 2 OR wanted_tokens IS NOT NULL OR held_until IS NOT NULL"
)
INDEXES = {
    "ix_planstore_tasks_set_back": (
        "plan_id",
        f"(status IN ('pending', 'ready') AND ({HAS_SETBACK})) IS TRUE",
    ),
    "ix_planstore_tasks_held": ("held_until", "held_until IS NOT NULL"),
}


def count(name: str) -> sa.Column:
    return sa.Column(name, sa.BigInteger(), nullable=False, server_default=sa.text("0"))


def new_columns() -> dict[str, list[sa.Column]]:
    return {
        "planstore_tasks": [
            count("give_back_count"),
            count("outage_count"),
            count("own_outage_count"),
            sa.Column("outage_since", UTC_TIME),
            count("steps_counted"),
            sa.Column("wanted_nano_usd", sa.BigInteger()),
            sa.Column("wanted_tokens", sa.BigInteger()),
            sa.Column("held_until", UTC_TIME),
        ],
        "planstore_provider_pauses": [
            sa.Column("reason", sa.Text()),
            sa.Column("outage_at", UTC_TIME),
            count("outage_count"),
        ],
        "planstore_workers": [
            sa.Column("slowed_at", UTC_TIME),
            sa.Column("slowed_by", sa.Text()),
        ],
        "planstore_spend": [sa.Column("assumed_nano_usd", sa.BigInteger())],
        "planstore_budgets": [
            count("assumed_nano_usd"),
            sa.Column("refused_nano_usd", sa.BigInteger()),
            sa.Column("refused_tokens", sa.BigInteger()),
        ],
    }


def run_pending_checks() -> None:
    """PostgreSQL cannot alter a table while updates earlier in the transaction await a check."""
    if op.get_context().dialect.name == "postgresql":
        op.execute("SET CONSTRAINTS ALL IMMEDIATE")
        op.execute("SET CONSTRAINTS ALL DEFERRED")


def upgrade() -> None:
    run_pending_checks()
    for table, columns in new_columns().items():
        for column in columns:
            op.add_column(table, column)
    for name, (column, condition) in INDEXES.items():
        where = sa.text(condition)
        op.create_index(
            name, "planstore_tasks", [column], sqlite_where=where, postgresql_where=where
        )


def downgrade() -> None:
    # Earlier versions cannot read the new outcomes. Both gave the task back and used no retry.
    op.execute(
        "UPDATE planstore_claims SET outcome = 'released' "
        "WHERE outcome IN ('provider_unavailable', 'over_budget')"
    )
    op.execute("UPDATE planstore_budgets SET counted_from = NULL WHERE assumed_nano_usd > 0")
    for name in INDEXES:
        op.drop_index(name, "planstore_tasks")
    for table, columns in new_columns().items():
        for column in columns:
            op.drop_column(table, column.name)
