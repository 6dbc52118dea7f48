"""A project's settings."""

from typing import Any

from planstore.core import arguments
from planstore.core.arguments import ProjectRef
from planstore.core.projects import registry
from planstore.records import validation
from planstore.repositories.base import Repository, writes


class Config(Repository):
    """`store.config`: JSON values by key, for each project."""

    def get(self, project_id: ProjectRef) -> dict[str, Any]:
        """All of a project's settings.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        project_id = arguments.project(project_id)
        with self._db.read() as tx:
            return registry.settings(tx, project_id)

    @writes
    def set(self, project_id: ProjectRef, key: str, value: Any) -> None:
        """Add or replace a setting.

        Raises:
            ProjectNotFound: The id is unknown.
            InvalidInput: `value` is not JSON.
        """
        project_id, key = arguments.project(project_id), validation.identifier(key, "key")
        encoded = validation.document(value, "value")
        with self._db.write() as tx:
            registry.store_setting(tx, project_id, key, encoded)

    @writes
    def delete(self, project_id: ProjectRef, key: str) -> bool:
        """Remove a setting. False if there was none.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        project_id, key = arguments.project(project_id), validation.identifier(key, "key")
        with self._db.write() as tx:
            return registry.remove_setting(tx, project_id, key)
