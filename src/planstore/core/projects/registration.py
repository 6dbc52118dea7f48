"""Creates projects, and notes where and when each was seen."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Executable, insert, select, update

from planstore import records
from planstore.core.projects import fingerprint_matching
from planstore.db.sql import constant
from planstore.db.statements import columns_of, query
from planstore.db.transaction import Transaction
from planstore.errors import InvalidState
from planstore.models import Project, ProjectIdentifier
from planstore.records import Fingerprint, FingerprintKind

_COLUMNS = columns_of(records.Project, Project)


@query(records.Project)
def by_id(id: str) -> Executable:
    """One project."""
    return select(*_COLUMNS).where(Project.id == id)


@query(records.Project)
def oldest_first() -> Executable:
    """Every project."""
    return select(*_COLUMNS).order_by(Project.created_at, Project.id)


@query(str)
def last_path(project_id: str) -> Executable:
    """The folder in which a project was seen last."""
    is_path = ProjectIdentifier.kind == constant(FingerprintKind.ABS_PATH)
    paths = select(ProjectIdentifier.value).where(ProjectIdentifier.project_id == project_id)
    return paths.where(is_path).order_by(ProjectIdentifier.pk.desc()).limit(1)


@query(records.Project)
def mark_seen(id: str, now: datetime) -> Executable:
    """Set a project's `last_seen_at`."""
    project = update(Project).where(Project.id == id)
    return project.values(last_seen_at=now, updated_at=now).returning(*_COLUMNS)


@query(records.Project)
def _insert_project(id: str, name: str, now: datetime) -> Executable:
    new = insert(Project).values(id=id, name=name)
    return new.values(created_at=now, updated_at=now, last_seen_at=now).returning(*_COLUMNS)


def create(tx: Transaction, name: str, fingerprints: Sequence[Fingerprint]) -> records.Project:
    """Create a project, unless one of the fingerprints is another's."""
    fingerprint_matching.lock(tx)
    project = _insert_project.one(tx, tx.new_id(), name, tx.now)
    if taken := fingerprint_matching.add(tx, project.id, fingerprints):
        raise InvalidState(
            f"the {taken[0].kind} {taken[0].value!r} is another project's; "
            "use projects.resolve() or projects.ensure()"
        )
    return project


def ensure(tx: Transaction, name: str, fingerprints: Sequence[Fingerprint]) -> records.Project:
    """The project that a folder's fingerprints identify, or else a new one."""
    fingerprint_matching.lock(tx)
    id = fingerprint_matching.resolve(tx, fingerprints)
    if id is None:
        id = _insert_project.one(tx, tx.new_id(), name, tx.now).id
    fingerprint_matching.add(tx, id, fingerprints, take_path=True)
    return mark_seen.one(tx, id, tx.now)
