"""Backups, and moving a store."""

import os

import pytest
from sqlalchemy import delete

from planstore import InvalidState, Store, StoreUnavailable
from planstore.models import Event

from support.filled import fill, rows


def test_a_backup_is_a_private_file_that_opens_whole(store, tmp_path):
    fill(store)
    paths = [store.backup(tmp_path / "backups") for _ in range(2)]

    names = ["store-20300101-000000.db", "store-20300101-000000-2.db"]
    assert [path.name for path in paths] == names
    assert set(os.listdir(tmp_path / "backups")) == set(names)
    assert paths[0].stat().st_mode & 0o777 == 0o600
    with Store.open(paths[0], migrate=False) as copy:
        assert rows(copy) == rows(store)


def test_a_folder_that_cannot_be_written_is_a_clear_error(store, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreUnavailable, match="backup"):
        store.backup(tmp_path / "file" / "folder")


@pytest.mark.parametrize("destination", ["sqlite", "postgres"])
def test_work_goes_on_in_a_copy(store, clock, new_database, destination):
    claim = fill(store)
    assert all(rows(store).values())
    cursor = store.events.emit("pruned since").id
    with store.engine.begin() as connection:
        connection.execute(delete(Event).where(Event.id == cursor))
    target, progress = new_database(destination, migrated=False), []

    total = store.copy_to(target, on_progress=lambda *counts: progress.append(counts))

    assert progress[-1] == (total, total)
    with Store.open(target, clock=clock) as copy:
        assert rows(copy) == rows(store)
        copy.claims.release(claim)
        copy.claims.complete(copy.claims.next(claim.worker_id))
        assert copy.events.after(None, cursor)[0].kind == "task.released"
        assert copy.check() == []
    with pytest.raises(InvalidState, match="not empty"):
        store.copy_to(target)
