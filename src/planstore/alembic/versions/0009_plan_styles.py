"""How a plan's file was read, so that an update reads it in the same way."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("planstore_plans", sa.Column("source_style", sa.Text()))
    op.add_column("planstore_plans", sa.Column("source_tag", sa.Text()))


def downgrade() -> None:
    op.drop_column("planstore_plans", "source_tag")
    op.drop_column("planstore_plans", "source_style")
