"""`planstore run` with worktrees, merges and reviews."""

import os
import shutil

import pytest

from planstore import TaskSpec

from support.agents import outcomes
from support.git import git
from support.processes import eventually, in_thread
from support.runs import WRITES, task

IDENTITY = "-c user.name=A -c user.email=a@b"
FIRST = {"shared.txt": "first"}
#: Both rewrite one line, and `b` ends only after `a` is merged.
CONFLICTS = f"""
[ $ID = a ] && until_there b.work
[ $ID = b ] && until_merged a.txt
{WRITES}
[ $N = 1 ] && echo $ID > shared.txt
"""
RESOLVES = f"{CONFLICTS}told 'Resolve this merge conflict' && echo 'a and b' > shared.txt; true"


def test_each_task_is_one_commit_on_its_dependencies_and_the_checkout_is_untouched(app):
    app.plan("a", "b", "c", task("d", depends_on=["a", "b", "c"]))
    (app.folder / "draft.txt").write_text("Mine")
    (app.folder / "shared.txt").write_text("Also mine")
    (hook := app.folder / ".git/hooks/reference-transaction").write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    before = app.checkout()
    together = "for id in a b c; do until_there $id.work; done"
    agent = app.agent(f"{together}; [ $ID != d ] || cat a.txt b.txt c.txt > all; {WRITES}")
    output = app.run(agent, "-j3", "--check", "touch junk; echo junk >> shared.txt")
    assert app.files() == FIRST | {f"{id}.txt": id for id in "abcd"} | {"all": "a\nb\nc"}
    assert sorted(app.merged()) == list("abcd")
    assert (app.checkout(), app.worktrees()) == (before, [])
    assert "uncommitted changes, which will not be in the worktrees" in output
    assert "git merge planstore/p" in output


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        ("rm -rf .git", "need a git repository"),
        ("rm -rf .git; git init", "this repository has none yet"),
        ("git switch -c planstore/p", "planstore/p is checked out in"),
        ("git branch planstore", "leaves no room for planstore/p"),
    ],
)
def test_what_git_cannot_do_is_refused(app, spoil, words):
    (app.folder / "plan.md").write_text("# P\n\n- Write it\n")
    git(app.folder, "-c", f"alias.spoil=!{spoil}", "spoil")
    assert words in app.run(app.agent(), "--review", plan="plan.md", status=1)
    assert list(app.seen.iterdir()) == []


def test_ids_and_texts_stay_text(app):
    ids = ["../../up", "-rf", "$(touch ran)", "a b", "A B", "x.lock", "日本", "trial", "@{-1}"]
    specs = [TaskSpec(id, f"--amend `touch ran` \x1b[2J{id}") for id in ids]
    app.plan(*specs, slug="../Main ~1")
    agent = f"--agent={shutil.which('mktemp')} file.XXXXXX"
    output = app.run(agent, "-j3", plan="../Main ~1")
    (branch,) = app.git("for-each-ref", "--format=%(refname)", "refs/heads/planstore").split()
    assert len(app.files(branch)) == len(ids) + 1
    assert list(app.top.rglob("ran")) == []
    assert "\x1b" not in output + app.git("log", branch)


def test_a_conflict_goes_back_to_the_agent_and_uses_no_retry(app, store):
    plan = app.plan("a", "b")
    app.run(app.agent(RESOLVES), "-j2")
    assert (app.files()["shared.txt"], app.merged()) == ("a and b", ["a", "b"])
    assert "Merge conflict in shared.txt" in app.prompts("b")[1]
    assert outcomes(store, plan, "b") == ["completed"]


def test_markers_are_never_merged_and_unmerged_work_is_kept(app, store):
    plan = app.plan("a", "b")
    output = app.run(app.agent(f"{CONFLICTS}true"), "-j2", status=1)
    assert app.files() == {"a.txt": "a", "shared.txt": "a"}
    assert outcomes(store, plan, "b") == ["retried", "retried", "failed"]
    assert "has had 3 conflicts" in store.tasks.attempts(plan, "b")[0].reason
    (kept,) = app.worktrees()
    assert f"The worktree of b is kept: {kept}" in output
    store.tasks.requeue(plan, "b")
    assert "give --worktrees, or merge" in app.run(app.agent(), status=1)
    store.tasks.skip(plan, "b")
    app.run(app.agent(), "-j2")
    assert (kept / "b.txt").exists()


