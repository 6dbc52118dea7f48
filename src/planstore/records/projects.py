"""Projects and what identifies them."""

import re
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from urllib.parse import unquote

_HELPER = re.compile(r"^[\w+.-]+::")
_URL = re.compile(r"(?P<scheme>[\w+.-]+)://(?P<rest>.*)", re.DOTALL)
_SCP = re.compile(r"(?:[^/]*@)?(?P<host>\[[^\]]+\]|[^/\\:@]{2,}):(?P<path>.*)", re.DOTALL)
_SERVER = re.compile(r"(?:\[[^\]]+\]|[^/:@]+)(?::\d*)?(?:/|$)")
_CASE_INSENSITIVE_HOSTS = {"github.com", "gitlab.com", "bitbucket.org"}
_SSH_ALIASES = {
    "ssh.github.com": "github.com",
    "altssh.gitlab.com": "gitlab.com",
    "altssh.bitbucket.org": "bitbucket.org",
}
#: Each gives the organization, the project and the repository. A project may be left out, if it
#: has the repository's name.
_AZURE_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        r"(?:ssh\.dev\.azure\.com|vs-ssh\.visualstudio\.com)/v3/([^/]+)/([^/]+)/([^/]+)",
        r"dev\.azure\.com/([^/]+)/(?:([^/]+)/)?_git/([^/]+)",
        r"([^./]+)\.visualstudio\.com/(?:DefaultCollection/)?(?:([^/]+)/)?_(?:git|ssh)/([^/]+)",
    )
]


class FingerprintKind(StrEnum):
    """The kinds that `fingerprints` finds. Any other string is a kind of your own."""

    ABS_PATH = "abs_path"
    GIT_ROOT_COMMIT = "git_root_commit"
    GIT_REMOTE = "git_remote"


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """One sign of a project's identity. A remote is respelled, and loses its credentials."""

    kind: str
    value: str

    def __post_init__(self) -> None:
        if self.kind == FingerprintKind.GIT_REMOTE and isinstance(self.value, str):
            object.__setattr__(self, "value", respell(self.value))


@dataclass(frozen=True, slots=True)
class Project:
    """A code base that plans belong to."""

    id: str
    name: str
    created_at: datetime
    updated_at: datetime
    last_seen_at: datetime | None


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
    return by_hosts_rules(_trim(f"{host.lower()}/{path.lstrip('/')}"))


def by_hosts_rules(host_and_path: str) -> str:
    """One spelling for a host's ways to name a repository.

    It is for stored remotes too, since they may have been written before a rule was added.
    """
    for form in _AZURE_FORMS:
        if found := form.fullmatch(host_and_path):
            organization, project, name = found.groups()
            return unquote(f"dev.azure.com/{organization}/{project or name}/_git/{name}").lower()
    host, slash, path = host_and_path.partition("/")
    host = _SSH_ALIASES.get(host, host)
    if host in _CASE_INSENSITIVE_HOSTS:
        path = _trim(path.lower())
    return host + slash + path


def _without_credentials(rest: str) -> str:
    authority, slash, path = rest.partition("/")
    if "@" in authority:
        return authority.rpartition("@")[2] + slash + path
    # If it does not begin with a host, the first slash was in a password, which ends at "@".
    return rest if _SERVER.match(rest) else rest.rpartition("@")[2]


def _trim(path: str) -> str:
    return path.rstrip("/").removesuffix(".git").rstrip("/") or path
