"""Freezes a populated store at the latest revision. Run it once for each new revision:

PYTHONPATH=tests .venv/bin/python tests/frozen/freeze_revision.py
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from planstore import Store
from planstore.db.schema import revisions
from planstore.testing import FakeClock

from support.filled import fill

with tempfile.TemporaryDirectory() as folder:
    with Store.open(Path(folder, "store.db"), clock=FakeClock()) as store:
        fill(store)
    target = Path(__file__).with_name(f"{revisions()[-1]}.sql")
    with closing(sqlite3.connect(Path(folder, "store.db"))) as database, target.open("x") as dump:
        dump.writelines(f"{line}\n" for line in database.iterdump())
