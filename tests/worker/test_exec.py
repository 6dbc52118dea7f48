"""`job.exec`, with real programs that misbehave."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from planstore import ClaimLost, InvalidInput, ProgramFailed, Store
from planstore.core.workers import recovery
from planstore.worker import processes

from support.agents import outcomes
from support.filled import rows
from support.processes import Child, eventually, in_thread, is_running, pid_in

pytestmark = pytest.mark.sqlite

#: Ways in which a shell leaves a child behind. Each child writes its pid to `child`, and sleeps.
SLEEPER = "sh -c 'echo $$ > child; exec sleep 600'"
LEAVING = {
    "keeps the pipe": f"{SLEEPER} &",
    "has forked away into its own session": f"(setsid {SLEEPER} > /dev/null 2>&1 &);",
    "has cleared its environment": f"(env -i {SLEEPER} > /dev/null 2>&1 &);",
    "has done both, under a parent": f"env -i setsid {SLEEPER} & sleep 0.5;",
    "has done both, like a daemon": f"sleep 0.3; (env -i setsid {SLEEPER} > /dev/null 2>&1 &);",
    "ignores SIGTERM": f"(trap '' TERM; setsid {SLEEPER} &);",
}
UNTIL_IT_RUNS = "while ! [ -s child ]; do sleep 0.01; done"


def sh(script):
    return ["sh", "-c", script]


def py(code):
    return [sys.executable, "-S", "-c", code]


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(processes, "_GRACE", 0.3)


def test_it_gives_the_output_and_logs_it(work, store, plan, tmp_path):
    (tmp_path / "in").mkdir()
    script = "cat; pwd; echo $GREETING >&2"
    options = {"input": "Caf\xe9\n", "cwd": tmp_path / "in", "env": {"GREETING": "Hello"}}
    (result,) = work(lambda job: job.exec(["/bin/sh", "-c", script], **options), plan)
    assert result.returncode == 0
    assert (result.stdout, result.stderr) == (f"Caf\xe9\n{tmp_path}/in\n", "Hello\n")
    first, *output, last = store.tasks.log(plan, "a").splitlines()
    assert first == f"$ /bin/sh -c '{script}'"
    assert sorted(output) == [f"{tmp_path}/in", "Caf\xe9", "Hello"]
    assert last.startswith("[exited with status 0, after ")


def test_a_failure_has_the_end_of_the_output_and_no_traceback(work, store, plan, caplog):
    (error,) = work(lambda job: job.exec(sh("seq 10000 >&2; exit 3")), plan)
    assert (type(error), error.kind, error.returncode) == (ProgramFailed, "failed", 3)
    assert error.stderr.split() == list(map(str, range(1, 10_001)))
    reason = store.tasks.get(plan, "a").reason
    assert reason.startswith("sh exited with status 3. Its output ends:\n")
    assert reason.endswith("9999\n10000")
    assert len(reason.splitlines()) == 81
    assert "has failed (sh exited with status 3)" in caplog.text
    assert "Traceback" not in caplog.text


def test_without_check_a_status_is_only_given(work, store, plan):
    (result,) = work(lambda job: job.exec(sh("kill -KILL $$"), check=False), plan)
    assert result.returncode == -signal.SIGKILL
    assert "[was killed by SIGKILL" in store.tasks.log(plan, "a")


@pytest.mark.parametrize(("argv", "cwd"), [(["no-such-agent"], "."), (["true"], "no-such-folder")])
def test_what_cannot_start_is_named(work, store, plan, argv, cwd):
    (error,) = work(lambda job: job.exec(argv, cwd=cwd, check=False), plan)
    assert (type(error), error.kind, error.returncode) == (ProgramFailed, "not_started", None)
    assert "could not start" in str(error)
    assert "no-such-" in str(error)
    assert "could not start" in store.tasks.log(plan, "a")


def test_malformed_arguments_start_nothing(work, store, plan):
    async def handler(job):
        for argv in ("echo hi", [], ["echo", 1], ["echo", "\0"], None):
            with pytest.raises(InvalidInput):
                await job.exec(argv)
        wrong = {"input": 1, "cwd": 1, "env": {"A": 1}, "idle_limit": 0, "check": "no"}
        for name, value in wrong.items():
            with pytest.raises(InvalidInput, match=name):
                await job.exec(["true"], **{name: value})

    assert work(handler, plan) == [None]
    assert store.tasks.log(plan, "a") == ""


@pytest.mark.parametrize(
    ("way", "is_linux"),
    [(way, "daemon" in way) for way in LEAVING],
)
def test_when_it_exits_so_does_a_child_that(work, plan, tmp_path, way, is_linux, monkeypatch):
    if not is_linux:
        monkeypatch.setattr(processes, "_SPARE_LIMIT", None)
    (result,) = work(lambda job: job.exec(sh(f"{LEAVING[way]} {UNTIL_IT_RUNS}; echo end")), plan)
    assert (result.returncode, result.stdout) == (0, "end\n")
    assert not is_running(pid_in(tmp_path / "child"))


def test_a_child_that_is_still_forking_at_the_exit_is_ended(work, plan):
    async def handler(job):
        for _ in range(10):
            await job.exec(sh("(setsid sleep 654.321 > /dev/null 2>&1 &) &"))

    assert work(handler, plan) == [None]
    lines = (each.info["cmdline"] for each in psutil.process_iter(["cmdline"]))
    assert ["sleep", "654.321"] not in lines


def test_a_cancel_sends_sigterm_then_sigkill_and_spares_others(work, store, plan, tmp_path):
    script = f"""{LEAVING["ignores SIGTERM"]} trap 'echo Told to stop' TERM
        {UNTIL_IT_RUNS}; exec 2>&1; echo $$ > root; while :; do sleep 0.05; done"""
    cancelling = in_thread(lambda: pid_in(tmp_path / "root") and store.tasks.cancel(plan, "a"))
    with subprocess.Popen(["sleep", "600"], cwd=tmp_path) as bystander:
        (error,) = work(lambda job: job.exec(sh(script)), plan)
        assert bystander.poll() is None
        bystander.kill()
    cancelling.result()
    assert isinstance(error, ClaimLost | asyncio.CancelledError)
    assert [is_running(pid_in(tmp_path / name)) for name in ("root", "child")] == [False, False]
    *_, told, last = store.tasks.log(plan, "a").splitlines()
    assert told == "Told to stop"
    assert last.startswith("[was stopped, after")


def test_one_programs_end_leaves_its_neighbours(work, plan_of, tmp_path):
    scripts = {"a": UNTIL_IT_RUNS, "b": "echo $$ > child; sleep 0.5; echo Still here"}
    results = work(lambda job: job.exec(sh(scripts[job.task.id])), plan_of("a", "b"), concurrency=2)
    assert sorted(each.stdout for each in results) == ["", "Still here\n"]


def test_the_time_limit_ends_one_that_never_reads_its_input(work, store, plan, tmp_path):
    argv = sh("echo $$ > root; exec sleep 600")
    work(lambda job: job.exec(argv, input="x" * 10**7), plan, time_limit=0.5)
    assert outcomes(store, plan, "a") == ["timed_out"]
    assert not is_running(pid_in(tmp_path / "root"))


def test_it_may_exit_without_reading_its_input(work, plan):
    (result,) = work(lambda job: job.exec(["true"], input=b"x" * 10**7), plan)
    assert result.returncode == 0


def test_silence_ends_it_and_output_does_not(work, plan):
    script = "for n in $(seq 12); do echo $n; sleep 0.1; done; exec sleep 600"
    (error,) = work(lambda job: job.exec(sh(script), idle_limit=1, check=False), plan)
    assert (type(error), error.kind, error.returncode) == (ProgramFailed, "timed_out", None)
    assert str(error).startswith("sh timed out, as it printed nothing for 1 s.")
    assert error.stdout.split()[-1] == "12"


def test_a_program_that_its_handler_leaves_behind_ends_with_the_job(store, plan, tmp_path):
    def handler(job):
        in_thread(job.exec, sh("echo $$ > root; exec sleep 600"), cwd=tmp_path)
        pid_in(tmp_path / "root")

    with store.workers.attach("a") as worker:
        assert worker.run(handler, plan).completed == 1
    assert not is_running(pid_in(tmp_path / "root"))


def test_a_retry_waits_until_such_a_program_has_ended(store, plan, tmp_path):
    def handler(job):
        if job.claim.attempt == 2:
            return is_running(pid_in(tmp_path / "child"))
        in_thread(job.exec, sh(f"trap '' TERM; {SLEEPER}"), cwd=tmp_path)
        raise RuntimeError(pid_in(tmp_path / "child"))

    with store.workers.attach("a") as worker:
        worker.run(handler, plan, concurrency=2, retry_in=0)
    assert store.tasks.get(plan, "a").evidence is False


def test_a_parent_is_signalled_before_its_child(work, plan, tmp_path, monkeypatch):
    terminate = psutil.Process.terminate
    monkeypatch.setattr(psutil.Process, "terminate", lambda p: (terminate(p), time.sleep(0.05)))
    script = "(sleep 600; touch late) | (sleep 600; touch late); touch late"
    work(lambda job: job.exec(sh(script), idle_limit=0.2), plan)
    assert not (tmp_path / "late").exists()


def test_a_busy_store_does_not_hold_up_its_input(work, store, plan, tmp_path):
    is_locked = threading.Event()

    def hold_the_lock():
        with store.transaction():
            is_locked.set()
            eventually((tmp_path / "fed").exists)

    async def handler(job):
        holding = in_thread(hold_the_lock)
        is_locked.wait()
        await job.exec(sh("read line; touch fed"), input="\n", idle_limit=2)
        holding.result()

    assert work(handler, plan) == [None]


def test_colour_codes_are_dropped_and_hide_no_secret(work, store, plan, monkeypatch):
    monkeypatch.setenv("OUR_API_KEY", "sk-ours-0123")
    output = "\x1b[1;31mFAILED\x1b[0m with sk-\x1b[01m\x1b[Kours\x1b[m-0123\n"
    (error,) = work(lambda job: job.exec(sh("cat; false"), input=output), plan)
    assert str(error).endswith("\nFAILED with [$OUR_API_KEY]")
    assert "\nFAILED with [$OUR_API_KEY]\n" in store.tasks.log(plan, "a")


def test_its_output_is_in_the_log_while_it_runs(work, store, plan, tmp_path):
    def answer():
        eventually(lambda: store.tasks.log(plan, "a").endswith("\nWorking..."))
        (tmp_path / "child").write_text("Seen")

    answering = in_thread(answer)
    (result,) = work(lambda job: job.exec(sh(f"printf Working...; {UNTIL_IT_RUNS}")), plan)
    answering.result()
    assert result.returncode == 0


@pytest.mark.parametrize("size", [10**7, pytest.param(10**9, marks=pytest.mark.long)])
def test_a_flood_takes_bounded_memory_and_space(work, store, plan, size, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "a line of the secret")
    script = f"echo First; yes a line of output | head -c {size}; echo; echo Last"
    sizes, is_over = [], threading.Event()

    def watch_memory():
        while not is_over.wait(0.01):
            sizes.append(psutil.Process().memory_info().rss)

    in_thread(watch_memory)
    (result,) = work(lambda job: job.exec(sh(script)), plan)
    is_over.set()
    assert max(sizes) - sizes[0] < 80 * 10**6
    log = store.tasks.log(plan, "a")
    for text, most in ((result.stdout, 4_000_100), (log, 500_100)):
        assert most * 0.9 < len(text) < most
        start, left_out, end = text.partition(" characters left out …]\n")
        assert "First\na line of output\n" in start
        assert "\nLast\n" in end
        assert left_out
    with store.engine.connect() as connection:
        pages = connection.exec_driver_sql("PRAGMA page_count").scalar()
        assert pages * connection.exec_driver_sql("PRAGMA page_size").scalar() < 1_300_000


def test_bytes_that_are_not_text_and_controls_become_text(work, store, plan):
    code = r"""import os, time
