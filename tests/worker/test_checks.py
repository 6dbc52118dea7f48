"""`job.check` and `claims.submit`."""

import asyncio
import time

import pytest

from planstore import AsyncStore, CheckFailed, ClaimLost, InvalidInput, InvalidState, TaskSpec

from support.agents import outcomes
from support.processes import in_thread, is_running, pid_in

HANGS = "echo $$ > check; echo Begun; exec sleep 600"


def checked_by(command=None, **more):
    return TaskSpec("a", "Work", acceptance={"command": command, **more})


def verdicts(store, plan):
    return [attempt.checked for attempt in store.tasks.attempts(plan, "a")]


def test_the_next_attempt_is_shown_why_the_check_failed(work, store, plan_of, tmp_path):
    plan = plan_of(checked_by("echo Looking; cat result.txt"))

    async def handler(job):
        prompt = (await job.context()).as_markdown()
        if "Looking\n> cat: result.txt: No such file" in prompt:
            (tmp_path / "result.txt").write_text("Right\n")
        await job.check()

    failure, _ = work(handler, plan, max_retries=2)
    assert (type(failure), failure.kind) == (CheckFailed, "failed")
    assert failure.output.startswith("Looking\ncat: result.txt")
    assert outcomes(store, plan, "a") == ["retried", "completed"]
    assert verdicts(store, plan) == [False, True]
    first, last = store.tasks.log(plan, "a", attempt=1), store.tasks.log(plan, "a")
    assert first.endswith("[the check failed: it exited with status 1]\n")
    assert last.startswith(f"[the check, in {tmp_path}]\n$ echo Looking; cat result.txt\nLooking\n")
    assert last.endswith("[the check passed]\n")


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("acceptance", "kind", "checked", "words"),
    [
        ({"command": "false"}, "failed", False, "the check failed: it exited with status 1"),
        ({"file_exists": "gone"}, "failed", False, "the check failed: there is no gone in /"),
        ({"command": "true", "file_exists": "gone"}, "failed", False, "the check failed: there"),
        ({"command": HANGS}, "timed_out", None, "the check timed out, at its limit of 0.5 s"),
        ({"command": "no-such-tool"}, "not_started", None, "the check could not start"),
        ({"command": "echo \0"}, "not_started", None, "the check could not start"),
        ({"command": ["make", "test"]}, "not_started", None, "the check could not start"),
        ({"command": False}, "not_started", None, "the check could not start"),
    ],
)
def test_the_ways_not_to_pass_are_told_apart(
    work, store, plan_of, acceptance, kind, checked, words
):
    plan = plan_of(TaskSpec("a", "Work", acceptance=acceptance))
    (error,) = work(lambda job: job.check(time_limit=0.5), plan)
    assert (type(error), error.kind) == (CheckFailed, kind)
    assert verdicts(store, plan) == [checked]
    assert store.tasks.get(plan, "a").reason.startswith(words)
    assert f"[{words}" in store.tasks.log(plan, "a")


@pytest.mark.sqlite
def test_it_runs_in_the_folder_given_and_its_last_verdict_stands(work, store, plan_of, tmp_path):
    plan = plan_of(checked_by("touch made", file_exists="made"))
    (tmp_path / "tree").mkdir()

    async def handler(job):
        await job.check(tmp_path / "tree")
        assert verdicts(store, plan) == [True]
        with pytest.raises(CheckFailed, match="missing is no folder"):
            await job.check("missing")

    assert work(handler, plan) == [None]
    assert list(tmp_path.glob("**/made")) == [tmp_path / "tree/made"]
    assert verdicts(store, plan) == [None]


@pytest.mark.sqlite
@pytest.mark.parametrize("acceptance", [None, "It works", {"criteria": "It works", "command": ""}])
def test_an_acceptance_in_words_is_no_check(work, store, plan_of, acceptance):
    plan = plan_of(TaskSpec("a", "Work", acceptance=acceptance))
    assert work(lambda job: job.check(), plan) == [None]
    assert (store.tasks.get(plan, "a").check, verdicts(store, plan)) == ({}, [None])


def beats_during_the_check(store, folder):
    """Lets the check go on once the live worker has beaten twice."""
    pid_in(folder / "check")
    beats = set()
    while len(beats) < 3:
        beats.update(worker.last_heartbeat for worker in store.workers.list(live=True))
        time.sleep(0.02)
    (folder / "go").touch()


WAITS = "echo $$ > check; while ! [ -e go ]; do sleep 0.02; done"


@pytest.mark.sqlite
def test_a_job_beats_through_a_long_check(work, store, plan_of, tmp_path):
    plan, watching = plan_of(checked_by(WAITS)), in_thread(beats_during_the_check, store, tmp_path)
    assert work(lambda job: job.check(), plan, attach={"heartbeat": 0.05}) == [None]
    watching.result()
    assert verdicts(store, plan) == [True]


def test_a_lease_is_renewed_through_a_long_check(store, plan_of, tmp_path):
    plan, watching = plan_of(checked_by(WAITS)), in_thread(beats_during_the_check, store, tmp_path)
    assert store.claims.submit(store.claims.lease("a", plan), "Mended", cwd=tmp_path)
    watching.result()
    assert (store.tasks.get(plan, "a").evidence, verdicts(store, plan)) == ("Mended", [True])
    assert store.workers.list(live=True) == []


