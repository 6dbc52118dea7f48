"""`planstore run` with Claude Code and Codex themselves, scripted from loopback."""

import json
import os
import re
import signal
import subprocess
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import pytest

from planstore import TaskSpec

from support.agents import outcomes
from support.commands import in_process
from support.processes import eventually
from support.real_agents import Claude, Codex, install
from support.runs import app_in, default_store, task
from support.scripted_api import Refusal, anthropic_usage, openai_usage, text, tool_call

CLAUDE, CODEX = Claude(), Codex()
EACH = pytest.mark.parametrize("agent", [CLAUDE, CODEX], ids=["claude", "codex"])


class Asked(NamedTuple):
    """A request, as a script needs it."""

    agent: object
    id: str
    prompt: str
    is_review: bool
    #: How many tools have been called since the prompt, and how many prompts came before it.
    step: int
    earlier_prompts: int


def asked(request):
    agent = CODEX if "input" in request else CLAUDE
    parts, prompts, step = [], [], 0
    for item in request.get("input") or request["messages"]:
        content = item.get("content", [item])
        parts += content if isinstance(content, list) else [{"text": content}]
    for part in parts:
        if "# Task `" in part.get("text", ""):
            prompts, step = [*prompts, part["text"]], 0
        step += part.get("type") in ("tool_result", "function_call_output")
    id, is_review = re.search(r"# Task `(.*?)`", prompts[-1])[1], "## Review this" in prompts[-1]
    return Asked(agent, id, prompts[-1], is_review, step, len(prompts) - 1)


def script(api, steps):
    """`steps(asked)` gives the answers to a prompt, in turn. It gives the list of all requests."""
    seen = []

    def answer(number, request):
        seen.append(each := asked(request))
        answers = steps(each)
        step = answers[min(each.step, len(answers) - 1)]
        return step() if callable(step) else step

    api.script = answer
    return seen


def does_it(each):
    if each.is_review:
        return [each.agent.report("approve")]
    return [each.agent.run(f"echo {each.id} > {each.id}.txt"), each.agent.report("done")]


def usage_limit(agent, resets_at):
    if agent is CODEX:
        return Refusal(429, {"type": "usage_limit_reached", "resets_at": resets_at})
    limit = {"status": "rejected", "reset": resets_at, "representative-claim": "five_hour"}
    headers = [(f"anthropic-ratelimit-unified-{name}", str(v)) for name, v in limit.items()]
    return Refusal(429, {"type": "rate_limit_error", "message": "No more"}, headers)


def assert_charged_once(api, store, plan):
    """Each answer has other counts, so one that is missed or is charged twice shows."""
    expected = Counter()
    for number in api.answered:
        if "input" in api.requests[number - 1]:
            usage = openai_usage(number)
            expected["codex"] += usage["input_tokens"] + usage["output_tokens"]
        else:
            expected["claude"] += sum(n for n in anthropic_usage(number).values() if type(n) is int)
    totals = store.spend.summary(plan.project_id)
    assert {name: t.input_tokens + t.output_tokens for name, t in totals.items()} == expected


@pytest.fixture
def app(api, tmp_path, monkeypatch):
    install([CLAUDE, CODEX], api, tmp_path, monkeypatch)
    monkeypatch.delenv("ANTHROPIC_API_KEY")  # Only a subscription is told when its limit resets.
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "dummy")
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
    yield from app_in(tmp_path)


@pytest.fixture
def store(app):
    yield from default_store()


NIGHT = """# Night

## Begin

- [ ] T1 Write the first part `accept: sh check.sh T1`
- [ ] T2 [P] Get it wrong at first `accept: sh check.sh T2`
- [ ] T3 [P] Be rejected at first `accept: sh check.sh T3`
- [ ] T4 [P] Change the shared line `accept: sh check.sh T4`
- [ ] T5 [P] Change it too `accept: sh check.sh T5`

## Go on

- [ ] T6 [P] Meet a limit `accept: sh check.sh T6`
- [ ] T7 [P] Ask first `accept: sh check.sh T7`
- [ ] T8 [P] Be under way at the kill `accept: sh check.sh T8`
- [ ] T9 [P] Be so too `accept: sh check.sh T9`
- [ ] T10 [P] Write a tenth part `accept: sh check.sh T10`

## End

- [ ] T11 Publish it [approval] `accept: sh check.sh T11`
- [ ] T12 Announce it `accept-file: T12.txt`
"""


