"""From what a caller names to the URL of a database."""

import itertools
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

_FILE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
#: As in `postgresql:/host` and `postgresql//host`.
_MISTYPED_SCHEME = re.compile(r"(postgres|postgresql|sqlite)(\+\w+)?(:(?!//)|//)", re.IGNORECASE)
#: As in `user:password@host`, and not in `C:/a@b` or `scheme://user@host`.
_CREDENTIALS_FIRST = re.compile(r"[^/\\:]+:[^/\\].*@")
#: As in `host=db dbname=app` and `Server=db;Password=x`.
_SERVER_KEYWORD = re.compile(
    r"([\w ]+=.*[\s;])?(host|hostaddr|dbname|password|service|server)\s*=", re.IGNORECASE
)
_POSTGRES_URL = re.compile(r"(postgres[\w+]*://(?:[^@]*@)?)([^/?]*)(.*)", re.DOTALL)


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
    if isinstance(target, str) and _is_connection_string(target):
        raise InvalidInput(
            "the target looks like a connection string, and not like a URL; write "
            "postgresql://user@host/database, or for a file of that name, put ./ before it"
        )
    if not (isinstance(target, str) and "://" in target):
        return _file_url(target)
    # The parser would take what follows a stray "@" for the host, which errors then print.
    if not target.startswith("sqlite") and re.search(r"(@|[?&]\w+=).*@", target, re.DOTALL):
        raise InvalidInput("the database URL is malformed; write @ in a name or password as %40")
    try:
        return _parse(target)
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
    host = url.host or ",".join(url.normalized_query.get("host", ()))
    host = host.rpartition("@")[2]  # The rest of a password with a bare "@".
    return url.set(host=host, query={}).render_as_string(hide_password=True)


def _is_connection_string(target: str) -> bool:
    """Whether the text names a server, and would be a file whose name may hold a password."""
    text = target.strip(" \t\n'\"")  # Some tools leave the quotes around a variable's value.
    if _MISTYPED_SCHEME.match(text):
        return True
    names_server = _CREDENTIALS_FIRST.match(text) or _SERVER_KEYWORD.match(text)
    return bool(names_server) and not text.endswith(_FILE_SUFFIXES)


def _parse(target: str) -> URL:
    """As `make_url`, which knows neither libpq's lists of hosts nor its escaped socket folders."""
    parts = _POSTGRES_URL.fullmatch(target)
    if parts is None or not re.search("[,%]", parts[2]):
        return make_url(target)
    url = make_url(parts[1] + parts[3])
    default_ports = itertools.cycle(str(url.query.get("port", "")).split(","))
    hosts, ports = [], []
    for server in parts[2].split(","):
        host, colon, port = server.rpartition(":")
        if not colon or server.endswith("]"):
            host, port = server, next(default_ports)
        hosts.append(unquote(host.strip("[]")))
        ports.append(str(int(port)) if port else "")
    servers = {"host": ",".join(hosts), "port": ",".join(ports)}
    return url.update_query_dict({key: value for key, value in servers.items() if value})


def _file_url(path: object) -> URL:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or not name.strip() or "\0" in name:
        raise InvalidInput("the target must be a path, ':memory:', a database URL or an Engine")
    return URL.create("sqlite", database=name if name == MEMORY else str(_absolute(name)))


def _absolute(name: str) -> Path:
    return Path(os.path.expanduser(name)).absolute()
