"""Projects."""

import builtins
import os
from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import bindparam, insert, select, update

from planstore import identity, models, validation
from planstore.core import lookups
from planstore.core.projects import identifying
from planstore.core.record_columns import PROJECT
from planstore.db.database import Transaction
from planstore.db.sql import constant
from planstore.errors import InvalidState
from planstore.models import ProjectIdentifier
from planstore.records import Fingerprint, FingerprintKind, Project
from planstore.repositories.base import Repository, retried

_IS_PROJECT = models.Project.id == bindparam("project")
_INSERT = insert(models.Project).returning(*PROJECT.columns)
_UPDATE = update(models.Project).where(_IS_PROJECT).returning(*PROJECT.columns)
_GET = PROJECT.select().where(_IS_PROJECT)
_LIST = PROJECT.select().order_by(models.Project.created_at, models.Project.id)
_PATH = (
    select(ProjectIdentifier.value)
    .where(
        ProjectIdentifier.project_id == bindparam("project"),
        ProjectIdentifier.kind == constant(FingerprintKind.ABS_PATH),
    )
    .order_by(ProjectIdentifier.pk.desc())
    .limit(1)
)


class Projects(Repository):
    """`store.projects`."""

    @retried
    def create(self, name: str, fingerprints: Iterable[Fingerprint] = ()) -> Project:
        """Create a project. For a folder, `ensure` is the call to use.

        Raises:
            InvalidState: A path or remote among the fingerprints is another project's.
            InvalidInput: The name is blank, or a fingerprint is malformed.
        """
        name, signs = validation.text(name, "name"), identifying.checked(fingerprints)
        with self._db.write() as tx:
            identifying.lock(tx)
            project = _create(tx, name)
            for taken in identifying.add(tx, project.id, signs):
                raise InvalidState(
                    f"the {taken.kind} {taken.value!r} is another project's; "
                    "use projects.resolve() or projects.ensure()"
                )
            return project

    def resolve(self, fingerprints: Iterable[Fingerprint]) -> Project | None:
        """The project that these fingerprints identify, or None.

        Raises:
            InvalidInput: A fingerprint is malformed.
        """
        signs = identifying.checked(fingerprints)
        with self._db.read(snapshot=True) as tx:
            id = identifying.resolve(tx, signs)
            return None if id is None else PROJECT.one(tx.one(_GET, project=id))

    @retried
    def ensure(self, directory: str | os.PathLike[str], *, name: str | None = None) -> Project:
        """The project in a folder, which is created, as `name` or after the folder, if it is new.

        Raises:
            InvalidInput: `directory` is not a folder.
            InvalidState: git refuses to read its repository, as when another user owns it.
        """
        signs = identifying.checked(identity.fingerprints(directory))
        folder = signs[0].value
        name = validation.text(
            Path(folder).name.strip() or folder if name is None else name, "name"
        )
        with self._db.write() as tx:
            identifying.lock(tx)
            id = identifying.resolve(tx, signs) or _create(tx, name).id
            identifying.add(tx, id, signs, take_path=True)
            return PROJECT.one(tx.one(_UPDATE, project=id, last_seen_at=tx.now, updated_at=tx.now))

    def get(self, id: str) -> Project:
        """One project.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        with self._db.read() as tx:
            return PROJECT.one(tx.one(_GET, project=lookups.project(tx, id)))

    @retried
    def add_identifiers(
        self, id: str, fingerprints: Iterable[Fingerprint]
    ) -> builtins.list[Fingerprint]:
        """Give a project more fingerprints. Returns those refused for being another project's.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        signs = identifying.checked(fingerprints)
        with self._db.write() as tx:
            identifying.lock(tx)
            return identifying.add(tx, lookups.project(tx, id), signs)

    @retried
    def touch(self, id: str) -> None:
        """Set the project's `last_seen_at` to now.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        with self._db.write() as tx:
            tx.one(_UPDATE, project=lookups.project(tx, id), last_seen_at=tx.now, updated_at=tx.now)

    def path(self, id: str) -> str | None:
        """The folder in which the project was seen last, or None.

        Raises:
            ProjectNotFound: The id is unknown.
        """
        with self._db.read() as tx:
            path: str | None = tx.scalar(_PATH, project=lookups.project(tx, id))
            return path

    def list(self) -> builtins.list[Project]:
        """Every project, oldest first. It raises nothing of its own."""
        with self._db.read() as tx:
            return PROJECT.all(tx.run(_LIST))


def _create(tx: Transaction, name: str) -> Project:
    times = dict.fromkeys(("created_at", "updated_at", "last_seen_at"), tx.now)
    return PROJECT.one(tx.one(_INSERT, id=tx.new_id(), name=name, **times))
