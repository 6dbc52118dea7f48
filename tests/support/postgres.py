"""Throwaway PostgreSQL servers and poolers on loopback, and databases on any server."""

import glob
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
from sqlalchemy import make_url

from planstore import models

from support.processes import eventually

SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "timezone": "Pacific/Kiritimati",  # Nothing may rely on the server being in UTC.
    "max_connections": 200,
}
FAST = {"fsync": "off", "deadlock_timeout": "100ms"}


def programs():
    """The folder with PostgreSQL's server programs, or None."""
    debian = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True)
    chosen = shutil.which("initdb", path=os.environ.get("PLANSTORE_TEST_PROGRAMS", ""))
    found = next(filter(None, [chosen, shutil.which("initdb"), *debian]), None)
    return found and Path(found).resolve().parent


def pgbouncer():
    """The path of PgBouncer, or None. Debian keeps it outside an ordinary user's PATH."""
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _as_owner():
    """Arguments for `subprocess`. Neither PostgreSQL nor PgBouncer will run as root."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid}


def memory_folder():
    """A folder in memory, if one has room. Each test's database is hundreds of files."""
    shm = "/dev/shm"
    return shm if os.access(shm, os.W_OK) and shutil.disk_usage(shm).free > 4 * 2**30 else None


def _new_folder(parent=None):
    folder = Path(tempfile.mkdtemp(prefix="planstore-postgres-", dir=parent))
    if owner := _as_owner():
        shutil.chown(folder, **owner)
    return folder


class Server:
    def __init__(self, standby_of=None, **settings):
        is_durable = settings.get("fsync") != "off"  # The benchmarks need a real disk.
        self.folder, self.port = _new_folder(None if is_durable else memory_folder()), free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        if standby_of:
            self._run("pg_basebackup", "-d", standby_of.url, "-R", "-N", "--checkpoint=fast")
        else:
            self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        own = {"port": self.port, "unix_socket_directories": self.folder}
        with open(self.folder / "data/postgresql.conf", "a") as config:
            for name, value in (SETTINGS | own | settings).items():
                print(f"{name} = '{value}'", file=config)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        try:
            if (self.folder / "data/postmaster.pid").exists():
                self.stop()
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log")

    def stop(self, mode="immediate"):
        """An immediate stop is a crash: the next start recovers from the log."""
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def _run(self, program, *arguments):
        command = [programs() / program, "-D", self.folder / "data", *arguments]
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, **_as_owner()
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")


@contextmanager
def pooler(url, size):
    """The database's URL through PgBouncer in transaction mode, with `size` server connections."""
    url, folder, port = make_url(url), _new_folder(), free_port()
    server = {"host": url.host, "port": url.port, "user": url.username, "password": url.password}
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = {' '.join(f'{key}={value}' for key, value in server.items() if value)}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {size}\n"
        "server_round_robin = 1\n"  # So that a client meets every server connection.
    )
    command = [pgbouncer(), "--quiet", "pgbouncer.ini"]
    with subprocess.Popen(command, cwd=folder, **_as_owner()) as process:
        try:
            eventually(lambda: process.poll() is not None or _listens(port))
            assert process.poll() is None, "PgBouncer did not start"
            yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
        finally:
            process.kill()
            shutil.rmtree(folder)


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def engine_url(url):
    """The URL with the driver spelled out, as `create_engine` needs it."""
    url = make_url(url)
    return url.set(drivername="postgresql+psycopg") if "postgres" in url.drivername else url


def _connect(url):
    """The driver alone, as a new engine would first ask the server about itself."""
    url = make_url(url).set(drivername="postgresql")
    return psycopg.connect(url.render_as_string(hide_password=False), autocommit=True)


def version(url):
    with _connect(url) as connection:
        return connection.info.parameter_status("server_version")


@contextmanager
def database(server_url, template=None):
    """The URL of a new database, which is dropped afterwards."""
    name = f"planstore_test_{uuid.uuid4().hex}"
    source = make_url(template).database if template else "template0"
    with _connect(server_url) as admin:
        # Since version 15 the default is to copy page by page, which takes nearly twice as long.
        strategy = "STRATEGY FILE_COPY" if admin.info.server_version >= 150_000 else ""
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {source} {strategy}")
        try:
            yield make_url(server_url).set(database=name).render_as_string(hide_password=False)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


class Recycler(ExitStack):
    """Lends copies of a store's database. It empties and reuses them, to make fewer."""

    #: What a test may have changed besides a few rows: the schema, settings, statistics and grants.
    _SHAPE = """
        SELECT (SELECT array_agg(xmin::text ORDER BY oid) FROM pg_class),
            (SELECT max(xmin::text::bigint) FROM pg_attribute),
            (SELECT count(*) FROM pg_constraint), (SELECT count(*) FROM pg_statistic),
            (SELECT array_agg(xmin::text ORDER BY oid) FROM pg_namespace),
            (SELECT xmin::text FROM pg_database WHERE datname = current_database()),
            (SELECT count(*) FROM pg_db_role_setting), (SELECT count(*) FROM pg_proc),
            (SELECT array_agg(version_num) FROM planstore_alembic_version),
            (SELECT bool_and(reltuples <= 0 AND pg_relation_size(oid) < 100000) FROM pg_class
                WHERE relname LIKE 'planstore%' AND relkind = 'r')
    """
    _END_OTHERS = """
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid()
    """

    def __init__(self, server_url, template):
        super().__init__()
        self._server_url, self._template, self._spare = server_url, template, []

    @contextmanager
    def lend(self):
        """The URL of a database that is as good as new."""
        if self._spare:
            url, shape, dropping = self._spare.pop()
        else:
            dropping = self.enter_context(ExitStack())
            url = dropping.enter_context(database(self._server_url, self._template))
            with _connect(url) as connection:
                shape = connection.execute(self._SHAPE).fetchone()
        try:
            yield url
        finally:
            if self._has_emptied(url, shape):
                self._spare.append((url, shape, dropping))
            else:
                dropping.close()

    def _has_emptied(self, url, shape):
        tables = reversed(models.Base.metadata.sorted_tables)
        try:
            with _connect(url) as connection:
                while connection.execute(self._END_OTHERS).fetchall():
                    time.sleep(0.001)
                if connection.execute(self._SHAPE).fetchone() != shape:
                    return False
                connection.execute("".join(f"DELETE FROM {table.name};" for table in tables))
                connection.execute("SELECT setval(oid, 1, false) FROM pg_class WHERE relkind = 'S'")
        except psycopg.Error:
            return False
        return True