for piece in b"\xff\0 \x1b[2J\xc2\x9b\xe2\x80\xae caf\xc3", b"\xa9\r", b"\n50%\r100%\n":
    os.write(1, piece); time.sleep(0.05)"""
    (result,) = work(lambda job: job.exec(py(code)), plan)
    assert result.stdout == "\ufffd\0 \x1b[2J\x9b\u202e caf\xe9\n50%\n100%\n"
    assert "\n\ufffd\\x00 \\x1b[2J\\x9b\\u202e caf\xe9\n50%\n100%\n" in store.tasks.log(plan, "a")


def test_secrets_and_the_token_are_masked_however_they_are_split(work, store, plan, monkeypatch):
    monkeypatch.setenv("OUR_API_KEY", "sk-ours-0123")
    code = """import os, sys, time
for letter in " ".join([sys.argv[1], os.environ["ITS_TOKEN"], os.environ["PLANSTORE_CLAIM"], "sk"]):
    os.write(1, letter.encode()); time.sleep(0.002)
sys.exit(1)"""

    async def handler(job):
        await job.log(f"With {job.claim.token}")
        env = {"ITS_TOKEN": "its-own-secret", "PLANSTORE_CLAIM": job.claim.token}
        await job.exec([*py(code), "sk-ours-0123"], env=env)

    (error,) = work(handler, plan)
    assert error.stdout == "[$OUR_API_KEY] [$ITS_TOKEN] [$PLANSTORE_CLAIM] sk"
    log = store.tasks.log(plan, "a")
    assert log.startswith("With [$PLANSTORE_CLAIM]\n")
    assert f"' '[$OUR_API_KEY]'\n{error.stdout}\n" in log
    assert store.tasks.get(plan, "a").reason.endswith(error.stdout)


def test_it_does_not_inherit_a_token(work, plan, monkeypatch):
    monkeypatch.setenv("PLANSTORE_CLAIM", "the supervisor's own")
    (result,) = work(lambda job: job.exec(sh("echo ${PLANSTORE_CLAIM:-none} $HOME")), plan)
    assert result.stdout.split() == ["none", os.environ["HOME"]]


def test_claude_codes_stream_is_logged_as_a_conversation(work, store, plan):
    call = {"type": "tool_use", "name": "Bash", "input": {"command": "ls"}}
    events = [
        {"type": "assistant", "message": {"role": "assistant", "content": [call]}},
        {"type": "something_new"},
        {"type": "system", "subtype": "api_retry", "attempt": 2, "error": "rate_limit"},
        {"type": "result", "is_error": False, "result": "The last answer again"},
        {"type": "result", "is_error": True, "result": "Out of credit"},
    ]
    lines = [json.dumps(each | {"session_id": "s"}) + "\n" for each in events]
    stream = "".join([*lines, '{"session_id": broken\n', '{"other": 1}'])
    script = "dd bs=7 status=none"
    (result,) = work(lambda job: job.exec(sh(script), input=stream), plan)
    assert result.stdout == stream
    assert store.tasks.log(plan, "a").splitlines()[1:-1] == [
        "[Bash] command: ls",
        lines[1].strip(),
        "[retry 2] rate_limit",
        "[error] Out of credit",
        '{"session_id": broken',
        '{"other": 1}',
    ]


def test_a_result_that_comes_alone_is_logged_whole(work, store, plan):
    result = json.dumps({"type": "result", "is_error": False, "session_id": "s", "result": "Done"})
    work(lambda job: job.exec(["echo", result]), plan)
    assert f"\n{result}\n" in store.tasks.log(plan, "a")


@pytest.mark.parametrize("case", ["running", "cancelled", "reaped", "untracked", "root is gone"])
def test_the_next_loop_ends_what_a_dead_loops_exec_has_left(url, store, plan, tmp_path, case):
    leaving = LEAVING["has forked away into its own session"]

    def handler(job):
        if case == "untracked":
            job._calls.track = lambda *_, **__: None
        job.exec(sh(f"{leaving} echo $$ > root; sleep 600"), cwd=tmp_path)

    def supervise():
        with Store.open(url) as own, own.workers.attach("a") as worker:
            worker.run(handler, plan)

    supervisor = Child(supervise)
    root, child = pid_in(tmp_path / "root"), pid_in(tmp_path / "child")
    eventually(lambda: case == "untracked" or rows(store)["planstore_agent_processes"])
    with store.workers.attach("beside"):
        assert is_running(root)
    supervisor.kill()
    if case == "cancelled":
        store.tasks.cancel(plan, "a")
    if case == "reaped":
        time.sleep(0.01)
        assert store.workers.reap(stale_after=0.001)
    if case == "root is gone":
        os.kill(root, signal.SIGKILL)
    assert is_running(child)
    with store.workers.attach("next"):
        assert (is_running(root), is_running(child)) == (False, False)
        assert store.tasks.get(plan, "a").status != "running"
    assert store.workers.orphans() == []


@pytest.mark.parametrize("in_mid_recovery", [False, True])
def test_a_loop_that_is_frozen_reaped_and_killed_leaves_nothing(
    url, store, plan, tmp_path, monkeypatch, in_mid_recovery
):
    script = "sleep 600 & echo $! > child; echo $$ > root; until [ -e go ]; do sleep 0.02; done"

    def supervise():
        with Store.open(url) as own, own.workers.attach("claude") as worker:
            worker.run(lambda job: job.exec(sh(script), cwd=tmp_path), plan)

    supervisor = Child(supervise)
    root, child = (pid_in(tmp_path / name) for name in ("root", "child"))
    eventually(lambda: store.tasks.log(plan, "a") and rows(store)["planstore_agent_processes"])
    with store.transaction():  # So that it is not frozen with SQLite's write lock.
        os.kill(supervisor.process.pid, signal.SIGSTOP)
    (tmp_path / "go").touch()
    eventually(lambda: not is_running(root))
    eventually(lambda: store.workers.reap(0.001))
    with monkeypatch.context() as patch:
        if in_mid_recovery:
            patch.setattr(recovery, "_end_programs", lambda *_: supervisor.kill())
        store.workers.recover()
    assert (is_running(child), store.workers.orphans()) == (True, [])

    supervisor.kill()
    store.workers.recover()
    assert not is_running(child)
    assert rows(store)["planstore_agent_processes"] == []


def test_a_person_who_reclaims_a_dead_worker_ends_its_programs(url, store, plan, tmp_path):
    def supervise():
        with Store.open(url) as own, own.workers.attach("a") as worker:
            worker.run(lambda job: job.exec(sh(SLEEPER), cwd=tmp_path), plan)

    supervisor, child = Child(supervise), pid_in(tmp_path / "child")
    supervisor.kill()
    (item,) = store.attention()
    assert (item.kind, "first end" in item.message) == ("dead_worker", False)
    store.workers.reclaim(item.command.split()[-1])
    assert (is_running(child), store.tasks.get(plan, "a").status) == (False, "pending")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.slow
def test_a_supervisor_that_is_stopped_leaves_no_process(face, url, store, plan, tmp_path, number):
    argv = sh(f"{LEAVING['ignores SIGTERM']} {UNTIL_IT_RUNS}; echo $$ > root; sleep 600")
    program = {
        "threads": """with Store.open(url) as store, store.workers.attach("a") as worker:
    worker.run(lambda job: job.exec(argv))""",
        "asyncio": """async def main():
    async with AsyncStore.open(url) as store, store.workers.attach("a") as worker:
        await worker.run(lambda job: job.exec(argv))
