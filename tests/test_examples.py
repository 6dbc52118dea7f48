"""The examples, and the package as it is installed."""

import re
import zipfile

from support.commands import python


def test_the_supervisor_survives_a_kill():
    output = python("examples/supervisor.py").stdout
    (victim,) = re.findall(r"SIGKILL to process \d+, which holds (\S+)", output)
    kinds = re.findall(rf"(\S+) +{re.escape(victim)}(?= |\n)", output)
    assert kinds == ["task.claimed", "holds", "task.reclaimed", "task.claimed", "worker.completed"]
    assert "task.approved" in output
    assert "6 of 6 tasks done exactly once, 0 before their dependencies" in output


def test_a_killed_run_is_finished_without_repeating_a_turn():
    output = python("examples/resume.py").stdout
    turns = re.findall(r"(\w+):   (\w+), turn (\d)", output)
    assert [name for name, *_ in turns] == ["first"] * 5 + ["second"] * 5
    assert len({(step, turn) for _, step, turn in turns}) == 10
    assert "The run is done, with one transcript of 10 messages." in output


def test_a_wheel_carries_its_revisions(tmp_path):
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    code = "import planstore.db.schema as s; s.migrate('store.db'); print(s.SCRIPTS)"
    scripts = python("-c", code, cwd=tmp_path, PYTHONPATH=tmp_path / "site").stdout
    assert scripts.strip() == str(tmp_path / "site/planstore/_alembic")
    assert (tmp_path / "site/planstore/py.typed").exists()
