"""Which folders are one project, and a project's settings."""

import shutil
import subprocess

import pytest

from planstore import Fingerprint, InvalidInput, InvalidState, ProjectNotFound, Store, fingerprints
from planstore.testing import ProjectFactory

from support.processes import race
from support.watching import ids


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *map(str, arguments)]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def repository(folder, remote=None, first_commit="first"):
    folder.mkdir(exist_ok=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", first_commit)
    git(folder, "commit", "--allow-empty", "-m", "second")
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder


def clone(source, folder, remote, *options):
    git(source, "clone", *options, source.as_uri(), folder)
    git(folder, "remote", "set-url", "origin", remote)
    return folder


def test_a_fork_is_another_project(store, tmp_path):
    original = repository(tmp_path / "app", "git@example.com:team/app.git")
    fork = clone(original, tmp_path / "fork", "git@example.com:other/app.git")
    first, second = store.projects.ensure(original), store.projects.ensure(fork)

    assert first.id != second.id
    assert (first.name, store.projects.path(first.id)) == ("app", str(original))
    assert store.projects.resolve(fingerprints(fork)).id == second.id


def test_a_project_is_known_wherever_and_however_it_is_checked_out(store, tmp_path):
    home = tmp_path / "app"
    (home / "src").mkdir(parents=True)
    project = store.projects.ensure(home)

    def is_known(folder):
        return store.projects.ensure(folder).id == project.id

    assert is_known(repository(home))
    assert is_known(home / "src")
    (tmp_path / "link").symlink_to(home)
    assert is_known(tmp_path / "link")
    git(home, "worktree", "add", tmp_path / "tree")
    assert is_known(tmp_path / "tree")
    assert store.projects.path(project.id) == str(home)
    git(home, "checkout", "--orphan", "pages")
    git(home, "commit", "--allow-empty", "-m", "orphan")
    moved = home.rename(tmp_path / "moved")
    assert is_known(moved)
    assert store.projects.path(project.id) == str(moved)
    git(moved, "remote", "add", "origin", "git@example.com:team/app.git")
    assert is_known(moved)
    assert is_known(clone(moved, tmp_path / "ci", "https://example.com/team/app", "--depth=1"))
    assert ids(store.projects.list()) == [project.id]


def test_another_repository_at_a_reused_path_is_a_new_project(store, tmp_path):
    folder = repository(tmp_path / "app")
    old = store.projects.ensure(folder)
    shutil.rmtree(folder)
    new = store.projects.ensure(repository(folder, first_commit="unrelated"))

    assert new.id != old.id
    assert (store.projects.path(old.id), store.projects.path(new.id)) == (None, str(folder))


def test_eight_processes_ensure_one_project(store, url, tmp_path):
    def ensure(_, go):
        with Store.open(url) as mine:
            go()
            return mine.projects.ensure(tmp_path).id

    assert set(race(8, ensure)) == set(ids(store.projects.list()))
    assert len(store.projects.list()) == 1


@pytest.mark.parametrize(
    "remote",
    [
        "https://user:s3cret@example.com/team/app.git",
        "https://s3cret@EXAMPLE.com:443/team/app/",
        "https://user:s3/cret@example.com/team/app",
        "https://example.com/team/app?token=s3cret",
        "ssh://git@example.com:22/team/app.git",
        "git@example.com:team/app.git",
    ],
)
def test_a_remote_has_one_spelling_and_no_credentials(remote):
    assert Fingerprint("git_remote", remote).value == "example.com/team/app"


def test_without_git_the_path_serves(tmp_path, monkeypatch):
    folder = repository(tmp_path / "app", "git@example.com:team/app.git")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert fingerprints(folder) == [Fingerprint("abs_path", str(folder))]
    with pytest.raises(InvalidInput, match="not a folder"):
        fingerprints(tmp_path / "missing")


def test_the_path_is_the_one_added_last(store):
    project = ProjectFactory()
    for path in ("/a", "/b", "/a"):
        store.projects.add_identifiers(project.id, [Fingerprint("abs_path", path)])
    assert store.projects.path(project.id) == "/a"


def test_fingerprints_are_never_stolen(store):
    path, ticket = Fingerprint("abs_path", "/a"), Fingerprint("tracker", "APP")
    owner, other = store.projects.create("Owner", [path]), ProjectFactory()

    assert store.projects.add_identifiers(other.id, [path, ticket]) == [path]
    assert store.projects.resolve([path]) == owner
    assert store.projects.resolve([ticket]).id == other.id
    assert store.projects.resolve([]) is None
    with pytest.raises(InvalidState, match="another project's"):
        store.projects.create("Thief", [path])


def test_touch_notes_the_time(store, clock):
    project = ProjectFactory()
    later = clock.advance(5)
    store.projects.touch(project.id)
    assert store.projects.get(project.id).last_seen_at == later
    with pytest.raises(ProjectNotFound):
        store.projects.touch("nothing")


def test_settings_are_json(store):
    project = ProjectFactory()
    for key, value in [("model", "small"), ("model", {"name": "large"}), ("limit", None)]:
        store.config.set(project.id, key, value)
    assert store.config.get(project.id) == {"model": {"name": "large"}, "limit": None}
    assert [store.config.delete(project.id, "limit") for _ in range(2)] == [True, False]
