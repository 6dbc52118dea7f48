from alembic import context

from planstore.db.migrations import run_environment
from planstore.models import Base

run_environment(context, Base.metadata)
