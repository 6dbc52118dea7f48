"""Creates projects, finds the one that fingerprints belong to, and keeps their settings."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Executable, delete, insert, select, update

from planstore import records
from planstore.core import locks, lookups
from planstore.core.projects import folders
from planstore.db.database import Database
from planstore.db.sql import among, constant
from planstore.db.statements import columns_of, command, query
from planstore.db.transaction import Transaction
from planstore.errors import InvalidInput, InvalidState
from planstore.models import Project, ProjectIdentifier
from planstore.models import ProjectConfig as Setting
from planstore.records import Fingerprint, FingerprintKind, validation
from planstore.records.projects import by_hosts_rules
from planstore.records.validation import EncodedJson

PATH, ROOT, REMOTE = (
    FingerprintKind.ABS_PATH,
    FingerprintKind.GIT_ROOT_COMMIT,
    FingerprintKind.GIT_REMOTE,
)
MAX_VALUE_BYTES = 2000  # It must fit a PostgreSQL index entry.
#: The order in which the kinds are tried. A kind of the caller's own comes second.
_ORDER = {REMOTE.value: 0, PATH.value: 2, ROOT.value: 3}
_OWN_KIND = 1

_COLUMNS = columns_of(records.Project, Project)


class _Match(NamedTuple):
    fingerprint: Fingerprint
    owner: str


class _Identifier(NamedTuple):
    project_id: str
    kind: str
    value: str


_IDENTIFIERS = select(*columns_of(_Identifier, ProjectIdentifier)).order_by(ProjectIdentifier.pk)


@query(_Identifier)
def _find_identifiers(kind: str, value: str) -> Executable:
    return _IDENTIFIERS.where(ProjectIdentifier.kind == kind, ProjectIdentifier.value == value)


@query(_Identifier)
def _all_remotes() -> Executable:
    return _IDENTIFIERS.where(ProjectIdentifier.kind == constant(REMOTE))


@query(_Identifier)
def _identifiers_of(project_ids: Collection[str]) -> Executable:
    return _IDENTIFIERS.where(among(ProjectIdentifier.project_id, project_ids))


@query(_Identifier)
def _any_identifier() -> Executable:
    return _IDENTIFIERS.limit(constant(1))


@command
def _delete_identifier(project_id: str, kind: str, value: str) -> Executable:
    of_project = delete(ProjectIdentifier).where(ProjectIdentifier.project_id == project_id)
    return of_project.where(ProjectIdentifier.kind == kind, ProjectIdentifier.value == value)


def checked_fingerprints(fingerprints: Iterable[Fingerprint]) -> list[Fingerprint]:
    """The fingerprints in their order, each once."""
    found = {}
    for given in validation.items(fingerprints, "fingerprints"):
        each = validation.instance(given, Fingerprint, "a fingerprint")
        kind = validation.identifier(each.kind, "a fingerprint's kind", 64)
        value = validation.identifier(each.value, "a fingerprint's value", MAX_VALUE_BYTES)
        if len(value.encode()) > MAX_VALUE_BYTES:
            raise InvalidInput(f"a fingerprint's value must have at most {MAX_VALUE_BYTES} bytes")
        found[kind, value] = each
    return list(found.values())


def lock_fingerprints(tx: Transaction) -> None:
    """Keep out others who would give a fingerprint an owner."""
    locks.name(tx, "fingerprints")


def resolve(tx: Transaction, fingerprints: Sequence[Fingerprint]) -> str | None:
    """The id of the project that these identify, by the strongest sign first."""
    roots, remotes = ({f.value for f in fingerprints if f.kind == kind} for kind in (ROOT, REMOTE))
    main_remote = next((each for each in fingerprints if each.kind == REMOTE), None)
    matches = [_Match(each, owner) for each in fingerprints for owner in _owners(tx, each)]
    at_path = {match.owner for match in matches if match.fingerprint.kind == PATH}
    known: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for owner, kind, value in _identifiers_of.all(tx, {match.owner for match in matches}):
        known[owner, kind].add(by_hosts_rules(value) if kind == REMOTE else value)

    def rank(match: _Match) -> tuple[int, bool]:
        # Where one repository has become two projects, each folder stays with the one that it has.
        return _ORDER.get(match.fingerprint.kind, _OWN_KIND), match.owner not in at_path

    def is_contradicted(fingerprint: Fingerprint, owner: str) -> bool:
        has_other_roots = _differ(roots, known[owner, ROOT])
        has_other_remotes = _differ(remotes, known[owner, REMOTE])
        if fingerprint.kind == REMOTE:  # An alias or a local path can be reused for other work.
            is_certain = fingerprint == main_remote and not os.path.isabs(fingerprint.value)
            return has_other_roots and not is_certain
        if fingerprint.kind == PATH:
            return has_other_roots if roots and known[owner, ROOT] else has_other_remotes
        return fingerprint.kind == ROOT and has_other_remotes

    ranked = sorted(matches, key=rank)
    return next((match.owner for match in ranked if not is_contradicted(*match)), None)


def of_folder(database: Database, folder: str) -> records.Project | None:
    """The project of a folder's repository, or else of the folder or the nearest one above it."""
    with database.read() as tx:
        if _any_identifier.first(tx) is None:  # It spares running git.
            return None
    tries = [[Fingerprint(PATH, str(each))] for each in (Path(folder), *Path(folder).parents)]
    with suppress(InvalidInput, InvalidState):  # If git refuses, the paths must do.
        found = folders.fingerprints(folder)
        tries = [found, *tries[1:]] if len(found) == 1 else [found]
    with database.read(snapshot=True) as tx:
        id = next(filter(None, (resolve(tx, each) for each in tries)), None)
        return None if id is None else by_id.one(tx, id)


