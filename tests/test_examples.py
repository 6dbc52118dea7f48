"""The examples."""

import re
import shlex
import sys

import pytest

from planstore import Store, TaskSpec

from support.commands import ROOT, python


@pytest.mark.long
def test_the_supervisor_survives_a_kill():
    output = python("examples/demo.py").stdout
    victim = re.search(r"task.reclaimed +(\S+)", output)[1]
    kinds = re.findall(rf"^[\d:.]+ (\S+) +{re.escape(victim)}", output, re.MULTILINE)
    assert kinds[:3] == ["task.claimed", "task.reclaimed", "task.claimed"]
    assert "task.timed_out" in output
    assert "task.approved" in output
    assert "6 of 6 tasks done exactly once (0 came ticked), 0 before their dependencies" in output
    assert "6 files written and checked" in output
    assert "0 agents left running" in output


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


@pytest.mark.long
def test_the_demo_drains_real_plans_and_runs_none_of_their_commands(shared, tmp_path):
    trap = tmp_path / "trap.md"
    trap.write_text(f"# Trap\n\n- Run $(touch {tmp_path}/ran) `accept: touch {tmp_path}/ran`\n")
    plans = [trap, *shared.glob("plans/*.md"), *shared.glob("plans/json/*")]
    output = python(ROOT / "examples/demo.py", *plans, cwd=tmp_path).stdout
    assert len(re.findall(r" (\d+) of \1 tasks done exactly once", output)) == len(plans)
    assert list(tmp_path.iterdir()) == [trap]


@pytest.mark.slow
def test_a_killed_run_is_finished_without_repeating_a_recorded_step():
    output = python("examples/resume.py").stdout
    before, after = (re.findall(r"runs '(\w+)'", part) for part in output.split("SIGKILL"))
    assert (before, after) == (["read", "plan", "edit"], ["edit", "test", "report"])
    assert "read by attempt 1, plan by attempt 1, edit by attempt 2" in output