asyncio.run(main())""",
    }[face]
    start = "import asyncio, signal; from planstore import *; "
    start += "signal.signal(signal.SIGHUP, signal.SIG_DFL); "
    start += f"signal.signal(signal.SIGINT, signal.default_int_handler); url, argv = {url, argv}\n"
    with subprocess.Popen([sys.executable, "-c", start + program], cwd=tmp_path) as supervisor:
        root = pid_in(tmp_path / "root")
        supervisor.send_signal(number)
    assert (is_running(root), is_running(pid_in(tmp_path / "child"))) == (False, False)
    assert outcomes(store, plan, "a") == ["released"]
    assert "[was stopped" in store.tasks.log(plan, "a")


def test_it_needs_nothing_that_only_posix_has(work, plan, tmp_path, monkeypatch):
    """psutil's own code for Linux still runs, so this shows only what we ourselves ask for."""
    for name in ("getsid", "getpgid", "killpg"):
        monkeypatch.delattr(os, name)
    monkeypatch.setattr(processes, "_HAS_SESSIONS", False)
    monkeypatch.setattr(processes, "_SPARE_LIMIT", None)
    leaving = LEAVING["ignores SIGTERM"]
    (result,) = work(lambda job: job.exec(sh(f"{leaving} {UNTIL_IT_RUNS}")), plan)
    assert result.returncode == 0
    assert not is_running(pid_in(tmp_path / "child"))


