"""Programs, run as a user would."""

import os
import subprocess
import sys
from pathlib import Path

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


def without(*modules):
    """Code that makes a Python behave as if these packages were not installed."""
    return f"import sys; sys.modules.update(dict.fromkeys({modules!r})); "
