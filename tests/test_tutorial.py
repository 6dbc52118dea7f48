"""The tutorial's own files and commands give the output that it shows, through a real kill."""

import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack

from support.commands import ROOT
from support.pages import blocks

PAGE = ROOT / "docs/tutorial.md"
VARYING = {
    "time": r"\d{4}-\d\d-\d\d \d\d:\d\d",
    "id": r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "process": r"(?<=  )\S+:\d+(?=  )|(?<=process )\d+",
    "duration": r"\b\d+[ms]\b",
    "folder": r"/\S*/tutorial\b",
}


def commands():
    """Each command after a prompt, with the output that the page shows for it."""
    session = "".join(blocks(PAGE, "console"))
    return [each.split("\n", 1) for each in re.split(r"(?m)^\$ ", session)[1:]]


def comparable(output):
    for name, pattern in VARYING.items():
        output = re.sub(pattern, f"<{name}>", output)
    return [line.split() for line in output.splitlines()]


def test_the_tutorial_goes_as_it_says(run_module, tmp_path, monkeypatch):
    folder = tmp_path / "tutorial"
    folder.mkdir()
    for name, language in {"plan.md": "markdown", "supervisor.py": "py"}.items():
        (text,) = blocks(PAGE, language)
        (folder / name).write_text(text)
    monkeypatch.setenv("PLANSTORE_URL", str(folder / "store.db"))
    monkeypatch.setenv("COLUMNS", "400")

    with ExitStack() as cleanup:
        for command, shown in commands():
            match shlex.split(command):
                case ["planstore", *arguments]:
                    done = run_module("planstore", *arguments, cwd=folder)
                    printed = done.stdout + done.stderr
                case ["python", "supervisor.py"]:
                    done = run_module("supervisor", cwd=folder)
                    printed = done.stdout + done.stderr
                case ["python", script, "&"]:
                    background = subprocess.Popen(
                        [sys.executable, script], cwd=folder, stdout=subprocess.PIPE, text=True
                    )
                    cleanup.enter_context(background)
                    cleanup.callback(background.kill)
                    printed = "".join(background.stdout.readline() for _ in shown.splitlines())
                case ["kill", "-9", "$!"]:
                    background.send_signal(signal.SIGKILL)
                    printed, _ = background.communicate()
                case _:
                    raise AssertionError(f"this test does not know how to run {command!r}")
            assert comparable(printed) == comparable(shown), command
        assert background.returncode == -signal.SIGKILL