def test_a_night_with_all_that_can_happen(api, app, store):
    every_file = "for file in T*.txt; do [ ! -e $file ] || sh check.sh ${file%.txt} || exit; done"
    check = 'echo "Looking at $1"; echo $1 | diff - $1.txt\n'
    app.commit(**{"plan.md": NIGHT, "check.sh": check, "suite.sh": every_file})
    (app.folder / "draft.txt").write_text("Mine")
    before, ids = app.checkout(), [f"T{number}" for number in range(1, 13)]
    both_have_begun, killed, hanging = threading.Barrier(2), threading.Event(), set()
    limits = []

    def hang(id):
        hanging.add(id)
        killed.wait()
        time.sleep(0.2)

    def steps(each):
        agent, id, is_again = each.agent, each.id, "Attempt 1" in each.prompt
        write, done = agent.run(f"echo {id} > {id}.txt"), agent.report("done")
        if agent is CLAUDE and id in ids[5:] and not limits:
            limits.append(int(time.time()) + 4)
            return [usage_limit(agent, limits[0])]
        if each.is_review:
            if id == "T3" and "+A title" not in each.prompt:
                return [agent.report("reject", "It needs a title")]
            return [agent.run("echo spoilt > shared.txt"), agent.report("approve")]
        if id == "T2" and "> > T22" not in each.prompt:
            return [agent.run("echo T22 > T2.txt"), done]
        if id == "T3" and "It needs a title" in each.prompt:
            return [agent.run("echo A title > title.txt"), done]
        if "Resolve this merge conflict" in each.prompt:
            return [agent.run("echo T4 and T5 > shared.txt"), done]
        if id in ("T4", "T5"):
            return [write, agent.run(f"echo {id} > shared.txt"), lambda: meet(done)]
        if id == "T7" and "With semicolons" not in each.prompt:
            return [agent.report("question", "With commas?")]
        if id in ("T8", "T9") and not (killed.is_set() and is_again):
            return [write, lambda: hang(id)]
        return [write, done]

    def meet(answer):
        both_have_begun.wait(60)
        return answer

    def stuck(kind):
        return eventually(lambda: [item for item in store.attention() if item.kind == kind])[0]

    seen = script(api, steps)
    command = "planstore run plan.md --agent claude --agent codex -j 3 --review --budget 500"
    command = [*command.split(), "--check", "sh suite.sh"]
    with (app.top / "output").open("a") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        with subprocess.Popen(command, cwd=app.folder, **streams) as first:
            try:
                assert stuck("question").about == "With commas?"
                eventually(lambda: hanging == {"T8", "T9"} and limits)
            finally:
                first.kill()
                killed.set()
        with subprocess.Popen(command, cwd=app.folder, **streams) as second:
            try:
                in_process("task", "answer", "night", "T7", "With semicolons", cwd=app.folder)
                in_process(*stuck("approval").command.split()[1:], cwd=app.folder)
                assert second.wait(100) == 0
            finally:
                second.terminate()
                print(app.output())

    (plan,), branch = store.plans.list(), "planstore/night"
    added = {f"{id}.txt": id for id in ids} | {"title.txt": "A title", "shared.txt": "T4 and T5"}
    assert app.files(branch) == app.files("HEAD") | added
    assert Counter(app.merged(branch)) == Counter(ids)
    assert (app.checkout(), app.worktrees()) == (before, [])
    app.git("clone", "--quiet", "--branch", branch, ".", app.top / "clone")
    subprocess.run(["sh", "suite.sh"], cwd=app.top / "clone", check=True)
    assert_charged_once(api, store, plan)

    attempts = {id: store.tasks.attempts(plan, id) for id in ids}
    assert all(each[-1].checked for each in attempts.values())
    assert "the check failed" in attempts["T2"][0].reason
    assert "rejected it in review: It needs a title" in attempts["T3"][0].reason
    assert any("Merge conflict in shared.txt" in each.prompt for each in seen)
    assert "reaped" in outcomes(store, plan, "T8")
    assert "hit your 5-hour limit" in app.output()
    assert {id for id in ids if store.tasks.get(plan, id).retry_count} == {"T2", "T3"}
    for id in ids:
        roles = {each.is_review: each.agent for each in seen if each.id == id}
        assert roles[True] is not roles[False]


