"""Find a project's reservations without reading other projects'."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

INDEX = "ix_planstore_claims_reserving"
RESERVING = sa.text("ended_at IS NULL AND (reserved_nano_usd > 0 OR reserved_tokens > 0)")


def index_reservations(*columns: str) -> None:
    op.drop_index(INDEX, "planstore_claims")
    where = {"sqlite_where": RESERVING, "postgresql_where": RESERVING}
    op.create_index(INDEX, "planstore_claims", columns, **where)


def upgrade() -> None:
    # Stored claims keep NULL, which has them looked at for every project.
    op.add_column("planstore_claims", sa.Column("reserved_in", sa.Text(), nullable=True))
    index_reservations("reserved_in")


def downgrade() -> None:
    index_reservations("task_pk")
    op.drop_column("planstore_claims", "reserved_in")
