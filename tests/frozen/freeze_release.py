"""Freezes a sample store, and the public surface. Run it on each release's code:

PYTHONPATH=tests .venv/bin/python tests/frozen/freeze_release.py COMMIT

The surface replaces that of the release before.
"""

import itertools
import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from planstore import Store, database_url
from planstore.testing import FakeClock

from support import postgres, ralph, released, surface

release = Path(__file__).with_name(sys.argv[1])
release.mkdir()


def write_sample(url):
    ids = (f"id-{number}" for number in itertools.count(1))
    with Store.open(url, clock=FakeClock(), ids=ids.__next__) as store:
        released.write(store)
        return released.read(store)


def save(name, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    (release / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


with tempfile.TemporaryDirectory() as folder, postgres.Server() as server:
    file = Path(folder, "store.db")
    records = write_sample(file)
    assert write_sample(server.url) == records
    save("records.json", records)
    save("revisions.json", released.revision_hashes())

    with closing(sqlite3.connect(file)) as database:
        (release / "sqlite.sql").write_text("\n".join(database.iterdump()) + "\n")
    pg_dump = [postgres.programs() / "pg_dump", "--inserts", "--no-owner", server.url]
    lines = subprocess.check_output(pg_dump, text=True).splitlines(keepends=True)
    statements = (line for line in lines if not line.startswith(("--", "\\", "\n")))
    (release / "postgres.sql").write_text("".join(statements))

    ralph.write(Path(folder, "ralph.db")).close()
    whole = surface.library() | surface.command_line()
    whole |= surface.json_keys(database_url(file), folder)
    for earlier in release.parent.glob("*/surface.json"):
        earlier.unlink()
    save("surface.json", whole)