def test_work_is_checked_again_if_the_branch_has_moved(app, store):
    plan = app.plan("a", "b")
    in_order = "[ $ID = a ] && until_there b.work || until_merged a.txt"
    script = f"{in_order}; [ $N = 2 ] && touch glue; {WRITES}"
    check = "[ -e glue ] || ! ls a.txt b.txt"
    app.run(app.agent(script), "-j2", "--check", check)
    assert outcomes(store, plan, "b") == ["retried", "completed"]
    assert app.files().keys() == {"a.txt", "b.txt", "glue", "shared.txt"}


def test_a_requeued_task_goes_on_in_its_worktree_with_the_latest_work(app, store):
    plan = app.plan("a", "b")
    app.run(
        app.agent(f"[ $ID = a ] && echo half > half && exit 1; {WRITES}"), "--worktrees", status=1
    )
    store.tasks.requeue(plan, "a")
    app.run(app.agent("cat half b.txt > a.txt"), "--worktrees")
    assert app.files()["a.txt"] == "half\nb"


def test_work_whose_worktree_is_gone_is_done_again(app, store):
    plan = app.plan(TaskSpec("a", "Write a"))
    app.run(app.agent(), "--review", status=1)  # It gives no verdict.
    shutil.rmtree(app.worktrees()[0])
    store.tasks.requeue(plan, "a")
    app.run(app.agent(), "--worktrees")
    assert app.files()["a.txt"] == "a"


@pytest.mark.parametrize(
    "after",
    [
        "git add -A; git -c user.name=A -c user.email=a@b commit -qm Mine; touch more",
        "git switch -qc its-own; touch more",
        "rm .git; touch more",
    ],
)
def test_what_an_agent_does_with_git_changes_nothing(app, after):
    app.plan("a", task("b", depends_on=["a"]))
    app.run(app.agent(f"{WRITES}; {after}"), "--worktrees")
    assert app.files() == FIRST | {"a.txt": "a", "b.txt": "b", "more": ""}
    assert app.merged() == ["a", "b"]


@pytest.mark.parametrize("commits", ["true", f"git -C in {IDENTITY} commit -q --allow-empty -m A"])
def test_a_repository_that_an_agent_has_made_blocks_its_task(app, store, commits):
    plan = app.plan("a")
    agent = app.agent(f"{WRITES}; git init -q in; echo x > in/x; {commits}")
    assert "Mend its worktree" in app.run(agent, "--worktrees", status=1)
    shutil.rmtree(app.worktrees()[0] / "in/.git")
    store.tasks.requeue(plan, "a")
    app.run(agent, "--worktrees")
    assert (app.files()["in/x"], outcomes(store, plan, "a")) == ("x", ["blocked", "completed"])


@pytest.mark.parametrize("acceptance", [None, {"file_exists": "dist/report"}])
def test_a_result_that_git_ignores_is_not_deleted(app, acceptance):
    app.commit(**{".gitignore": "dist/\n"})
    app.plan(task("a", acceptance=acceptance), "b")
    only_that = "" if acceptance else "[ $ID = a ] && exit;"
    script = f"mkdir dist; echo $ID > dist/report; {only_that} {WRITES}"
    assert "The worktree of a is kept" in app.run(app.agent(script), "--worktrees")
    assert [(each / "dist/report").read_text() for each in app.worktrees()] == ["a\n"]


def test_a_sparse_checkout_takes_files_from_anywhere(app):
    git(app.folder, "sparse-checkout", "set", "docs")
    app.plan("a")
    app.run(app.agent(f"mkdir src; echo new > src/new; {WRITES}"), "--worktrees")
    assert app.files() == FIRST | {"a.txt": "a", "src/new": "new"}


def test_a_hooks_variables_lead_nobody_to_the_users_checkout(app, monkeypatch):
    app.plan("a")
    before = app.checkout()
    monkeypatch.setenv("GIT_INDEX_FILE", str(app.folder / ".git/index"))
    app.run(app.agent(f"{WRITES}; git add --all"), "--worktrees")
    assert (app.checkout(), app.merged()) == (before, ["a"])


