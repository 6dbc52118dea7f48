"""Why the store watches its writer's WAL, although each connection watches its own."""

import os

import pytest

from planstore import Store, StoreUnavailable


def test_a_new_reader_does_not_miss_the_commits_in_a_deleted_wal(tmp_path):
    path = tmp_path / "store.db"
    with Store.open(path) as store:
        store.projects.create("Only in the WAL")
        for suffix in ("-wal", "-shm"):
            os.unlink(f"{path}{suffix}")
        with pytest.raises(StoreUnavailable, match="deleted or replaced"):
            store.projects.list()
