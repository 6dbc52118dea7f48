"""A plan's branch, and the worktrees from which it gets one commit for each task.

A worktree's HEAD is detached, and is either on the branch or one commit ahead of it. To merge is to
move the branch there, so git itself knows what is merged, whenever the run was killed.
"""

import hashlib
import json
import os
import re
import shutil
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import platformdirs

from planstore import InvalidState, Job, Plan
from planstore.runner import turns
from planstore.runner.git import CannotMerge, Repository

_SHELL = ["cmd", "/c"] if os.name == "nt" else ["/bin/sh", "-c"]
_SETUP_TIME_LIMIT = 30 * 60
_CONFLICT_MARKER = re.compile(rb"^(<<<<<<< HEAD|>>>>>>> [0-9a-f]{40,})\b", re.MULTILINE)
_SUBMODULE_MODE = "160000"


def data_folder() -> Path:
    """Where runs keep their worktrees and locks."""
    return platformdirs.user_data_path("planstore", appauthor=False).absolute() / "runs"


def safe_name(text: str, *more: object) -> str:
    """A name for a branch or a folder. A digest sets apart the texts that would share one."""
    name = "-".join(re.findall(r"[a-z0-9_]+", text.lower()))[:60].strip("-")
    digest = hashlib.sha256(ascii([text, *map(str, more)]).encode()).hexdigest()[:8]
    return name if name == text and not more else f"{name}-{digest}".lstrip("-")


class Branch:
    """The branch `planstore/SLUG`. Only the run that has its lock may change it."""

    def __init__(self, repository: Repository, plan: Plan) -> None:
        self.repository, self.name = repository, f"planstore/{safe_name(plan.slug)}"
        self.ref = f"refs/heads/{self.name}"
        self.home = data_folder() / safe_name(plan.slug, plan.id, repository.git_dir)
        #: For the list of worktrees, which git cannot read while one is half added or removed.
        self.listing = threading.Lock()

    def tip(self) -> str:
        """Its last commit."""
        return self.repository.git("rev-parse", "--verify", self.ref)

    def commits_ahead(self) -> int:
        """How many of its commits the user's checkout lacks."""
        return int(self.repository.try_git("rev-list", "--count", f"HEAD..{self.ref}", "--") or 0)

    def commits_behind(self) -> int:
        """How many of the checkout's commits it lacks."""
        return int(self.repository.git("rev-list", "--count", f"{self.ref}..HEAD", "--"))

    def has(self, commit: str) -> bool:
        """Whether the commit is on it."""
        return self.repository.try_git("merge-base", "--is-ancestor", commit, self.ref) is not None

    def checked_out_in(self) -> str:
        """The checkout whose files would no longer match if the branch moved, if there is one."""
        with self.listing:
            return self.repository.git("for-each-ref", "--format=%(worktreepath)", self.ref).strip()

    def prepare(self) -> None:
        """Clear up after a kill, and start from the checkout, unless that lacks earlier work."""
        for folder in filter(Path.is_dir, self.home.glob("*")):
            if not (worktree := Worktree(self, folder.name)).is_ready:
                worktree.remove()
        if place := self.checked_out_in():
            raise InvalidState(f"{self.name} is checked out in {place}; switch to another branch")
        if self.repository.try_git("rev-parse", "--verify", "refs/heads/planstore"):
            raise InvalidState(f"the branch planstore leaves no room for {self.name}; rename it")
        with suppress(FileNotFoundError, NotADirectoryError):
            (self.repository.git_dir / f"{self.ref}.lock").unlink()
        if not self.commits_ahead():
            self.repository.git("update-ref", self.ref, "HEAD")

    def worktree(self, task_id: str) -> "Worktree":
        """A task's worktree, whether or not it exists."""
        return Worktree(self, safe_name(task_id, self.home.name), task_id)

    def worktrees(self) -> list["Worktree"]:
        """Those that exist."""
        found = (Worktree(self, file.stem) for file in sorted(self.home.glob("*.json")))
        return [each for each in found if each.is_ready and each.notes.task_id]


@dataclass
class _Notes:
    """What is kept beside a worktree, from the moment that it is ready."""

    task_id: str
    #: The last commit that it has taken from the branch.
    base: str = ""
    #: The files that `--setup` made, with their times. They are not the agent's work.
    setup_files: dict[str, int] = field(default_factory=dict)
    #: The commit to go back to, while something other than the agent is writing.
    undo_to: str | None = None
    conflict: str | None = None
    conflicting_files: list[str] = field(default_factory=list)
    #: Whether it has work that git ignores, and that a merge therefore leaves behind.
    must_stay: bool = False


