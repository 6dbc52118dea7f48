"""Which project a set of fingerprints belongs to, and who may have each."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, delete, insert, select

from planstore import validation
from planstore.db.database import Transaction
from planstore.db.sql import among, constant
from planstore.errors import InvalidInput
from planstore.models import ProjectIdentifier
from planstore.records import Fingerprint, FingerprintKind
from planstore.remotes import by_hosts_rules

PATH, ROOT, REMOTE = (
    FingerprintKind.ABS_PATH,
    FingerprintKind.GIT_ROOT_COMMIT,
    FingerprintKind.GIT_REMOTE,
)
MAX_VALUE_BYTES = 2000  # It must fit a PostgreSQL index entry.
#: The order in which the kinds are tried. A kind of the caller's own comes second.
_ORDER, _OWN_KIND = {REMOTE.value: 0, PATH.value: 2, ROOT.value: 3}, 1

_IS_FINGERPRINT = (ProjectIdentifier.kind == bindparam("of_kind")) & (
    ProjectIdentifier.value == bindparam("of_value")
)
_OWNERS = select(ProjectIdentifier.project_id).where(_IS_FINGERPRINT).order_by(ProjectIdentifier.pk)
_REMOTES = (
    select(ProjectIdentifier.project_id, ProjectIdentifier.value)
    .where(ProjectIdentifier.kind == constant(REMOTE))
    .order_by(ProjectIdentifier.pk)
)
_OF_PROJECTS = select(
    ProjectIdentifier.project_id, ProjectIdentifier.kind, ProjectIdentifier.value
).where(among(ProjectIdentifier.project_id, "ids"))
_INSERT = insert(ProjectIdentifier).inline()
_REMOVE = delete(ProjectIdentifier).where(
    _IS_FINGERPRINT, ProjectIdentifier.project_id == bindparam("project")
)


class _Match(NamedTuple):
    fingerprint: Fingerprint
    owner: str


def checked(fingerprints: Iterable[Fingerprint]) -> list[Fingerprint]:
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


def lock(tx: Transaction) -> None:
    """Keep out others who would give a fingerprint an owner."""
    tx.backend.lock(tx.connection, "fingerprints")


def resolve(tx: Transaction, fingerprints: Sequence[Fingerprint]) -> str | None:
    """The id of the project that these identify, by the strongest sign first."""
    roots, remotes = ({f.value for f in fingerprints if f.kind == kind} for kind in (ROOT, REMOTE))
    main_remote = next((each for each in fingerprints if each.kind == REMOTE), None)
    matches = [_Match(each, owner) for each in fingerprints for owner in _owners(tx, each)]
    at_path = {match.owner for match in matches if match.fingerprint.kind == PATH}
    known: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for owner, kind, value in tx.all(_OF_PROJECTS, ids={match.owner for match in matches}):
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


def add(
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
        for owner in owners:  # Adding it anew makes it the latest.
            tx.run(_REMOVE, project=owner, of_kind=str(each.kind), of_value=each.value)
        tx.run(
            _INSERT, project_id=project_id, kind=str(each.kind), value=each.value, added_at=tx.now
        )
    return refused


def _owners(tx: Transaction, fingerprint: Fingerprint) -> list[str]:
    if fingerprint.kind == REMOTE:
        wanted = by_hosts_rules(fingerprint.value)
        stored = tx.all(_REMOTES)
        return list({owner: None for owner, value in stored if by_hosts_rules(value) == wanted})
    return list(tx.scalars(_OWNERS, of_kind=str(fingerprint.kind), of_value=fingerprint.value))


def _differ(ours: set[str], theirs: set[str]) -> bool:
    return bool(ours and theirs and ours.isdisjoint(theirs))