def test_a_branch_that_is_deleted_or_behind_is_pointed_out_and_its_work_stays_away(app, store):
    plan, agent = app.plan("a", task("b", depends_on=["a"])), app.agent(f"{WRITES}; [ $ID = a ]")
    app.run(agent, "--worktrees", status=1)
    app.commit(later="later")
    store.tasks.requeue(plan, "b")
    assert "lacks 1 of this checkout's commits" in app.run(agent, "--worktrees", status=1)
    git(app.folder, "branch", "-D", "planstore/p")
    store.tasks.requeue(plan, "b")
    output = app.run(app.agent(), "--worktrees", status=1)
    assert "lacks the commits of tasks that are done, such as a" in output
    assert ("has lost the work that it began from" in output, app.merged()) == (True, [])


def test_work_that_was_merged_before_a_kill_is_done_whatever_its_check_says(
    app, store, monkeypatch
):
    plan = app.plan(task("a", acceptance={"command": "! git cat-file -e planstore/p:a.txt"}))
    with monkeypatch.context() as patch:
        patch.setattr(type(store.claims), "complete", lambda *_: os._exit(9))
        app.finish(app.start(app.agent(), "--worktrees"), status=9)
    app.run(app.agent(), "--worktrees")
    assert (app.merged(), len(app.prompts("a")), app.worktrees()) == (["a"], 1, [])
    assert store.tasks.get(plan, "a").evidence["commit"] == app.git("rev-parse", "planstore/p")


def test_work_is_completed_by_its_author_if_another_task_is_different_from_it(app, store):
    plan = app.plan("a", task("b", different_from=["a"]))
    script = f"[ $ROLE = review ] && [ -e $SEEN/go ] && verdict approve Fine; {WRITES}"
    options = [app.agent(script, "one"), app.agent(script, "two"), "--review"]
    app.run(*options, status=1)
    author = store.tasks.attempts(plan, "a")[0].provider
    (app.seen / "go").touch()
    store.tasks.requeue(plan, "a")
    store.workers.pause(author, 1.5)
    app.run(*options)
    assert [store.tasks.attempts(plan, id)[-1].provider == author for id in "ab"] == [True, False]


def test_a_file_of_setups_may_be_written_by_a_check_or_merged_by_another_task(app, store):
    plan = app.plan("a", "b")
    in_order = "[ $ID = a ] && until_there b.work && echo mine > lock || until_merged a.txt"
    setup, check = "touch -d 2020-01-01 lock db", "test -e db && echo row >> db"
    app.run(app.agent(f"{in_order}; {WRITES}"), "-j2", "--setup", setup, "--check", check)
    assert app.files() == FIRST | {"a.txt": "a", "b.txt": "b", "lock": "mine"}
    assert outcomes(store, plan, "b") == ["completed"]


def test_setup_prepares_each_worktree_once_and_its_files_are_not_merged(app):
    (app.folder / "sub").mkdir()
    app.plan("a")
    setup = f"echo x >> {app.seen}/setups; echo secret > env; touch -d 2020-01-01 lock"
    agent = app.agent(f"cat env && [ $N = 2 ] && echo mine > lock && {WRITES}")
    app.run(agent, "--worktrees", "--setup", setup, "--check", "cat env", cwd=app.folder / "sub")
    assert app.files() == FIRST | {"sub/a.txt": "a", "sub/lock": "mine"}
    assert (app.seen / "setups").read_text() == "x\n" * 2  # The first was the trial.


@pytest.mark.parametrize(
    ("setup", "words"),
    [("seq 9; false", "\n  8\n  9\n"), ("echo secret >> shared.txt", "It changes shared.txt")],
)
def test_a_setup_that_fails_or_would_be_merged_is_refused(app, setup, words):
    app.plan("a")
    assert words in app.run(app.agent(), "-j2", "--setup", setup, status=1)
    assert (app.prompts("a"), app.worktrees()) == ([], [])


def test_a_branch_that_the_user_has_merged_starts_from_their_commit(app, store):
    plan = app.plan("a")
    app.run(app.agent(), "-j2")
    git(app.folder, "merge", "planstore/p")
    app.commit(later="later")
    store.tasks.create(plan, task("b"))
    app.run(app.agent("cp later b.txt"), "-j2")
    assert app.merged() == ["b"]


