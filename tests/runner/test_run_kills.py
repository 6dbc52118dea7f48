"""However `planstore run` is killed, no work is lost, and none is merged twice."""

import random
import shutil
import signal
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from support.runs import task

pytestmark = pytest.mark.long

#: It is safe to run again, as a real agent is. Each third task also adds its line to one file.
AGENT = """
if [ $ROLE = review ]; then
    echo spoilt > $ID.txt
    [ $ID = t5 ] && ! [ -e title ] && verdict reject "It needs a title"
    verdict approve Fine
fi
told "It needs a title" && touch title
[ $ID = t4 ] && ! told "the check failed" && echo wrong > t4.txt && exit
sleep 0.05
case $ID in t0 | t3 | t6 | t9)
    { cat shared.txt; echo $ID; } | grep -v '^[<=>]' | sort -u > "$SEEN/$ID.new"
    cp "$SEEN/$ID.new" shared.txt ;;
esac
echo $ID > $ID.txt
"""
SUITE = "touch junk; for f in t*.txt; do [ ! -e $f ] || grep -qx ${f%.txt} $f || exit; done"
IDS = [f"t{number}" for number in range(12)]


def kill(process, *, with_all_that_it_started):
    """All at once is what the end of a container does, in the middle of git's commands too."""
    with suppress(psutil.Error, OSError):
        (run := psutil.Process(process.pid)).suspend()
        for each in [*(run.children(recursive=True) if with_all_that_it_started else []), run]:
            with suppress(psutil.Error, OSError):
                each.kill()
    process.join()


@pytest.mark.parametrize("seed", range(4))
def test_fifty_kills_at_random_moments(app, store, seed):
    chance, kills, before = random.Random(seed), 0, app.checkout()
    options = [
        app.agent(AGENT, "one"),
        app.agent(AGENT, "two"),
        "-j3",
        "--review",
        "--check",
        SUITE,
    ]
    while kills < 50:
        slug = f"p{kills}"
        needs = {id: IDS[: number - 5] if number > 5 else [] for number, id in enumerate(IDS)}
        plan = app.plan(*(task(id, depends_on=needs[id]) for id in IDS), slug=slug)
        while True:
            cursor, process = store.events.last_id(None), app.start(*options, plan=slug)
            if chance.random() < 0.8:  # Or most kills would come before any work.
                next(store.events.follow(None, cursor, timeout=5), None)
            process.join(chance.uniform(0, 0.8) if kills < 50 else 100)
            if process.exitcode == 0:
                break
            kills += process.exitcode is None
            assert process.exitcode in (None, 1), app.output()
            kill(process, with_all_that_it_started=chance.random() < 0.5)
            for stopped in store.tasks.list(plan, ["blocked", "failed"]):
                assert stopped.reason.startswith("reaped 6 times"), app.output()
                store.tasks.requeue(plan, stopped.id)

        branch = f"planstore/{slug}"
        shared = {"shared.txt": "first\nt0\nt3\nt6\nt9", "title": ""}
        assert app.files(branch) == {f"{id}.txt": id for id in IDS} | shared
        assert Counter(merged := app.merged(branch)) == Counter(IDS)
        assert all(merged.index(other) < merged.index(id) for id in IDS for other in needs[id])
        assert all(store.tasks.attempts(plan, id)[-1].checked for id in IDS)
        retried = {each.id for each in store.tasks.list(plan) if each.retry_count}
        assert retried <= {"t4", "t5", "t0", "t3", "t6", "t9"}
        assert (app.checkout(), app.worktrees(), app.processes()) == (before, [], {})
    app.git("fsck", "--strict")


def test_a_kill_after_each_git_command_in_turn(app, store, monkeypatch):
    """The task meets a conflict, so it comes to every command that there is."""
    (app.top / "bin").mkdir()
    (wrapper := app.top / "bin/git").write_text(f"""#!/bin/sh
        {(git := shutil.which("git"))} "$@"; status=$?
        if [ -n "$KILL_AFTER" ] && [ -n "$GIT_WORK_TREE" ]; then
            echo >> {app.seen}/commands
            [ $(wc -l < {app.seen}/commands) = $KILL_AFTER ] && kill -9 $PPID
        fi
        exit $status
    """)
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=":")
    app.git("switch", "--quiet", "--create", "theirs")
    app.commit(**{"shared.txt": "theirs\n"})
    app.git("switch", "--quiet", "-")
    agent = app.agent(f"""
        told "Resolve this" && echo both > shared.txt && exit
        echo once >> mine; echo ours > shared.txt
        {git} update-ref refs/heads/planstore/$ID theirs
    """)
    for number in range(1, 200):
        (app.seen / "commands").write_text("")
        slug = f"p{number}"
        app.plan(task(slug, acceptance={"command": "touch junk"}), slug=slug)
        monkeypatch.setenv("KILL_AFTER", str(number))
        (process := app.start(agent, "--worktrees", plan=slug)).join()
        monkeypatch.delenv("KILL_AFTER")
        app.run(agent, "--worktrees", plan=slug)
        assert app.files(f"planstore/{slug}") == {"mine": "once", "shared.txt": "both"}
        assert (app.merged(f"planstore/{slug}"), app.worktrees()) == ([slug], [])
        assert len(app.prompts(slug)) == 2
        if process.exitcode != -signal.SIGKILL:
            break
    assert (process.exitcode, number > 30) == (0, True)
