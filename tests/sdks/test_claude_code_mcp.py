"""The real Claude Code program, scripted from loopback, with `planstore mcp` as its server."""

import json
import subprocess
import sys
from pathlib import Path

import claude_agent_sdk
import pytest

from planstore import TaskSpec

from support.commands import ROOT
from support.processes import eventually
from support.scripted_api import text, tool_call
from support.watching import outcomes_by_token

CLAUDE = Path(claude_agent_sdk.__file__).parent / "_bundled/claude"


def tool_results(request):
    blocks = [
        b for m in request["messages"] if isinstance(m["content"], list) for b in m["content"]
    ]
    return [block for block in blocks if block["type"] == "tool_result"]


@pytest.mark.sqlite
def test_it_claims_and_completes_a_task_and_gives_back_the_next(api, store, url, monkeypatch):
    tasks = [TaskSpec("fix", "Fix the flaky login test"), TaskSpec("docs", "Write it up")]
    plan = store.plans.create(store.projects.ensure("."), "p", "P", tasks=tasks, status="active")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("PLANSTORE_URL", url)
    steps = [
        tool_call("mcp__planstore__claim_task"),
        tool_call("mcp__planstore__complete_task", evidence="The test passes 100 times"),
        tool_call("mcp__planstore__claim_task"),
        text("I stop here."),
    ]
    api.script = lambda number, request: steps[len(tool_results(request))]

    readme = (ROOT / "README.md").read_text().splitlines()
    (line,) = (line for line in readme if line.startswith("claude mcp add"))
    subprocess.run([CLAUDE, *line.split()[1:]], check=True)
    prompt = ["--print", "Do the next task", "--allowedTools", "mcp__planstore"]
    done = subprocess.run([CLAUDE, *prompt], check=True, input="", capture_output=True, text=True)

    assert done.stdout.strip() == "I stop here."
    results = tool_results(api.requests[-1])
    assert not any(result.get("is_error") for result in results)
    assert "Fix the flaky login test" in json.dumps(results[0])
    assert store.tasks.get(plan, "fix").evidence == "The test passes 100 times"
    (token,) = outcomes_by_token(store, plan.id, "fix")
    assert token not in json.dumps(api.requests)
    eventually(lambda: not store.workers.list(live=True))
    (attempt,) = store.tasks.attempts(plan, "docs")
    assert (attempt.provider, attempt.outcome) == ("claude", "released")