def test_a_merge_waits_while_the_user_has_the_branch_checked_out(app, store):
    plan = app.plan("a")
    process = app.start(app.agent(f"until_there go; {WRITES}"), "-j2")
    eventually(lambda: app.prompts("a"))
    git(app.folder, "switch", "planstore/p")
    (app.seen / "go").touch()
    eventually(lambda: "to another branch" in app.output())
    assert app.git("status", "--porcelain") == ""
    app.commit(theirs="theirs")
    git(app.folder, "switch", "-")
    app.finish(process)
    assert (app.merged(), outcomes(store, plan, "a")) == (["a"], ["completed"])
    assert app.files() == FIRST | {"a.txt": "a", "theirs": "theirs"}


def test_a_task_that_is_cancelled_is_not_merged(app, store):
    plan = app.plan(task("a", acceptance={"command": f"touch {app.seen}/checking; sleep 600"}))
    run = in_thread(app.run, app.agent(), "-j2", status=1)
    eventually((app.seen / "checking").exists)
    store.tasks.cancel(plan, "a")
    run.result()
    assert (app.files(), (app.worktrees()[0] / "a.txt").exists()) == (FIRST, True)


def test_the_other_agent_reviews_and_a_rejection_is_a_failed_attempt(app, store):
    plan = app.plan(task("a", providers=["one", "two"]))
    reviews = """
        grep -qx $(basename $0) a.txt && verdict reject "It is my own"
        echo spoilt > a.txt; touch notes
        [ $N = 1 ] && verdict reject "It lacks a title"; verdict approve Fine
    """
    script = f"if [ $ROLE = review ]; then {reviews}\nfi; basename $0 > a.txt; echo Done"
    app.run(app.agent(script, "one"), app.agent(script, "two"), "--review")
    first, last = store.tasks.attempts(plan, "a")
    assert first.reason.endswith("rejected it in review: It lacks a title")
    assert "It lacks a title" in app.prompts("a")[1]
    assert f"> +{last.provider}" in app.prompts("a", "review")[1]
    assert app.files() == FIRST | {"a.txt": last.provider}
    assert len(store.tasks.list(plan)) == 1


def test_a_task_that_is_for_one_provider_is_shown_to_no_other(app):
    app.plan(task("a", providers=["local"]))
    local = app.agent(f"[ $ROLE = review ] && verdict approve Fine; {WRITES}", "local")
    app.run(local, app.agent('touch "$SEEN/leak"', "cloud"), "--review")
    assert (app.merged(), (app.seen / "leak").exists()) == (["a"], False)


def test_with_no_verdict_only_the_review_is_repeated(app, store):
    plan = app.plan("a")
    agent = app.agent(
        f"[ $ROLE = review ] && [ $N = 4 ] && verdict approve Fine; {WRITES}; [ $N != 2 ]"
    )
    assert "gave no verdict in 3 reviews" in app.run(agent, "--review", status=1)
    assert (len(app.prompts("a", "review")), app.merged()) == (3, [])
    store.tasks.requeue(plan, "a")
    app.run(agent, "--review")
    assert (len(app.prompts("a")), app.merged()) == (1, ["a"])
    assert outcomes(store, plan, "a") == ["blocked", "completed"]


def test_a_reviewer_that_is_paused_is_waited_for(app, store):
    plan = app.plan("a")
    store.workers.pause("two", 1.5)
    app.run(app.agent(name="one"), app.agent("verdict approve Fine", "two"), "--review")
    assert (len(app.prompts("a")), len(app.prompts("a", "review")), app.merged()) == (1, 1, ["a"])
    assert store.tasks.get(plan, "a").retry_count == 0


def test_a_program_that_is_never_charged_reserves_nothing(app, store):
    plan = app.plan("a", "b")
    app.run(app.agent(f"sleep 0.5; {WRITES}"), "-j2", "--budget", "1")
    assert [task.attempts for task in store.tasks.list(plan)] == [1, 1]


@pytest.mark.postgres
@pytest.mark.slow
def test_it_works_on_postgresql(app, url, monkeypatch):
    monkeypatch.setenv("PLANSTORE_URL", url)
    app.plan("a", "b")
    agent = app.agent(f"[ $ROLE = review ] && verdict approve Fine\n{RESOLVES}")
    app.run(agent, "-j2", "--review", "--budget", "5")
    assert (app.files()["shared.txt"], app.merged()) == ("a and b", ["a", "b"])
