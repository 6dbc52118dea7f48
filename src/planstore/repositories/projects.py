"""Projects."""

import builtins
import os
from collections.abc import Iterable
from pathlib import Path

from planstore.core import arguments, lookups
from planstore.core.arguments import ProjectRef
from planstore.core.projects import folders, registry
from planstore.records import (
    Fingerprint,
    Project,
    validation,
)
from planstore.repositories.base import Repository, writes


class Projects(Repository):
    """`store.projects`. A project is a code base, which is recognised by its fingerprints."""

    @writes
    def create(self, name: str, fingerprints: Iterable[Fingerprint] = ()) -> Project:
        """Create a project. For a folder, `ensure` is the call to use.

        Raises:
            InvalidState: A path or remote among the fingerprints is another project's.
            InvalidInput: The name is blank, or a fingerprint is malformed.
        """
        name, checked = validation.text(name, "name"), registry.checked_fingerprints(fingerprints)
        with self._db.write() as tx:
            return registry.create(tx, name, checked)

    def resolve(self, fingerprints: Iterable[Fingerprint]) -> Project | None:
        """The project that these fingerprints identify, or None.

        Raises:
            InvalidInput: A fingerprint is malformed.
        """
        checked = registry.checked_fingerprints(fingerprints)
        with self._db.read(snapshot=True) as tx:
            id = registry.resolve(tx, checked)
            return None if id is None else registry.by_id.one(tx, id)

    @writes
    def ensure(self, directory: str | os.PathLike[str], *, name: str | None = None) -> Project:
        """The project in a folder, which is created, as `name` or after the folder, if it is new.

        Raises:
            InvalidInput: `directory` is not a folder.
            InvalidState: git cannot start, is killed, or refuses to read the repository, as when
                another user owns it.
        """
        found = registry.checked_fingerprints(folders.fingerprints(directory))
        if name is None:
            folder = found[0].value
            name = Path(folder).name.strip() or folder
        name = validation.text(name, "name")
        with self._db.write() as tx:
            return registry.ensure(tx, name, found)

    def get(self, id: ProjectRef) -> Project:
        """One project.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        id = arguments.project(id)
        with self._db.read() as tx:
            return registry.by_id.one(tx, lookups.project(tx, id))

    @writes
    def add_identifiers(
        self, id: ProjectRef, fingerprints: Iterable[Fingerprint]
    ) -> builtins.list[Fingerprint]:
        """Give a project more fingerprints. Returns those refused for being another project's.

        A fingerprint of your own kind is tried after the remote, and before the path.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        id, checked = arguments.project(id), registry.checked_fingerprints(fingerprints)
        with self._db.write() as tx:
            registry.lock_fingerprints(tx)
            return registry.add_fingerprints(tx, lookups.project(tx, id), checked)

    @writes
    def touch(self, id: ProjectRef) -> None:
        """Set the project's `last_seen_at` to now.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        id = arguments.project(id)
        with self._db.write() as tx:
            registry.mark_seen.one(tx, lookups.project(tx, id), tx.now)

    def path(self, id: ProjectRef) -> str | None:
        """The folder in which the project was seen last, or None.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        id = arguments.project(id)
        with self._db.read() as tx:
            return registry.last_path.first(tx, lookups.project(tx, id))

    def list(self) -> builtins.list[Project]:
        """Every project, oldest first."""
        with self._db.read() as tx:
            return registry.oldest_first.all(tx)
