"""How long a large store of the first release takes to upgrade, and that a kill does no harm."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from common import Result, fresh_url, seconds
from sqlalchemy import make_url

from planstore import Store, migrate
from planstore.db import schema
from planstore.db.engines import open_backend

from support import postgres
from support.processes import Child

ROOT = Path(__file__).parents[1]
RELEASE, ITS_REVISION = "40fc28b", "0003"
#: The release itself runs this. Half of the tasks are then done, with their claims and events.
FILL = """
import sys
from common import Queue, specs
from planstore import Store

url, size = sys.argv[1], int(sys.argv[2])
with Store.open(url) as store:
    project = store.projects.create("Benchmark")
    plan = store.plans.create(project.id, "p", "P", status="active", tasks=specs(size, "layered"))
    Queue(store, plan.id).batches(size // 2)
"""


def fill_with_the_release(url, size):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        path = os.pathsep.join([f"{folder}/src", f"{ROOT}/benchmarks", f"{ROOT}/tests"])
        command = [sys.executable, "-c", FILL, url, str(size)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=True)


@contextmanager
def copy_of(url, server):
    if server:
        with postgres.database(server, template=url) as copy:
            yield copy
    else:
        with fresh_url() as copy:
            shutil.copy(make_url(url).database, make_url(copy).database)
            yield copy


def revision(url):
    with closing(open_backend(url)) as backend:
        return schema.stored_revision(backend)


def upgrade(size, server):
    count = size // 10
    with fresh_url(server) as url:
        fill_with_the_release(url, count)
        assert revision(url) == ITS_REVISION
        with copy_of(url, server) as copy:
            elapsed = Child(seconds, migrate, copy).result()

        victim = Child(migrate, url)
        time.sleep(elapsed / 2)
        victim.kill()
        assert revision(url) == ITS_REVISION
        with Store.open(url) as store:
            progress = store.plans.progress(*store.plans.list())
            assert (progress.total, progress.done, store.check()) == (count, count // 2, [])
    measure = f"Upgrading a store of revision {ITS_REVISION} with {count:,} tasks"
    yield Result(measure, f"{elapsed:.1f} s")
