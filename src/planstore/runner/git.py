"""Runs the `git` program, with none of the user's hooks and no effect on their checkout."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from planstore import InvalidState
from planstore.runner import turns

#: An agent can write a hook, and no daemon may outlive the run.
_CONFIG = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.fsync": "committed",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "rerere.enabled": "false",
    "submodule.recurse": "false",
}
#: Inside a hook, these would lead git, and an agent's git too, back to the user's checkout.
_CHECKOUT_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX")


class CannotMerge(InvalidState):
    """Something is wrong with a repository or a worktree, which no retry would mend."""


class Repository:
    """The git repository of the current folder. Raises `InvalidState` if it has no commit."""

    def __init__(self) -> None:
        for name in _CHECKOUT_VARIABLES:
            os.environ.pop(name, None)
        self.env = os.environ | {"GIT_OPTIONAL_LOCKS": "0"}  # Or `status` would rewrite the index.
        given = int(self.env.get("GIT_CONFIG_COUNT") or 0)
        for number, (key, value) in enumerate(_CONFIG.items(), given):
            self.env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        self.env["GIT_CONFIG_COUNT"] = str(given + len(_CONFIG))
        if not shutil.which("git"):
            raise InvalidState("worktrees need git, which is not installed")
        if self.try_git("rev-parse", "--is-inside-work-tree") != "true":
            raise InvalidState("worktrees need a git repository, and this folder is in none")
        if not self.try_git("rev-parse", "--verify", "HEAD"):
            raise InvalidState("worktrees start from a commit, and this repository has none yet")
        self.git_dir = Path(self.git("rev-parse", "--git-common-dir")).resolve()
        #: The current folder's place in its checkout.
        self.prefix = self.git("rev-parse", "--show-prefix")
        for role in ("AUTHOR", "COMMITTER"):
            if not self.try_git("var", f"GIT_{role}_IDENT"):
                self.env |= {f"GIT_{role}_NAME": "planstore", f"GIT_{role}_EMAIL": ""}

    def git(
        self,
        *arguments: str,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        input: str = "",
    ) -> str:
        """What a git command prints. In a session of its own, Ctrl-C cannot cut it short."""
        done = subprocess.run(
            ["git", *arguments],
            cwd=cwd,
            env=env or self.env,
            input=os.fsencode(input),
            capture_output=True,
            start_new_session=True,
        )
        if done.returncode:
            why = turns.end_of(done.stderr.decode(errors="replace"))
            raise CannotMerge(f"git {arguments[0]} has failed: {why}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def try_git(self, *arguments: str) -> str | None:
        """The same, or None if it fails."""
        with suppress(CannotMerge):
            return self.git(*arguments)
        return None