class Worktree:
    """A task's own checkout. It lasts until its work is merged."""

    def __init__(self, branch: Branch, name: str, task_id: str = "") -> None:
        self._branch, self._repository, self.top = branch, branch.repository, branch.home / name
        #: Where the agent works, which is the top unless the run began in a subfolder.
        self.folder = self.top / self._repository.prefix
        self._git_dir = self._repository.git_dir / "worktrees" / name
        #: An agent can change the file `.git`, from which git would otherwise learn these.
        self.env = self._repository.env | {
            "GIT_DIR": str(self._git_dir),
            "GIT_WORK_TREE": str(self.top),
        }
        self._file = self.top.with_suffix(".json")
        self.is_ready = self._file.exists() and self.top.exists()
        self.notes = (
            _Notes(**json.loads(self._file.read_text())) if self.is_ready else _Notes(task_id)
        )

    def open(self, job: Job, setup: str | None) -> None:
        """Create it, or undo what a kill has left half done in it."""
        if self.is_ready:
            for lock in self._git_dir.glob("*.lock"):
                lock.unlink()
            self._undo()
            if not self._branch.has(self.notes.base):
                raise CannotMerge(f"{self._branch.name} has lost the work that it began from")
            return
        self.remove()
        self.top.mkdir(parents=True)
        with self._branch.listing:
            tip = self.notes.base = self._branch.tip()
            self._repository.git("worktree", "add", "--no-checkout", "--detach", str(self.top), tip)
        # What may take long goes through the job, so that it does not outlive a kill.
        job.exec(["git", "reset", "--hard", "--quiet"], cwd=self.top, env=self.env)
        self.folder.mkdir(parents=True, exist_ok=True)
        if setup:
            job.exec([*_SHELL, setup], cwd=self.folder, time_limit=_SETUP_TIME_LIMIT)
            made = self._paths("ls-files", "--others", "--exclude-standard")
            self.notes.setup_files = {path: self._time_of(path) for path in made}
        self._save()
        self.is_ready = True

    def changed_files(self) -> list[str]:
        """Those that git tracks, and that differ from the last commit."""
        return self._paths("diff", "--name-only", "HEAD")

    def commit(self, message: str, parent: str | None = None) -> None:
        """Make all of the task's work one commit, in place of any that it had."""
        parent, tree = parent or self._base(), self._tree()
        self._refuse_inner_repositories(parent)
        if tree != self._git("rev-parse", f"{parent}^{{tree}}"):
            parent = self._git("commit-tree", "--no-gpg-sign", "-p", parent, tree, input=message)
        self._git("update-ref", "--no-deref", "HEAD", parent)

    @contextmanager
    def discarding_writes(self) -> Iterator[None]:
        """After a commit: undo what the block writes, so that just what was checked is merged."""
        self.notes.undo_to, self.notes.setup_files = self.head(), self._untouched_setup_files()
        self._save()
        try:
            yield
        finally:
            self._undo()

    def diff(self) -> str:
        """The task's commit, after a list of its files."""
        text = self._git("diff-tree", "--stat", "--patch", "--find-renames", self._base(), "HEAD")
        return os.fsencode(text).decode(errors="replace")

    def catch_up(self, job: Job, message: str) -> bool:
        """After a commit: take in what the branch has gained, if anything. That may conflict."""
        if (tip := self._branch.tip()) == (base := self._base()):
            return False
        with self.discarding_writes():
            for path in self._paths("diff-tree", "-r", "--name-only", base, tip):
                if self.notes.setup_files.pop(path, None):  # Another task has made it its own.
                    (self.top / path).unlink()
            merge = ["git", "merge", "--squash", "--ff", "--no-stat", "--no-verify-signatures", tip]
            result = job.exec(merge, cwd=self.top, env=self.env, check=False)
            files = self._paths("diff-files", "--name-only", "--diff-filter=U")
            if result.returncode and not files:
                raise CannotMerge(f"git merge has failed: {turns.end_of(result.stderr)}")
            self.commit(message, tip)
            self.notes.undo_to, self.notes.base, self.notes.conflicting_files = None, tip, files
            self.notes.conflict = turns.end_of(result.stdout) if files else None
            self._save()
        return True

    def resolve(self) -> None:
        """The agent has been shown the conflict. It is over, unless markers are left."""
        files = [each for each in self.notes.conflicting_files if (self.top / each).is_file()]
        left = [each for each in files if _CONFLICT_MARKER.search((self.top / each).read_bytes())]
        if self.notes.conflict:
            self.notes.conflicting_files = left
            self.notes.conflict = (
                f"Conflict markers are left in {', '.join(left)}" if left else None
            )
            self._save()

    def head(self) -> str:
        """The task's commit, or if it has changed nothing, the branch's."""
        return self._git("rev-parse", "HEAD")

    def merge(self, result: str | None) -> None:
        """After `catch_up`: move the branch to the task's commit. `result` is its `accept-file`."""
        base, ignored = self._base(), ("ls-files", "--others", "--ignored", "--exclude-standard")
        # With no commit, any file that git ignores may be the task's result.
        wanted = ":/" if base == self.head() else f":(literal){self._repository.prefix}{result}"
        with suppress(CannotMerge):  # The file may be outside the worktree.
            if (result or wanted == ":/") and self._paths(*ignored, "--", wanted):
                self.notes.must_stay = True
                self._save()
        self._git("update-ref", self._branch.ref, "HEAD", base)

    def remove_if_merged(self) -> None:
        """A submodule in it may have commits that are nowhere else."""
        with suppress(CannotMerge):
            self._undo()
            is_merged = self._tree() == self._git("rev-parse", f"{self._base()}^{{tree}}")
            entries = (each.split("\t", 1) for each in self._paths("ls-files", "--stage"))
            links = (path for mode, path in entries if mode.startswith(_SUBMODULE_MODE))
            has_submodule = any((self.top / path / ".git").exists() for path in links)
            if is_merged and not (self.notes.must_stay or has_submodule):
                self.remove()

    def remove(self) -> None:
        """`git worktree remove` refuses one that is half made, and `prune` takes the user's too."""
        self._file.unlink(missing_ok=True)
        with self._branch.listing:
            shutil.rmtree(self._git_dir, ignore_errors=True)
        shutil.rmtree(self.top, ignore_errors=True)
        self.is_ready = False

    def _undo(self) -> None:
        if (commit := self.notes.undo_to) is None:
            return
        self.notes.setup_files = {path: self._time_of(path) for path in self.notes.setup_files}
        tree = self._tree()
        if self._git("rev-parse", f"{commit}^{{tree}}", "HEAD").split() != [tree, commit]:
            undone = self._git("commit-tree", "--no-gpg-sign", "-p", commit, tree, input="Undone")
            self._git("update-ref", "--no-deref", "HEAD", undone)  # It stays in the reflog.
            self._git("reset", "--hard", "--quiet", commit)
        self.notes.undo_to = None
        self._save()

    def _tree(self) -> str:
        """All that git does not ignore, as a tree."""
        self._git("add", "--all", "--sparse")
        self._unstage(self._untouched_setup_files())
        return self._git("write-tree")

    def _unstage(self, paths: Collection[str]) -> None:
        if paths:
            listed = "".join(f"{path}\0" for path in paths)
            self._git("update-index", "--force-remove", "-z", "--stdin", input=listed)

    def _untouched_setup_files(self) -> dict[str, int]:
        return {
            path: at for path, at in self.notes.setup_files.items() if self._time_of(path) == at
        }

    def _refuse_inner_repositories(self, parent: str) -> None:
        """A commit would have a link to one, and none of its files."""
        added = self._paths("diff-index", "--cached", "--name-only", "--diff-filter=A", parent)
        inner = [path for path in added if (self.top / path / ".git").exists()]
        declared = modules.read_bytes() if (modules := self.top / ".gitmodules").exists() else b""
        if inner := [path for path in inner if os.fsencode(path) not in declared]:
            self._unstage(inner)
            raise CannotMerge(f"{inner[0]} is a repository of its own; delete {inner[0]}/.git")

    def _base(self) -> str:
        return self._git("merge-base", "HEAD", self._branch.ref)

    def _time_of(self, path: str) -> int:
        with suppress(OSError):
            return (self.top / path).lstat().st_mtime_ns
        return 0

    def _paths(self, command: str, *arguments: str) -> list[str]:
        return list(dict.fromkeys(self._git(command, "-z", *arguments).split("\0")[:-1]))

    def _git(self, command: str, *arguments: str, input: str = "") -> str:
        return self._repository.git(command, *arguments, cwd=self.top, env=self.env, input=input)

    def _save(self) -> None:
        with (new := self._file.with_suffix(".new")).open("w") as file:
            json.dump(asdict(self.notes), file)
            file.flush()
            os.fsync(file.fileno())
        new.replace(self._file)
