"""From what a caller names to the URL of a database."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import platformdirs
from sqlalchemy import URL, Engine, make_url
from sqlalchemy.exc import ArgumentError

from planstore.errors import InvalidInput

Target = str | os.PathLike[str] | URL | Engine | None

MEMORY = ":memory:"


def database_url(path: str | os.PathLike[str]) -> str:
    """The SQLAlchemy URL of the SQLite file at `path`, whatever characters the path holds.

    Raises:
        InvalidInput: `path` is not a path.
    """
    url = _file_url(path)
    if make_url(url.render_as_string()) != url:  # SQLAlchemy 2.0 cannot escape "?".
        url = url.set(database=f"file:{quote(str(url.database))}", query={"uri": "true"})
    return url.render_as_string()


def resolve(target: str | os.PathLike[str] | URL | None) -> URL:
    """The URL that a target stands for."""
    if target is None:
        default = platformdirs.user_data_path("planstore", appauthor=False) / "store.db"
        target = os.environ.get("PLANSTORE_URL") or default
    if isinstance(target, URL):
        return target
    if not (isinstance(target, str) and "://" in target):
        return _file_url(target)
    # The parser would take what follows a stray "@" for the host, which errors then print.
    if not target.startswith("sqlite") and re.search(r"(@|[?&]\w+=).*@", target, re.DOTALL):
        raise InvalidInput("the database URL is malformed; write @ in a name or password as %40")
    try:
        return make_url(target)
    except (ArgumentError, ValueError):
        # The text may hold a password, so neither it nor the parser's error is passed on.
        raise InvalidInput("the database URL is malformed; see SQLAlchemy's URL format") from None


def sqlite_file(url: URL) -> Path | None:
    """The file that a SQLite URL names, or None for a database in memory."""
    name = url.database or MEMORY
    if name.startswith("file:") and "uri" in url.query:
        name = unquote(urlsplit(name).path)
    if name == MEMORY or url.query.get("mode") == "memory" or url.query.get("vfs") == "memdb":
        return None
    return _absolute(name)


def describe(url: URL) -> str:
    """The database's name for messages. Passwords can be in the query too, so that is left out."""
    if url.get_backend_name() == "sqlite":
        return str(sqlite_file(url) or MEMORY)
    host = url.host and url.host.rpartition("@")[2]  # The rest of a password with a bare "@".
    return url.set(host=host, query={}).render_as_string(hide_password=True)


def _file_url(path: object) -> URL:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or not name.strip() or "\0" in name:
        raise InvalidInput("the target must be a path, ':memory:', a database URL or an Engine")
    return URL.create("sqlite", database=name if name == MEMORY else str(_absolute(name)))


def _absolute(name: str) -> Path:
    return Path(os.path.expanduser(name)).absolute()