def test_a_submission_that_fails_keeps_its_claim(store, plan_of, tmp_path):
    plan = plan_of(checked_by("echo run >> runs; test -e result"))
    claim = store.claims.lease("a", plan)
    with pytest.raises(CheckFailed):
        store.claims.submit(claim, cwd=tmp_path)
    assert (outcomes(store, plan, "a"), verdicts(store, plan)) == ([None], [False])
    with pytest.raises(InvalidState, match="a check"), store.transaction() as tx:
        tx.claims.submit(claim, cwd=tmp_path)
    (tmp_path / "result").touch()
    assert store.claims.submit(claim, cwd=tmp_path)
    assert store.claims.submit(claim, cwd=tmp_path)
    assert (tmp_path / "runs").read_text() == "run\nrun\n"
    assert store.tasks.log(plan, "a").count("[the check, in") == 2


@pytest.mark.sqlite
def test_a_cancel_ends_a_submissions_check(store, plan_of, tmp_path):
    plan = plan_of(checked_by(HANGS))
    submitting = in_thread(store.claims.submit, store.claims.lease("a", plan), cwd=tmp_path)
    pid = pid_in(tmp_path / "check")
    store.tasks.cancel(plan, "a")
    with pytest.raises(ClaimLost):
        submitting.result()
    assert not is_running(pid)


@pytest.mark.sqlite
def test_an_async_submission_that_is_cancelled_ends_its_check(url, store, plan_of, tmp_path):
    plan = plan_of(checked_by(f"test -e result || {{ {HANGS}; }}"))

    async def main():
        async with AsyncStore.open(url) as own:
            claim = await own.claims.lease("a", plan)
            submitting = asyncio.create_task(own.claims.submit(claim, cwd=tmp_path))
            pid = await asyncio.to_thread(pid_in, tmp_path / "check")
            submitting.cancel()
            await asyncio.wait([submitting])
            assert (submitting.cancelled(), is_running(pid)) == (True, False)
            (tmp_path / "result").touch()
            assert await own.claims.submit(claim, cwd=tmp_path)

    asyncio.run(main())
    assert verdicts(store, plan) == [True]


@pytest.mark.parametrize(
    ("result", "evidence"), [(None, {"commit": "a1"}), ("The handler's", "The handler's")]
)
def test_on_a_jobs_claim_it_is_only_a_report(store, plan_of, tmp_path, result, evidence):
    plan = plan_of(checked_by(f"touch {tmp_path}/ran"), TaskSpec("b", "Next", depends_on=["a"]))

    def handler(job):
        if job.task.id == "a":
            assert not store.claims.submit(job.claim, f"By attempt {job.claim.attempt}")
            assert store.tasks.get(plan, "a").status == "running"
            if job.claim.attempt == 1:
                raise RuntimeError("The supervisor's own check has failed")
            assert not store.claims.submit(job.claim.token, {"commit": "a1"})
        return result

    with store.workers.attach("a") as worker:
        counts = worker.run(handler, plan, retry_in=0)
    assert (counts.retried, counts.completed) == (1, 2)
    assert [each.evidence for each in store.tasks.attempts(plan, "a")] == [None, evidence]
    assert not (tmp_path / "ran").exists()


def test_a_note_holds_a_submission_up_until_it_is_read(store, plan_of, tmp_path):
    plan = plan_of(checked_by(WAITS))
    store.messages.append(plan, "a", "operator", "This is in the context")
    claim = store.claims.lease("a", plan)
    store.claims.comment(claim, "The agent's own")
    assert store.claims.notes(claim) == []
    submitting = in_thread(store.claims.submit, claim, cwd=tmp_path)
    pid_in(tmp_path / "check")
    note = store.messages.append(plan, "a", "operator", "Keep the archive")
    (tmp_path / "go").touch()
    with pytest.raises(InvalidState, match="a person has left a note"):
        submitting.result()
    with pytest.raises(InvalidState, match="a person has left a note"):
        store.claims.submit(claim, check=False)
    assert (store.claims.notes(claim), store.claims.notes(claim)) == ([note], [])
    assert store.claims.submit(claim, cwd=tmp_path)


def test_a_note_that_an_attempt_never_read_is_only_in_the_nexts_context(store, plan):
    first = store.claims.lease("a", plan)
    note = store.messages.append(plan, "a", "operator", "Keep the archive")
    store.claims.release(first)
    second = store.claims.lease("a", plan)
    assert (store.claims.context(second).messages, store.claims.notes(second)) == ((note,), [])


def test_an_agent_cannot_file_a_command(store, plan):
    claim = store.claims.lease("a", plan)
    with pytest.raises(InvalidInput, match="cannot have a command"):
        store.tasks.add(plan, TaskSpec("b", "More", acceptance={"command": "id"}), claim=claim)
    spec = TaskSpec("b", "More", acceptance={"file_exists": "x"})
    assert store.tasks.add(plan, spec, claim=claim)[0].check == {"file_exists": "x"}


@pytest.mark.parametrize("own", [None, {"command": "echo own >> ran"}])
@pytest.mark.parametrize("last", ["true", "false"])
def test_further_commands_come_after_its_own_and_share_its_verdict(
    work, store, plan_of, tmp_path, own, last
):
    plan = plan_of(TaskSpec("a", "Work", acceptance=own))
    work(lambda job: job.check(also=["echo more >> ran", last]), plan)
    assert (tmp_path / "ran").read_text().split() == ["own"] * bool(own) + ["more"]
    assert store.tasks.attempts(plan, "a")[0].checked == (last == "true")
