"""Turns templates into responses. Agents wrote the text in them, so all of it stays text."""

import hashlib
import json
import shlex
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from planstore.display import units, views, work
from planstore.display.escaping import cleaned
from planstore.web import charts, seen, states

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
#: By name, each file's type and content.
STATIC_FILES = {
    name: (kind, (files("planstore.web") / "static" / name).read_bytes())
    for name, kind in (
        ("app.css", "text/css"),
        ("app.js", "text/javascript"),
        ("icon.svg", "image/svg+xml"),
    )
}


def static_file(request: Request) -> Response:
    """The one of `STATIC_FILES` that a request names."""
    kind, content = STATIC_FILES[request.scope["path"].rpartition("/")[2]]
    return Response(content, 200, HEADERS, kind)


def render(template: str, status: int = 200, **values: Any) -> Response:
    """A page."""
    return HTMLResponse(_templates.get_template(template).render(values), status, HEADERS)


def problem(status: int, heading: str, message: str, **more: Any) -> Response:
    """A page that says what is wrong."""
    return render("problem.html", status, heading=heading, message=message, **more)


def link(page: str, /, **parameters: object) -> str:
    """A page's address. It is relative, so it holds under any prefix and behind any proxy."""
    query = urlencode({name: value for name, value in parameters.items() if value is not None})
    return f".{page}?{query}" if query else f".{page}"


def _finalize(value: object) -> object:
    if isinstance(value, Markup | int | float):
        return value
    return "" if value is None else cleaned(str(value))


def _cut(text: str, most: int) -> str:
    """It is cleaned first, or a part of a token could be left."""
    text = cleaned(text[: most + 100])
    return text if len(text) <= most else f"{text[: most - 1].rstrip()}…"


def _minutes(length: timedelta) -> str:
    """A time that is still growing. A page is drawn again each minute, so it has no seconds."""
    if length.days >= 2:
        return units.count(length.days, "day")
    return units.whole_minutes(length) if length >= timedelta(minutes=1) else "under a minute"


def _ago(moment: datetime) -> str:
    length = datetime.now(UTC) - moment
    return f"{_minutes(length)} ago" if length >= timedelta(minutes=1) else "just now"


def _key(*names: object) -> str:
    """An element's id, by which the script knows it again in the next version of the page."""
    return "k" + hashlib.sha256(ascii(names).encode()).hexdigest()[:12]


_templates = Environment(
    loader=PackageLoader("planstore.web"),
    autoescape=True,
    auto_reload=False,
    finalize=_finalize,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"link": link, "key": _key, "charts": charts, "seen": seen, "states": states}
_templates.globals |= {"units": units, "views": views, "work": work}
_templates.filters |= {"cut": _cut, "minutes": _minutes, "ago": _ago, "json": json.dumps}
_templates.filters |= {
    "thousands": "{:,}".format,
    "percent": "{:.2f}%".format,
    "quoted": shlex.quote,
}
