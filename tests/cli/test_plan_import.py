"""Which plan `planstore plan import` takes a file for."""

import os

import pytest

from planstore.markdown import parse_plan

from support import ralph
from support.commands import in_process
from support.filled import rows
from support.git import git, repository

pytestmark = pytest.mark.sqlite


@pytest.fixture
def run(url, tmp_path):
    return lambda *arguments, cwd=tmp_path, **options: in_process(
        "plan", "import", *arguments, "--db", url, cwd=cwd, **options
    )


@pytest.fixture
def write(tmp_path):
    def file(name, *steps, title="Implementation Plan"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        boxes = (f"- [ ] {number}. {step}\n" for number, step in enumerate(steps, 1))
        path.write_text(f"# {title}\n\n{''.join(boxes)}")
        return path

    return file


def plans(store):
    return {
        plan.slug: [task.description for task in store.tasks.list(plan.id, ["pending"])]
        for plan in store.plans.list()
    }


def test_a_generic_title_gives_way_to_the_folders_name(run, write, store):
    run(write("specs/login/tasks.md", "Add the form"))
    run(write("specs/billing/tasks.md", "Add invoices"))
    run(write("docs/plans/search.md", "Add an index"))
    login = write("specs/login/tasks.md", "Add the form", "Test it")
    run("tasks.md", "--update", "--project", store.projects.list()[0].id, cwd=login.parent)
    assert plans(store) == {
        "login": ["Add the form", "Test it"],
        "billing": ["Add invoices"],
        "search": ["Add an index"],
    }


@pytest.mark.parametrize("update", [[], ["--update"]])
def test_an_update_from_another_file_needs_the_slug(run, write, store, update):
    run(write("a.md", "First", title="Ship"))
    other = write("b.md", "Second", title="Ship")
    assert "came from a.md; give another --slug" in run(other, *update, status=1)
    assert plans(store) == {"ship": ["First"]}

    run(other, "--update", "--slug", "ship")
    assert "up to date" in run(other, "--update")
    assert plans(store) == {"ship": ["Second"]}


def test_a_file_is_the_same_in_every_checkout(run, write, store, tmp_path):
    repository(tmp_path / "app")
    git(tmp_path / "app", "worktree", "add", tmp_path / "tree")
    run(write("app/tasks.md", "First"), cwd=tmp_path / "app")
    run(write("tree/tasks.md", "First", "Second"), "--update", cwd=tmp_path / "tree")
    assert plans(store) == {"app": ["First", "Second"]}


def test_a_plan_with_no_recorded_file_is_found_by_its_old_slug(run, write, store, tmp_path):
    parsed = parse_plan(write("login/tasks.md", "Add the form", "Test it").read_text())
    project = store.projects.ensure(tmp_path)
    store.plans.create(project.id, parsed.slug, parsed.title, tasks=parsed.tasks)

    billing = write("billing/tasks.md", "Add invoices", "Test it")
    assert "--update --slug implementation-plan" in run(billing, "--update", status=1)
    assert "--slug" in run("-", "--update", stdin=billing.read_text(), status=1)
    login = write("login/tasks.md", "Add the form", "Test it", "Ship")
    assert "give --update" in run(login, status=1)
    assert "Updated implementation-plan" in run(login, "--update")
    assert "Updated implementation-plan" in run(write("login/tasks.md", "Start over"), "--update")
    assert plans(store) == {"implementation-plan": ["Start over"]}


def test_a_few_shared_tasks_do_not_make_a_file_an_old_plans(run, write, store, tmp_path):
    usual = ("Test it", "Document it")
    parsed = parse_plan(write("login/tasks.md", "Add the form", "Add resets", *usual).read_text())
    project = store.projects.ensure(tmp_path)
    store.plans.create(project.id, parsed.slug, parsed.title, tasks=parsed.tasks)

    for update in ([], ["--update"]):
        doubtful = write("billing/tasks.md", "Add invoices", *usual)
        assert "may be another file's" in run(doubtful, *update, status=1)
    assert "Imported search" in run(write("search/tasks.md", "Index", "Rank", "Test it"))


def test_a_file_with_a_new_title_is_told_its_slug(run, write, store):
    run(write("a.md", "First", title="Ship"))
    assert "give --slug ship" in run(write("a.md", "First", title="Sail"), "--update", status=1)


def test_a_dry_run_says_what_would_happen_and_writes_nothing(run, write, store):
    file, empty = write("a.md", "First", "Second", title="Ship"), rows(store)
    assert "Would import ship: 2 tasks, 0 done, 1 ready." in run(file, "--dry-run")
    assert rows(store) == empty

    run(file)
    before = rows(store)
    printed = run(write("a.md", "First", title="Ship"), "--update", "--dry-run")
    assert printed.split() == ["Would", "update", "ship.", "cancelled", "1", "2"]
    assert rows(store) == before


def test_an_import_that_does_not_happen_leaves_no_store(write, tmp_path):
    file = write("a.md", "First")
    looped = ralph.write(tmp_path / "ralph.db")
    looped.execute("INSERT INTO task_deps VALUES ('plan', 'done', 'next')")
    looped.close()
    for status, *command in [
        (0, "plan", "import", file, "--dry-run"),
        (1, "plan", "import", file, "--slug", "x" * 300),
        (1, "db", "import-ralph", file),
        (1, "db", "import-ralph", "ralph.db"),
    ]:
        in_process(*command, "--db", "new/store.db", cwd=tmp_path, status=status)
    assert sorted(os.listdir(tmp_path)) == ["a.md", "ralph.db"]
