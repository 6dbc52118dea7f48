"""Putting a backup in a store's place."""

import os
import shutil

import pytest

from planstore import InvalidInput, InvalidState, SchemaError, Store, database_url, restore

from support import released
from support.commands import in_process
from support.filled import fill, rows
from support.processes import FORK, Child


@pytest.fixture
def path(sqlite_template, tmp_path):
    (tmp_path / "live").mkdir()
    return shutil.copy(sqlite_template, tmp_path / "live/store.db")


@pytest.fixture
def backup(path, tmp_path):
    with Store.open(path) as store:
        fill(store)
        return store.backup(tmp_path / "backups")


def contents(target):
    with Store.open(target) as store:
        assert store.check() == []
        return rows(store)


def test_a_restore_after_a_crash_is_sound_and_keeps_what_it_replaced(path, backup):
    def write_and_crash():
        store = Store.open(path)
        for number in range(50):
            store.projects.create(f"Later {number}")
        os._exit(1)

    Child(write_and_crash).process.join()
    assert path.with_name("store.db-wal").stat().st_size

    path.chmod(0o660)
    kept = restore(backup, path)
    assert contents(path) == contents(backup)
    assert len(contents(kept)["planstore_projects"]) == 51
    assert path.stat().st_mode & 0o777 == 0o660
    assert set(os.listdir(path.parent)) == {path.name, kept.name}


@pytest.mark.parametrize("damage", [b"", b"No database at all" * 100, None])
def test_any_wreck_or_none_can_be_replaced(path, backup, damage):
    path.unlink() if damage is None else path.write_bytes(damage)
    kept = restore(backup, path)
    assert (kept and kept.read_bytes()) == damage
    assert contents(path) == contents(backup)


def test_a_store_that_anyone_has_open_is_refused(path, backup):
    with Store.open(path) as store:
        with pytest.raises(InvalidState, match="in use"):
            restore(backup, path)
        store.projects.create("Still works")

    opened, done = FORK.Event(), FORK.Event()

    def stand_idle():
        with Store.open(path):
            opened.set()
            done.wait()

    idle = Child(stand_idle)
    opened.wait()
    with pytest.raises(InvalidState, match="in use"):
        restore(backup, path)
    done.set()
    idle.result()
    assert len(contents(path)["planstore_projects"]) == 2
    assert os.listdir(path.parent) == [path.name]


def test_a_bad_backup_replaces_nothing(path, backup):
    whole, before = backup.read_bytes(), contents(path)
    for bad in (b"", b"Notes" * 500, whole[: len(whole) // 2], whole[:8192].ljust(len(whole))):
        backup.write_bytes(bad)
        with pytest.raises(SchemaError):
            restore(backup, path)
    for arguments in [(path, path), ("missing.db", path), (backup, ":memory:"), (None, path)]:
        with pytest.raises(InvalidInput):
            restore(*arguments)
    with pytest.raises(InvalidInput, match=r"^that is not a file"):
        restore("postgresql://me:s3cret@db/app", backup)
    assert (contents(path), os.listdir(path.parent)) == (before, [path.name])


def test_a_releases_backup_is_restored_into_an_empty_database(empty_url, database, tmp_path):
    released.thaw(released.RELEASES[0], database_url(tmp_path / "old.db"))
    assert restore(tmp_path / "old.db", empty_url) is None
    assert contents(empty_url) == contents(tmp_path / "old.db")
    if database == "postgres":
        with pytest.raises(InvalidState, match="not empty"):
            restore(tmp_path / "old.db", empty_url)


def test_a_store_that_is_refused_as_a_target_is_not_upgraded(store, new_database, database):
    target = new_database(database, migrated=False)
    released.thaw(released.RELEASES[0], target)
    with pytest.raises(InvalidState, match="not empty"):
        store.copy_to(target)
    with pytest.raises(SchemaError, match="at revision 0003"):
        Store.open(target, migrate=False)


def test_the_command_says_where_the_old_store_is(path, backup, tmp_path):
    printed = in_process("db", "restore", backup, "--db", path, cwd=tmp_path)
    (kept,) = path.parent.glob("store-replaced-*.db")
    assert str(kept) in printed
