"""One spelling for all the ways to write a git remote."""

import re
from urllib.parse import unquote

_HELPER = re.compile(r"^[\w+.-]+::")
_URL = re.compile(r"(?P<scheme>[\w+.-]+)://(?P<rest>.*)", re.DOTALL)
_SCP = re.compile(r"(?:[^/]*@)?(?P<host>\[[^\]]+\]|[^/\\:@]{2,}):(?P<path>.*)", re.DOTALL)
_SERVER = re.compile(r"(?:\[[^\]]+\]|[^/:@]+)(?::\d*)?(?:/|$)")
_CASE_BLIND_HOSTS = {"github.com", "gitlab.com", "bitbucket.org"}
_SSH_ALIASES = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}


def respell(remote: str) -> str:
    """`host/path`, without scheme, credentials, port or `.git`. A local path stays a path."""
    remote = _HELPER.sub("", remote.strip())
    if url := _URL.fullmatch(remote):
        if url["scheme"].lower() == "file":
            return _trim(unquote(url["rest"]))
        server, _, path = _without_credentials(url["rest"]).partition("/")
        host = re.sub(r":\d*$", "", server)
        path = unquote(re.split(r"[?#]", path)[0])
    elif not remote.startswith("[") and (scp := _SCP.fullmatch(remote)):
        host, path = scp["host"], scp["path"]
    else:
        return _trim(remote)
    host = _SSH_ALIASES.get(host.lower(), host.lower())
    path = path.lower() if host in _CASE_BLIND_HOSTS else path
    return _trim(f"{host}/{path.lstrip('/')}")


def _without_credentials(rest: str) -> str:
    authority, slash, path = rest.partition("/")
    if "@" in authority:
        return authority.rpartition("@")[2] + slash + path
    # People paste passwords that hold a slash, and then the authority is no host and port.
    return rest if _SERVER.match(rest) else rest.rpartition("@")[2]


def _trim(path: str) -> str:
    return path.rstrip("/").removesuffix(".git").rstrip("/") or path
