"""The server of `planstore ui`: on loopback, behind a link that logs one browser in."""

import secrets
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from planstore import InvalidState, Store
from planstore.web.app import create_app
from planstore.web.rendering import HEADERS, STATIC_FILES, link, problem, static_file

_ADDRESS = "127.0.0.1"
_COOKIE = "planstore"
_SECONDS_TO_STOP = 2

#: It gets each new link, and whether that is the first.
ShowLink = Callable[[str, bool], None]


def serve(store: Store, project_id: str | None, port: int, actor: str, show: ShowLink) -> None:
    """Serve until the process is interrupted."""
    try:
        listener = socket.create_server((_ADDRESS, port))
    except OSError as error:
        why = error.strerror.partition(" (")[0] if error.strerror else error
        raise InvalidState(f"cannot listen on port {port}: {why}; give another --port") from None
    with listener:
        origin = f"http://{_ADDRESS}:{listener.getsockname()[1]}"
        pages = create_app(store, read_only=False, actor=actor)
        login = _Login(pages, origin, link("/", project=project_id), show)
        # Any other name may be a foreign site's, which has made it point to this machine.
        app = TrustedHostMiddleware(login, [_ADDRESS, "localhost"], www_redirect=False)
        config = uvicorn.Config(
            app,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=_SECONDS_TO_STOP,
        )
        uvicorn.Server(config).run([listener])


class _Login:
    """Exchanges a link's secret for a cookie, and lets only that cookie through to the pages.

    A browser sends a cookie to every port of its host, where an agent's own server may listen. So
    the pages are under a secret path, to which the cookie is kept.
    """

    def __init__(self, pages: ASGIApp, origin: str, start: str, show: ShowLink) -> None:
        self._path, self._session = f"/{secrets.token_hex(8)}/", secrets.token_hex(16)
        self._pages = Router([Mount(self._path, pages)])
        self._origin, self._start, self._show = origin, start, show
        self._issue_link(is_first=True)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._choose(Request(scope))(scope, receive, send)

    def _choose(self, request: Request) -> ASGIApp:
        path = request.scope["path"]
        has_cookie = _matches(request.cookies.get(_COOKIE), self._session)
        if (request.method, path) == ("GET", f"{self._path}login"):
            if has_secret := _matches(request.query_params.get("secret"), self._secret):
                self._issue_link(is_first=False)
            if has_secret or has_cookie:
                return self._welcome()
        if has_cookie:
            return self._pages
        if path.rpartition("/")[2] in STATIC_FILES:  # The refusal has our look too.
            return static_file(request)
        advice = (
            "Open the last link that the planstore ui command has printed. Each link works once."
        )
        return problem(403, "You are not logged in", advice, is_logged_in=False)

    def _welcome(self) -> Response:
        response = RedirectResponse(self._start, 303, HEADERS)
        response.set_cookie(_COOKIE, self._session, path=self._path, httponly=True, samesite="lax")
        return response

    def _issue_link(self, *, is_first: bool) -> None:
        self._secret = secrets.token_hex(16)
        with suppress(BrokenPipeError):  # Its reader may have wanted only the first.
            self._show(f"{self._origin}{self._path}login?secret={self._secret}", is_first)


def _matches(given: str | None, secret: str) -> bool:
    return secrets.compare_digest((given or "").encode(errors="replace"), secret.encode())
