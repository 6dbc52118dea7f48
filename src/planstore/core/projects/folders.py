"""What identifies the project in a folder."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from planstore.db.interrupts import raise_if_interrupt
from planstore.errors import InvalidInput, InvalidState
from planstore.records import Fingerprint, FingerprintKind

# Inside a git hook these name the hook's repository, whatever folder git is asked about.
_REPOSITORY_VARIABLES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}
_HIGHEST_GIT_STATUS = 129  # For a usage error.


def fingerprints(directory: str | os.PathLike[str]) -> list[Fingerprint]:
    """The path of the folder's main checkout, its root commits and its remote.

    A clone of a local checkout has that checkout's remote too. Outside a repository, or without
    git, the folder's own path is the only fingerprint.

    Raises:
        InvalidInput: `directory` is not a folder.
        InvalidState: git cannot start, is killed, or refuses to read the repository, as when
            another user owns it.
    """
    is_path = isinstance(directory, str | os.PathLike)
    if not is_path or not os.path.isdir(os.path.expanduser(directory)):
        raise InvalidInput(f"{directory!r} is not a folder")
    folder = Path(os.path.expanduser(directory)).resolve()
    top = _main_checkout(folder)
    if top is None:
        return [Fingerprint(FingerprintKind.ABS_PATH, str(folder))]
    roots: list[str] = []
    remotes: list[str] = []
    for repository, urls in _clone_chain(folder, top):
        roots = roots or _root_commits(repository)
        remotes += urls
    found = [
        Fingerprint(FingerprintKind.ABS_PATH, str(top)),
        *(Fingerprint(FingerprintKind.GIT_ROOT_COMMIT, sha) for sha in roots),
        *(Fingerprint(FingerprintKind.GIT_REMOTE, url) for url in remotes),
    ]
    return list(dict.fromkeys(found))


def _main_checkout(folder: Path) -> Path | None:
    done = _run_git(folder, "rev-parse", "--git-dir", "--git-common-dir")
    if done is None:
        return None
    if done.returncode:
        _refuse_if_unreadable(folder, os.fsdecode(done.stderr) or f"exit status {done.returncode}")
        return None
    git_dirs = _lines(done)
    if len(git_dirs) != 2:
        return None
    own, common = ((folder / line).resolve() for line in git_dirs)
    if own == common and (top := _git(folder, "rev-parse", "--show-toplevel")):
        return Path(top[0]).resolve()
    return common.parent if common.name == ".git" else common


def _refuse_if_unreadable(folder: Path, stderr: str) -> None:
    """Going by the path alone would make each subfolder and worktree a project of its own."""
    in_checkout = any(os.path.exists(each / ".git") for each in (folder, *folder.parents))
    is_refusal = "not a git repository" not in stderr
    if "safe.directory" in stderr or (in_checkout and is_refusal):
        advice = " ".join(stderr.removeprefix("fatal: ").split())
        raise InvalidState(f"git cannot tell which project {folder} is in: {advice}")


def _clone_chain(folder: Path, top: Path) -> Iterator[tuple[Path, list[str]]]:
    """The repository with its remote's URLs, then the local checkout that it cloned, and so on."""
    seen = {top}
    while True:
        urls = _remote_urls(folder, top)
        yield folder, urls
        source = _local_checkout(urls[0]) if urls else None
        if source is None or source in seen:
            return
        seen.add(source)
        folder = top = source


def _local_checkout(url: str) -> Path | None:
    """The checkout at a remote's URL. A bare repository is a server, and may be a fork."""
    path = Path(unquote(url.removeprefix("file://")) if url.startswith("file://") else url)
    path = path.parent if path.name == ".git" else path
    if not (path.is_absolute() and os.path.exists(path / ".git")):
        return None
    # It may be another user's, while the clone itself can be read.
    is_readable = bool(_git(path, "rev-parse", "--git-dir"))
    return _main_checkout(path) if is_readable else None


def _root_commits(folder: Path) -> list[str]:
    if _git(folder, "rev-parse", "--is-shallow-repository") == ["true"]:
        return []  # Its oldest commits only look like roots.
    roots = ("rev-list", "--max-parents=0")
    return sorted(_git(folder, *roots, "--branches") or _git(folder, *roots, "HEAD", "--"))


def _remote_urls(folder: Path, top: Path) -> list[str]:
    """The URLs of `origin`, or of the only remote. A fork's `upstream` is another project.

    `insteadOf` can turn an alias into the real URL, or the real URL into a mirror's. So this gives
    the URL both as git uses it and as it is written.
    """
    names = _git(folder, "remote")
    if "origin" not in names and len(names) != 1:
        return []
    name = "origin" if "origin" in names else names[0]
    used = _git(folder, "remote", "get-url", "--", name)
    written = _git(folder, "config", "--get-all", f"remote.{name}.url")
    urls = used[:1] + written[:1]
    # With no colon it is a path, which git takes from the top of the checkout.
    return [url if ":" in url else str((top / url).resolve()) for url in urls]


def _git(folder: Path, *arguments: str) -> list[str]:
    """The lines that git prints, or none if it fails or is not installed."""
    done = _run_git(folder, *arguments)
    return [] if done is None or done.returncode else _lines(done)


def _run_git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes] | None:
    """How git ended. None if it is not installed, or the folder cannot be entered."""
    environment = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=environment | {"LC_ALL": "C"},  # We match its errors in English.
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        raise_if_interrupt(error)
        program = shutil.which("git")
        if program is None or not os.access(folder, os.X_OK):
            return None
        raise InvalidState(f"cannot run git ({program}): {error.strerror}") from error
    # A terminal's Ctrl-C reaches git too. A script around git reports it as 128 plus the signal.
    if not 0 <= done.returncode <= _HIGHEST_GIT_STATUS:
        raise InvalidState(f"git was killed in {folder}, with status {done.returncode}; try again")
    return done


def _lines(done: subprocess.CompletedProcess[bytes]) -> list[str]:
    return [os.fsdecode(line) for line in done.stdout.splitlines()]
