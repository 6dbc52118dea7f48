"""A folder in which `planstore run` works, with a pretend agent that is a shell script."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from planstore import Store, TaskSpec
from planstore.cli import run

from support.commands import in_process
from support.git import git, repository
from support.processes import FORK, is_running

#: The script that follows it has the task's `$ID`, and the number `$N` of this call for it.
PRELUDE = """#!/bin/sh
SEEN={seen}
PROMPT=$(cat)
ID=$(printf %s "$PROMPT" | sed -n '1s/^# Task `*\\([^,`]*\\).*/\\1/p')
case $PROMPT in *"## Review this change"*) ROLE=review ;; *) ROLE=work ;; esac
printf '%s\\0' "$PROMPT" >> "$SEEN/$ID.$ROLE"
N=$(tr -cd '\\0' < "$SEEN/$ID.$ROLE" | wc -c)
told() {{ case $PROMPT in *"$1"*) ;; *) return 1 ;; esac; }}
until_there() {{ until [ -e "$SEEN/$1" ]; do sleep 0.02; done; }}
until_merged() {{ until git cat-file -e "planstore/p:$1" 2> /dev/null; do sleep 0.02; done; }}
verdict() {{ printf '{{"status": "%s", "message": "%s"}}\\n' "$1" "$2"; exit; }}
"""
WRITES = 'echo "$ID" > "$ID.txt"; echo "I wrote $ID"'


def task(id, **fields):
    return TaskSpec(id, f"Write {id}", **{"acceptance": {"file_exists": f"{id}.txt"}} | fields)


class App:
    """A git repository, with the default store."""

    def __init__(self, top):
        self.top, self.folder, self.seen = top, repository(top / "app"), top / "seen"
        self.seen.mkdir()
        self.commit(**{"shared.txt": "first\n"})

    def commit(self, **files):
        for name, text in files.items():
            (self.folder / name).write_text(text)
        git(self.folder, "add", "--all")
        git(self.folder, "commit", "-m", "Add files")

    def plan(self, *tasks, slug="p"):
        specs = [task(each) if isinstance(each, str) else each for each in tasks]
        with Store.open() as store:
            project = store.projects.ensure(self.folder)
            return store.plans.create(project, slug, "Plan", tasks=specs, status="active")

    def agent(self, script=WRITES, name="pretend"):
        (file := self.top / name).write_text(PRELUDE.format(seen=self.seen) + script + "\n")
        file.chmod(0o755)
        return f"--agent={file}"

    def run(self, *options, plan="p", status=0, **more):
        return in_process("run", plan, *options, **{"cwd": self.folder, "status": status} | more)

    def start(self, *options, plan="p"):
        """A run in a process of its own. It is a fork, which saves a second of imports."""

        def main():
            os.setsid()
            os.chdir(self.folder)
            with open(os.devnull) as sys.stdin, open(self.top / "output", "a", 1) as sys.stdout:
                sys.stderr = sys.stdout
                os._exit(run(["run", plan, *map(str, options)]))

        (process := FORK.Process(target=main, daemon=True)).start()
        return process

    def finish(self, process, status=0):
        process.join(150)
        process.kill()
        assert process.exitcode == status, self.output()

    def output(self):
        return (self.top / "output").read_text() if (self.top / "output").exists() else ""

    def prompts(self, id, role="work"):
        file = self.seen / f"{id}.{role}"
        return file.read_text().split("\0")[:-1] if file.exists() else []

    def git(self, *arguments):
        command = ["git", *arguments]
        return subprocess.check_output(command, cwd=self.folder, text=True).strip()

    def files(self, branch="planstore/p"):
        names = self.git("ls-tree", "-r", "--name-only", branch).splitlines()
        return {name: self.git("show", f"{branch}:{name}") for name in names}

    def merged(self, branch="planstore/p"):
        """The task of each commit on the branch, oldest first."""
        trailer = "--format=%(trailers:key=Planstore-Task,valueonly)"
        lines = self.git("log", "--reverse", trailer, f"HEAD..{branch}").splitlines()
        return [line.partition(" ")[2] for line in lines if line]

    def worktrees(self):
        lines = self.git("worktree", "list", "--porcelain").splitlines()
        return [Path(line.partition(" ")[2]) for line in lines if line.startswith("worktree ")][1:]

    def checkout(self):
        """All of the user's that a run with worktrees must leave as it is."""
        files = (each for each in self.folder.rglob("*") if ".git" not in each.parts)
        refs = self.git("for-each-ref").splitlines()
        return (
            {each: each.read_bytes() for each in files if each.is_file()},
            [(self.folder / ".git" / name).read_bytes() for name in ("HEAD", "index", "config")],
            [each for each in refs if "refs/heads/planstore/" not in each],
        )

    def processes(self):
        """Those that are at work anywhere in the test's folder."""
        found = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                is_here = process.cwd().startswith(f"{self.top}/") and process.pid != os.getpid()
                if is_here and is_running(process.pid):
                    found[process.pid] = process.cmdline()
        return found


def app_in(top):
    """The body of a fixture. No process may outlive the test."""
    app = App(top)
    yield app
    assert app.processes() == {}


def default_store():
    """The body of a fixture, for the store that programs find by themselves."""
    with Store.open() as store:
        yield store
        assert store.check() == []