def add_fingerprints(
    tx: Transaction,
    project_id: str,
    fingerprints: Sequence[Fingerprint],
    *,
    take_path: bool = False,
) -> list[Fingerprint]:
    """Give a project fingerprints, and return those that are another's."""
    refused = []
    for each in fingerprints:
        owners = _owners(tx, each)
        if each.kind == ROOT:  # Forks share it.
            if project_id in owners:
                continue
            owners = []
        elif owners and owners != [project_id] and not (take_path and each.kind == PATH):
            refused.append(each)
            continue
        row = _Identifier(project_id, str(each.kind), each.value)
        for owner in owners:  # Adding it anew makes it the latest.
            _delete_identifier(tx, owner, row.kind, row.value)
        tx.insert(ProjectIdentifier, [row._asdict() | {"added_at": tx.now}])
    return refused


def _owners(tx: Transaction, fingerprint: Fingerprint) -> list[str]:
    if fingerprint.kind == REMOTE:
        wanted = by_hosts_rules(fingerprint.value)
        found = [row for row in _all_remotes.all(tx) if by_hosts_rules(row.value) == wanted]
    else:
        found = _find_identifiers.all(tx, str(fingerprint.kind), fingerprint.value)
    return list(dict.fromkeys(row.project_id for row in found))


def _differ(ours: set[str], theirs: set[str]) -> bool:
    return bool(ours and theirs and ours.isdisjoint(theirs))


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
    lock_fingerprints(tx)
    project = _insert_project.one(tx, tx.new_id(), name, tx.now)
    if taken := add_fingerprints(tx, project.id, fingerprints):
        raise InvalidState(
            f"the {taken[0].kind} {taken[0].value!r} is another project's; "
            "use projects.resolve() or projects.ensure()"
        )
    return project


def ensure(tx: Transaction, name: str, fingerprints: Sequence[Fingerprint]) -> records.Project:
    """The project that a folder's fingerprints identify, or else a new one."""
    lock_fingerprints(tx)
    id = resolve(tx, fingerprints)
    if id is None:
        id = _insert_project.one(tx, tx.new_id(), name, tx.now).id
    add_fingerprints(tx, id, fingerprints, take_path=True)
    return mark_seen.one(tx, id, tx.now)


class _KeyAndValue(NamedTuple):
    key: str
    value: Any


@query(_KeyAndValue)
def _settings_of(project_id: str) -> Executable:
    return select(*columns_of(_KeyAndValue, Setting)).where(Setting.project_id == project_id)


@command
def _update_setting(project_id: str, key: str, value: EncodedJson, now: datetime) -> Executable:
    setting = update(Setting).where(Setting.project_id == project_id, Setting.key == key)
    return setting.values(value=value, updated_at=now)


@command
def _delete_setting(project_id: str, key: str) -> Executable:
    return delete(Setting).where(Setting.project_id == project_id, Setting.key == key)


def settings(tx: Transaction, project_id: str) -> dict[str, Any]:
    """All of a project's settings, in the order of their keys."""
    settings = _settings_of.all(tx, lookups.project(tx, project_id))
    return dict(sorted(settings, key=lambda setting: setting.key))


def store_setting(tx: Transaction, project_id: str, key: str, value: EncodedJson) -> None:
    """Add or replace a setting."""
    locks.settings_of_project(tx, project_id)
    if not _update_setting.count(tx, lookups.project(tx, project_id), key, value, tx.now):
        row = {"project_id": project_id, "key": key, "value": value, "updated_at": tx.now}
        tx.insert(Setting, [row])


def remove_setting(tx: Transaction, project_id: str, key: str) -> bool:
    """Delete a setting. False if there was none."""
    return bool(_delete_setting.count(tx, lookups.project(tx, project_id), key))
