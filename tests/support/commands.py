"""Programs, run as a user would."""

import io
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from planstore.cli import main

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


def in_process(*arguments, cwd, status=0, stdin=""):
    """What the `planstore` command prints, without the second that a new process takes."""
    printed = io.StringIO()
    with (
        chdir(cwd),
        patch("sys.argv", ["planstore", *map(str, arguments)]),
        patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))),
        redirect_stdout(printed),
        redirect_stderr(printed),
        pytest.raises(SystemExit) as exit,
    ):
        main()
    assert exit.value.code == status, printed.getvalue()
    return printed.getvalue()


def without(*modules):
    """Code that makes a Python behave as if these packages were not installed."""
    return f"import sys; sys.modules.update(dict.fromkeys({modules!r})); "
