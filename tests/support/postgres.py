"""A throwaway PostgreSQL server on loopback, and databases on any server."""

import glob
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import NullPool, create_engine, make_url

SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "timezone": "Pacific/Kiritimati",  # Nothing may rely on the server being in UTC.
    "max_connections": 200,
}
FAST = {"fsync": "off", "deadlock_timeout": "100ms"}


def programs():
    """The folder with PostgreSQL's server programs, or None."""
    debian = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True)
    found = next(filter(None, [shutil.which("initdb"), *debian]), None)
    return found and Path(found).resolve().parent


class Server:
    def __init__(self, **settings):
        # PostgreSQL will not run as root.
        self._owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="planstore-postgres-"))
        if self._owner:
            os.chown(self.folder, self._owner.pw_uid, self._owner.pw_gid)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        with open(self.folder / "data/postgresql.conf", "a") as config:
            for name, value in (SETTINGS | {"port": self.port} | settings).items():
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
        owner = self._owner
        as_owner = {"user": owner.pw_uid, "group": owner.pw_gid} if owner else {}
        command = [programs() / program, "-D", self.folder / "data", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **as_owner)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")


def engine_url(url):
    """The URL with the driver spelled out, as `create_engine` needs it."""
    url = make_url(url)
    return url.set(drivername="postgresql+psycopg") if "postgres" in url.drivername else url


@contextmanager
def database(server_url, template=None):
    """The URL of a new database, which is dropped afterwards."""
    admin = create_engine(engine_url(server_url), isolation_level="AUTOCOMMIT", poolclass=NullPool)
    name = f"planstore_test_{uuid.uuid4().hex}"
    source = make_url(template).database if template else "template0"
    with admin.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name} TEMPLATE {source}")
    try:
        yield make_url(server_url).set(database=name).render_as_string(hide_password=False)
    finally:
        with admin.connect() as connection:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
