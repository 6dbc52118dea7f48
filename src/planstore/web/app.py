"""The ASGI application: its routes, what it refuses, and how a page is kept up to date."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from planstore import InvalidInput, InvalidState, NotFound, PlanstoreError, Store
from planstore.display import views
from planstore.display.escaping import cleaned
from planstore.web import actions, pages, seen
from planstore.web.place import Place
from planstore.web.rendering import HEADERS, STATIC_FILES, link, problem, render, static_file

_MOST_FORM_BYTES = 4 * 2**20
_PAGES = {"/": pages.home, "/plan": pages.plan, "/task": pages.task, "/spend": pages.spend}
#: By kind of error: the status, the heading, and what to do.
_PROBLEMS = (
    (NotFound, 404, "Not found", "It may have been deleted or pruned."),
    (InvalidInput, 400, "That is not valid", "Nothing was changed."),
    (InvalidState, 409, "That cannot be done now", "Nothing was changed."),
    (views.OUTAGES, 503, "The store is unavailable", "Try again once it is back."),
    (PlanstoreError, 500, "The store cannot be read", "To find the cause, run: planstore db check"),
    (Exception, 500, "Something went wrong", "Try again. The server's log has more."),
)


def create_app(
    store: Store, *, read_only: bool = True, actor: str | Callable[[Request], str] = "web"
) -> Starlette:
    """The pages of `planstore ui`, to mount under any prefix, behind your application's login.

    It checks no login and no host name itself, and shows every project in the store.

    Args:
        store: For an `AsyncStore`, give its `blocking`.
        read_only: With False, whoever can see the pages can also steer the work.
        actor: Who made a change, for the log, or a function that tells that from the request.

    Raises:
        InvalidInput: `store` is no `Store`, or `read_only` is not True or False.
    """
    if not isinstance(store, Store):
        raise InvalidInput("store must be a Store; for an AsyncStore, give its `blocking`")
    if not isinstance(read_only, bool):
        raise InvalidInput("read_only must be True or False")

    def show(request: Request) -> Response:
        path = "/" + request.url.path.rpartition("/")[2]
        if (place := Place.find(store, path, request.query_params)) is None:
            if project_id := pages.latest_project_id(store):
                return _redirect(link(path, project=project_id))
            return render("empty.html", version="")
        if path == "/log":
            return PlainTextResponse(cleaned(place.log), 200, HEADERS)
        # The version is read first, so that a change during the page's reads shows the next time.
        version = _version(store, place)
        if request.headers.get("if-none-match") == version:
            return Response(status_code=304, headers=HEADERS)
        page = _PAGES[path](store, place) | pages.frame(store, place)
        name = f"{path[1:] or 'home'}.html"
        return render(name, version=version, read_only=read_only, **page)

    async def act(request: Request) -> Response:
        if read_only:
            raise HTTPException(403, "These pages are read-only.")
        if not _is_same_origin(request):
            raise HTTPException(403, "A change must come from these pages themselves.")
        form = await _form(request)
        name = await run_in_threadpool(actor, request) if callable(actor) else actor
        result = await run_in_threadpool(actions.perform, store, request.query_params, form, name)
        is_from_script = request.headers.get("prefer") == "return=minimal"
        return Response(None, 204, HEADERS) if is_from_script else _redirect(result)

    return Starlette(
        routes=[
            *(Route(path, show) for path in (*_PAGES, "/log")),
            Route("/act", act, methods=["POST"]),
            *(Route(f"/{name}", static_file) for name in STATIC_FILES),
        ],
        exception_handlers={HTTPException: _refuse, PlanstoreError: _explain, Exception: _explain},
    )


def _version(store: Store, place: Place) -> str:
    """A tag that changes when a page would, from reads whose cost does not grow with the store.

    Charges and logs write no event. What changes by the clock alone waits for the next minute.
    """
    minute = datetime.now(UTC).replace(second=0, microsecond=0)
    events = [event.id for event in store.events.recent(None, 1)]
    state = (minute, events, store.spend.summary(place.project, since=minute), place.log)
    return f'"{hashlib.sha256(ascii(state).encode()).hexdigest()[:20]}"'


def _is_same_origin(request: Request) -> bool:
    """Over plain HTTP to another machine, a browser sends only `Origin`."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    return request.headers.get("origin") == f"http://{request.headers.get('host')}"


async def _form(request: Request) -> dict[str, str]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_FORM_BYTES:
            raise HTTPException(413, "The text is too long. Put it in a file, and name that.")
    return dict(parse_qsl(body.decode(errors="replace")))


def _redirect(to: str) -> Response:
    return RedirectResponse(to, 303, HEADERS)


def _refuse(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    heading = "Not found" if error.status_code == 404 else "Refused"
    return problem(error.status_code, heading, error.detail)


def _explain(request: Request, error: Exception) -> Response:
    status, heading, advice = next(each[1:] for each in _PROBLEMS if isinstance(error, each[0]))
    if isinstance(error, seen.Stale):
        return problem(
            status, "This has changed", str(error), changes=error.changes, shown=error.now
        )
    cause = f"{views.problem(error)}. " if isinstance(error, PlanstoreError) else ""
    return problem(status, heading, cause + advice)