@EACH
def test_it_may_run_the_check_and_its_session_goes_on_after_a_failure(api, app, store, agent):
    command = "sh -c 'echo ran > ran; grep -q a a.txt || (exit 4)'"
    plan = app.plan(task("a", acceptance={"command": command}))

    def steps(each):
        tries = [agent.run(command), agent.run("cat ran > by-agent"), agent.report("done")]
        return does_it(each) if "exited with status 4" in each.prompt else tries

    seen = script(api, steps)
    its_own = " --settings {}" * (agent is CLAUDE)
    app.run("--agent", f"{agent.name} --model some-model{its_own}")
    assert (app.folder / "by-agent").read_text() == "ran\n"
    assert (app.folder / "a.txt").read_text() == "a\n"
    assert (seen[-1].earlier_prompts, api.requests[-1]["model"]) == (1, "some-model")
    assert outcomes(store, plan, "a") == ["retried", "completed"]
    assert_charged_once(api, store, plan)
    assert list(store.spend.summary(plan.project_id, "model")) == ["some-model"]
    log = store.tasks.log(plan, "a")
    assert re.search(r"\[session\].*echo a > a.txt.*So it is.*check passed", log, re.DOTALL), log
    assert not re.search(r"^\{", log, re.MULTILINE)


@EACH
@pytest.mark.parametrize("victims", ["the run", "the run and the agent", "nobody"])
def test_a_turn_that_is_cut_short_is_charged_and_resumed(api, app, store, agent, victims):
    plan, is_hanging = app.plan("a"), threading.Event()

    def hang():
        is_hanging.set()
        api.closing.wait()

    def steps(each):
        write, done = does_it(each)
        return [done] if each.earlier_prompts else [agent.run("echo 1 > one"), write, hang]

    script(api, steps)
    process = app.start("--agent", agent.name)
    assert is_hanging.wait(60)
    eventually(
        lambda: any(re.search('"(msg|resp)_2', f.read_text()) for f in Path.home().rglob("*.jsonl"))
    )
    for pid in app.processes() if victims == "the run and the agent" else [process.pid]:
        os.kill(pid, signal.SIGTERM if victims == "nobody" else signal.SIGKILL)
    process.join()
    app.run("--agent", agent.name)
    assert (app.folder / "a.txt").exists()
    assert len(api.answered) == 3
    assert_charged_once(api, store, plan)


@EACH
def test_a_usage_limit_pauses_it_until_the_reset(api, app, store, agent):
    plan, resets_at = app.plan("a"), int(time.time()) + (2 if agent is CODEX else 0) * 86_400 + 3600

    def steps(each):
        write, done = does_it(each)
        return [done] if each.earlier_prompts else [write, usage_limit(agent, resets_at)]

    script(api, steps)
    process = app.start("--agent", agent.name)
    until = eventually(store.workers.pauses)[agent.name]
    assert 0 <= (until - datetime.fromtimestamp(resets_at, UTC)).total_seconds() <= 60
    assert_charged_once(api, store, plan)
    store.workers.resume(agent.name)
    app.finish(process)
    assert outcomes(store, plan, "a") == ["provider_unavailable", "completed"]
    assert_charged_once(api, store, plan)


@EACH
@pytest.mark.parametrize("refusal", [Refusal(429, {"message": "x"}), Refusal(500, {}), None])
def test_so_does_an_outage(api, app, store, agent, refusal):
    plan = app.plan("a")
    script(api, lambda each: [refusal])
    process = app.start("--agent", agent.name)
    eventually(store.workers.pauses)
    script(api, does_it)
    store.workers.resume(agent.name)
    app.finish(process)
    assert outcomes(store, plan, "a") == ["provider_unavailable", "completed"]


@pytest.mark.parametrize(
    ("given", "status", "error", "words"),
    [
        ("claude", 401, {"type": "authentication_error", "message": "No"}, "authenticate"),
        ("claude", 400, {"message": "Your credit balance is too low"}, "balance is too low"),
        ("claude", 400, {"message": "You have reached your specified API usage limits"}, "limits"),
        ("claude --no-such-option", 400, {}, "unknown option"),
        ("codex", 401, {"message": "No"}, "401 Unauthorized"),
        ("codex", 429, {"type": "insufficient_quota"}, "Quota exceeded"),
        ("codex --no-such-option", 400, {}, "unexpected argument"),
    ],
)
def test_it_ends_if_only_a_person_can_help(api, app, store, given, status, error, words):
    plan = app.plan("a", "b")
    script(api, lambda each: [Refusal(status, {"type": "invalid_request_error"} | error)])
    output = app.run("--agent", given, status=1)
    assert words in output.partition("The run has stopped:")[2]
    assert [each.retry_count for each in store.tasks.list(plan)] == [0, 0]