@pytest.mark.parametrize("is_linux", [True, False])
def test_neither_the_host_name_nor_the_clock_changes_an_identity(is_linux, monkeypatch):
    import machineid

    def identity():
        processes._other_identity.cache_clear()
        return processes.machine(), processes.find(os.getpid())

    monkeypatch.setattr(machineid, "id", lambda: "4C4C4544")
    monkeypatch.setattr(psutil, "LINUX", is_linux)
    monkeypatch.setattr(psutil, "OSX", not is_linux)
    before = identity()
    booted = psutil.boot_time()
    monkeypatch.setattr(processes.socket, "gethostname", lambda: "laptop.office.example")
    monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: booted + 3600)
    if is_linux:  # The real `boot_time` of psutil 6 leaves its result there.
        monkeypatch.setattr(psutil._psplatform, "BOOT_TIME", booted + 3600, raising=False)
    assert identity() == before
    assert all(before)
    processes._other_identity.cache_clear()


def test_each_line_is_given_as_it_comes_and_masked(work, plan, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "hunter2hunter2")
    lines = []

    def on_line(line):
        lines.append(line)
        (tmp_path / "seen").touch()

    script = (
        "echo $SOME_KEY; until [ -e seen ]; do sleep 0.01; done; echo no >&2; seq 99999; printf ."
    )
    work(lambda job: job.exec(sh(script), on_line=on_line), plan)
    assert lines == ["[$SOME_KEY]", *map(str, range(1, 100_000)), "."]


def test_an_error_for_a_line_ends_the_program(work, plan, tmp_path):
    (error,) = work(lambda job: job.exec(sh("echo $$ > child; exec yes"), on_line=int), plan)
    assert isinstance(error, ValueError)
    assert not is_running(pid_in(tmp_path / "child"))


def test_a_time_limit_ends_a_program_that_is_never_silent(work, plan):
    script = "while sleep 0.01; do echo; done"
    (error,) = work(lambda job: job.exec(sh(script), time_limit=0.2, idle_limit=60), plan)
    assert (error.kind, "limit of 0.2 s" in str(error)) == ("timed_out", True)
