"""Projects and what identifies them."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from planstore.core.projects.git_remotes import respell


class FingerprintKind(StrEnum):
    """The kinds that `fingerprints` finds. Any other string is a kind of your own."""

    ABS_PATH = "abs_path"
    GIT_ROOT_COMMIT = "git_root_commit"
    GIT_REMOTE = "git_remote"


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """One sign of a project's identity. A remote is respelled, and loses its credentials."""

    kind: str
    value: str

    def __post_init__(self) -> None:
        if self.kind == FingerprintKind.GIT_REMOTE and isinstance(self.value, str):
            object.__setattr__(self, "value", respell(self.value))


@dataclass(frozen=True, slots=True)
class Project:
    """A code base that plans belong to."""

    id: str
    name: str
    created_at: datetime
    updated_at: datetime
    last_seen_at: datetime | None