def test_it_ends_if_all_work_waits_for_a_reviewer_that_is_locked_out(api, app, store):
    plan = app.plan("a", "b")
    script(api, lambda each: does_it(each) if each.agent is CLAUDE else [Refusal(401, {})])
    output = app.run("--agent=claude", "--agent=codex", "--review", status=1)
    assert "The run has stopped: codex: unexpected status 401" in output
    assert (app.merged(), len(app.worktrees())) == ([], 2)
    assert [each.retry_count for each in store.tasks.list(plan)] == [0, 0]


@EACH
def test_words_of_a_limit_in_an_answer_are_no_limit_and_no_report(api, app, store, agent):
    plan = app.plan(TaskSpec("a", "Write a"))
    script(api, lambda each: [text("You've hit your usage limit. Try again at 9:00 PM.")])
    assert "did not say that it is done" in app.run("--agent", agent.name, status=1)
    assert outcomes(store, plan, "a") == ["retried", "retried", "failed"]


@EACH
def test_an_unknown_line_is_logged(api, app, store, agent):
    plan, program = app.plan("a"), app.top / "bin" / agent.name
    program.unlink()
    lines = ["Not JSON", '{"type":"turn.new","session_id":"x"}', "[1]", '{"type": "result"}']
    program.write_text(
        f"#!/bin/sh\ncat <<'END'\n{chr(10).join(lines)}\nEND\n{agent.program} \"$@\""
    )
    program.chmod(0o755)
    script(api, does_it)
    app.run("--agent", agent.name)
    assert "\n".join(lines) in store.tasks.log(plan, "a")


@pytest.mark.parametrize(
    ("agent", "status", "acceptance"),
    [
        (CLAUDE, "cannot", None),
        (CLAUDE, "done", None),
        (CLAUDE, "done", {"file_exists": "../out.txt"}),
        (CODEX, "cannot", None),
    ],
)
def test_a_denial_blocks_its_task_and_says_how_to_allow_it(
    api, app, store, agent, status, acceptance
):
    plan, outside = app.plan(task("a", acceptance=acceptance)), app.top / "out.txt"
    script(api, lambda each: [agent.write("Hello", str(outside)), agent.report(status)])
    output = app.run("--agent", agent.name, status=1)
    assert (outside.exists(), outcomes(store, plan, "a")) == (False, ["blocked"])
    advice = re.search(r"--agent ('.*?)(, or|$)", store.tasks.get(plan, "a").reason, re.M)[1]
    assert advice in output
    store.tasks.requeue(plan, "a")
    line = f"planstore run p --agent {advice.replace('FOLDER', str(app.top))}"
    subprocess.run(line, shell=True, cwd=app.folder)
    assert outside.read_text() == "Hello\n"


@pytest.mark.parametrize(
    ("agent", "options"),
    [(CLAUDE, "--permission-mode acceptEdits --allowedTools Bash"), (CODEX, "--yolo")],
)
def test_a_reviewer_cannot_write_whatever_a_worker_may(api, app, agent, options):
    app.plan("a")
    writes = [agent.run(f"touch {app.seen}/ran"), agent.write("No", f"{app.seen}/written")]
    seen = script(api, lambda each: writes * each.is_review + does_it(each))
    app.run("--agent", f"{agent.name} {options}", "--review")
    assert (app.merged(), list(app.seen.iterdir())) == (["a"], [])
    assert (seen[-1].is_review, seen[-1].earlier_prompts) == (True, 0)


@EACH
def test_a_question_that_is_asked_again_is_a_failure(api, app, store, agent):
    plan = app.plan("a")
    script(api, lambda each: [agent.report("question", "Why?")])
    process = app.start("--agent", agent.name)
    eventually(store.attention)
    store.tasks.answer(plan, "a", "Because")
    app.finish(process, status=1)
    assert outcomes(store, plan, "a") == ["blocked", "retried", "retried", "failed"]


