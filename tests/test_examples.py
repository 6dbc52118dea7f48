"""The examples."""

import re
import shlex
import sys

import pytest

from planstore import Store, TaskSpec

from support import browsers, sites
from support.commands import ROOT, python
from support.git import git


@pytest.mark.long
def test_the_demo_is_killed_and_ends_with_all_the_work_on_its_branch(tmp_path):
    output = python("examples/demo.py", tmp_path).stdout
    assert re.search(r"done .*SIGKILL.*cookbook: 4 of 4 tasks done", output, re.DOTALL)
    assert all(word in output for word in ("retrying", "conflict"))
    git(tmp_path / "cookbook", "merge", "planstore/cookbook")
    assert (tmp_path / "cookbook/index.md").read_text() == "- bread\n- soup\n"
    assert len(list(tmp_path.glob("cookbook/*.md"))) == 6
    assert "Thrown away: 1 attempt" in output
    with browsers.ui(program=shlex.split(output.splitlines()[-1])) as ui:
        assert "4 of 4 done" in sites.log_in(ui.next_link()).text


def test_the_supervisor_gives_its_agents_the_context(tmp_path):
    tasks = [
        TaskSpec("write", "Write it", providers=["claude"], acceptance={"file_exists": "it"}),
        TaskSpec("review", "Review it", different_from=["write"]),
    ]
    echo = shlex.join([sys.executable, "-c", "print(open(0).read())"])
    with Store.open(tmp_path / "store.db") as store:
        plan = store.plans.create(store.projects.ensure(tmp_path), "p", "P", tasks=tasks)
        store.plans.set_status(plan, "active")
        commands = {"CLAUDE_COMMAND": "sh -c 'echo written | tee it'", "CODEX_COMMAND": echo}
        elsewhere = store.projects.create("Elsewhere")
        other = store.plans.create(elsewhere, "p", "P", tasks=tasks, status="active")
        place = {"cwd": tmp_path, "PLANSTORE_URL": tmp_path / "store.db"}
        python(ROOT / "examples/supervisor.py", **place, **commands)
        assert store.tasks.attempts(other, "write") == []
        prompt = store.tasks.get(plan, "review").evidence["answer"]
        assert store.tasks.attempts(plan, "write")[0].checked
    assert (tmp_path / "it").read_text() == "written\n"
    assert "Review it" in prompt
    assert "written" in prompt
    assert len((ROOT / "examples/supervisor.py").read_text().splitlines()) <= 55


@pytest.mark.slow
def test_a_killed_run_is_finished_without_repeating_a_recorded_step():
    output = python("examples/resume.py").stdout
    before, after = (re.findall(r"runs '(\w+)'", part) for part in output.split("SIGKILL"))
    assert (before, after) == (["read", "plan", "edit"], ["edit", "test", "report"])
    assert "read by attempt 1, plan by attempt 1, edit by attempt 2" in output
