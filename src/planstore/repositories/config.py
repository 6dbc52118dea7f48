"""A project's settings."""

from typing import Any

from sqlalchemy import bindparam, delete, insert, select, update

from planstore import validation
from planstore.core import lookups
from planstore.models import ProjectConfig
from planstore.repositories.base import Repository, retried

_IN_PROJECT = ProjectConfig.project_id == bindparam("project")
_IS_SETTING = _IN_PROJECT & (ProjectConfig.key == bindparam("name"))
_GET = select(ProjectConfig.key, ProjectConfig.value).where(_IN_PROJECT)
_INSERT = insert(ProjectConfig)
_UPDATE = update(ProjectConfig).where(_IS_SETTING)
_DELETE = delete(ProjectConfig).where(_IS_SETTING)


class Config(Repository):
    """`store.config`: JSON values by key, for each project."""

    def get(self, project_id: str) -> dict[str, Any]:
        """All of a project's settings.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        with self._db.read() as tx:
            rows = tx.all(_GET, project=lookups.project(tx, project_id))
        return {row.key: row.value for row in sorted(rows, key=lambda row: row.key)}

    @retried
    def set(self, project_id: str, key: str, value: Any) -> None:
        """Add or replace a setting.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidInput: `value` is not JSON.
        """
        key, encoded = validation.identifier(key, "key"), validation.document(value, "value")
        with self._db.write() as tx:
            lookups.project(tx, project_id, lock=True)
            values = {"value": encoded, "updated_at": tx.now}
            if not tx.run(_UPDATE, project=project_id, name=key, **values).rowcount:
                tx.run(_INSERT, project_id=project_id, key=key, **values)

    @retried
    def delete(self, project_id: str, key: str) -> bool:
        """Remove a setting. False if there was none.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        key = validation.identifier(key, "key")
        with self._db.write() as tx:
            return bool(tx.run(_DELETE, project=lookups.project(tx, project_id), name=key).rowcount)
