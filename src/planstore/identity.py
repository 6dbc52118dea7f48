"""What identifies the project in a folder."""

import os
import subprocess
from pathlib import Path

from planstore.errors import InvalidInput
from planstore.records import Fingerprint, FingerprintKind

# Inside a git hook these name the hook's repository, whatever folder git is asked about.
_REPOSITORY_VARIABLES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}


def fingerprints(directory: str | os.PathLike[str]) -> list[Fingerprint]:
    """The path of the folder's main checkout, its root commits and its remote.

    Outside a repository, or without git, the folder's own path is the only fingerprint.

    Raises:
        InvalidInput: `directory` is not a folder.
    """
    if not isinstance(directory, str | os.PathLike) or not os.path.isdir(
        expanded := os.path.expanduser(directory)
    ):
        raise InvalidInput(f"{directory!r} is not a folder")
    folder = Path(expanded).resolve()
    top = _main_checkout(folder)
    if top is None:
        return [Fingerprint(FingerprintKind.ABS_PATH, str(folder))]
    return [
        Fingerprint(FingerprintKind.ABS_PATH, str(top)),
        *(Fingerprint(FingerprintKind.GIT_ROOT_COMMIT, sha) for sha in _root_commits(folder)),
        *(Fingerprint(FingerprintKind.GIT_REMOTE, url) for url in _remote(folder, top)),
    ]


def _main_checkout(folder: Path) -> Path | None:
    git_dirs = _git(folder, "rev-parse", "--git-dir", "--git-common-dir")
    if len(git_dirs) != 2:
        return None
    own, common = ((folder / line).resolve() for line in git_dirs)
    if own == common and (top := _git(folder, "rev-parse", "--show-toplevel")):
        return Path(top[0]).resolve()
    return common.parent if common.name == ".git" else common


def _root_commits(folder: Path) -> list[str]:
    if _git(folder, "rev-parse", "--is-shallow-repository") == ["true"]:
        return []  # Its oldest commits only look like roots.
    roots = ("rev-list", "--max-parents=0")
    return sorted(_git(folder, *roots, "--branches") or _git(folder, *roots, "HEAD", "--"))


def _remote(folder: Path, top: Path) -> list[str]:
    """`origin`, or else the only remote. A fork's `upstream` is another project."""
    names = _git(folder, "remote")
    if "origin" not in names and len(names) != 1:
        return []
    urls = _git(folder, "remote", "get-url", "--", "origin" if "origin" in names else names[0])
    return [url if ":" in url else str((top / url).resolve()) for url in urls[:1]]


def _git(folder: Path, *arguments: str) -> list[str]:
    """The lines that git prints, or none if it fails or is not installed."""
    environment = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
    except (OSError, subprocess.CalledProcessError):
        return []
    return [os.fsdecode(line) for line in done.stdout.splitlines()]