@EACH
def test_a_budget_stops_agents_that_never_end_and_they_go_on_once_it_is_raised(
    api, app, store, agent
):
    plan = app.plan("a", "b")
    script(api, lambda each: [lambda: time.sleep(0.1) or agent.run("echo more")])
    output = app.run("--agent", agent.name, "-j2", "--budget", "2.5", status=1)
    assert "The run has stopped: the budget is used up" in output
    (budget,) = store.budgets.list(plan.project_id)
    assert Decimal("2.5") <= budget.spent_usd + budget.assumed_usd < Decimal("3.2")
    assert [each.retry_count for each in store.tasks.list(plan)] == [0, 0]
    seen = script(api, does_it)
    app.run("--agent", agent.name, "-j2", "--budget", "100")
    assert sorted(app.merged()) == ["a", "b"]
    assert all(each.earlier_prompts for each in seen)


@pytest.mark.parametrize("given", ["claude --no-session-persistence", "codex exec --ephemeral -"])
def test_an_agent_that_keeps_no_session_is_charged_all_the_same(api, app, store, given):
    plan = app.plan("a")
    script(api, lambda each: does_it(each)[0 if "Attempt 1" in each.prompt else 1 :])
    app.run("--", *given.split())
    assert outcomes(store, plan, "a") == ["retried", "completed"]
    assert_charged_once(api, store, plan)


@EACH
def test_it_is_offered_no_way_into_the_store_and_no_spend_that_is_not_counted(api, app, agent):
    app.plan("a")
    server = ["planstore", "--", "planstore", "mcp", "--provider", agent.name, "--checks"]
    subprocess.run([agent.name, "mcp", "add", *server], cwd=app.folder, check=True)
    script(api, does_it)
    app.run("--agent", agent.name)
    assert not re.search("claim_task|spawn_agent", json.dumps(api.requests))


def test_a_killed_turn_is_charged_with_its_subagents_though_its_task_is_skipped(api, app, store):
    plan, is_hanging = app.plan("a"), threading.Event()
    helper = {"description": "Look", "prompt": "Look", "subagent_type": "general-purpose"}

    def answer(number, request):
        if number == 1:
            return tool_call("Agent", run_in_background=False, **helper)
        if number < 4:
            return CLAUDE.run("echo looking")
        is_hanging.set()
        api.closing.wait()
        return None

    api.script = answer
    process = app.start("--agent", "claude")
    assert is_hanging.wait(60)
    eventually(lambda: any('"msg_3"' in f.read_text() for f in Path.home().rglob("*.jsonl")))
    for pid in app.processes():
        os.kill(pid, signal.SIGKILL)
    process.join()
    store.workers.recover()
    store.tasks.skip(plan, "a")
    for _ in range(2):
        app.run("--agent", "claude")
        assert_charged_once(api, store, plan)
    assert (
        store.tasks.attempts(plan, "a")[0].cost_usd
        == store.spend.by_provider(plan.project_id)["claude"]
    )


def test_the_advice_allows_a_compound_command_and_a_broken_check_stops_the_folder(api, app, store):
    plan = app.plan("a", "b")
    command = """perl -e 'print "a; b"' > part && sh -c "cp part $ID.txt" 2>&1"""
    script(api, lambda each: [CLAUDE.run(command.replace("$ID", each.id)), CLAUDE.report("done")])
    app.run("--agent", "claude", status=1)
    assert (outcomes(store, plan, "a"), outcomes(store, plan, "b")) == (["blocked"], [])
    store.tasks.requeue(plan, "a")
    advice = re.search("give --agent (.*)", store.tasks.attempts(plan, "a")[0].reason)[1]
    subprocess.run(f"planstore run p --agent {advice}", shell=True, cwd=app.folder, check=True)
    assert (app.folder / "b.txt").read_text() == "a; b"


def test_codex_is_charged_though_the_run_is_killed_before_it_has_read_the_threads_id(
    api, app, store
):
    plan, program, is_hanging = app.plan("a"), app.top / "bin/codex", threading.Event()
    program.unlink()
    program.write_text(f'#!/bin/sh\nexec {CODEX.program} "$@" > /dev/null')
    program.chmod(0o755)

    def hang():
        is_hanging.set()
        api.closing.wait()

    script(api, lambda each: [CODEX.run("true"), hang])
    process = app.start("--agent", "codex")
    assert is_hanging.wait(60)
    process.kill()
    process.join()
    program.write_text(f'#!/bin/sh\nexec {CODEX.program} "$@"')
    script(api, does_it)
    app.run("--agent", "codex")
    assert_charged_once(api, store, plan)
