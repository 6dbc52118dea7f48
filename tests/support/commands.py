"""Programs, run as a user would."""

import io
import os
import runpy
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from planstore.cli import run

from support.processes import FORK

ROOT = Path(__file__).parents[2]


def python(*arguments, cwd=ROOT, status=0, stdin="", **environment):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        input=stdin,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def in_python(module, *arguments, **options):
    return python("-m", module, *arguments, **options)


def in_fork(module, *arguments, cwd=ROOT, status=0, stdin="", **environment):
    """Like `in_python`, but the process is a fork, which saves a second of imports."""

    def run():
        os.chdir(cwd)
        os.environ.update({name: str(value) for name, value in environment.items()})
        sys.path.insert(0, os.getcwd())
        # pytest would rewrite the package of our plugin, with a loader that runpy cannot use.
        sys.meta_path[:] = [each for each in sys.meta_path if not hasattr(each, "mark_rewrite")]
        sys.argv[1:] = map(str, arguments)
        sys.stdin = io.TextIOWrapper(io.BytesIO(stdin.encode()))
        # By descriptor, because Alembic keeps the `sys.stdout` that it saw on import.
        os.dup2(out.fileno(), sys.stdout.fileno())
        os.dup2(err.fileno(), sys.stderr.fileno())
        runpy.run_module(module, run_name="__main__", alter_sys=True)

    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = FORK.Process(target=run, daemon=True)
        process.start()
        process.join()
        out.seek(0)
        err.seek(0)
        done = subprocess.CompletedProcess(arguments, process.exitcode, out.read(), err.read())
    assert done.returncode == status, done.stdout + done.stderr
    return done


def in_process(*arguments, cwd, status=0, stdin=""):
    """What the `planstore` command prints, without the second that a new process takes."""
    printed = io.StringIO()
    with (
        chdir(cwd),
        patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))),
        redirect_stdout(printed),
        redirect_stderr(printed),
    ):
        ended_with = run(list(map(str, arguments)))
    assert ended_with == status, printed.getvalue()
    return printed.getvalue()


def without(*modules):
    """Code that makes a Python behave as if these packages were not installed."""
    return f"import sys; sys.modules.update(dict.fromkeys({modules!r})); "
