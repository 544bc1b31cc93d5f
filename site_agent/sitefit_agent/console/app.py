"""The console as a web application: its guards, and how it shows a fault."""

import socket
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from starlette.exceptions import HTTPException

from sitefit.errors import BadInput, SitefitError
from sitefit.reporting.pages import stylesheet
from sitefit.web import Server
from sitefit_agent.console import actions, forms, mapping_pages, pages, records, sign_in
from sitefit_agent.console.access import COOKIE, HEADERS, MAX_FORM_BYTES, ConsoleAccess
from sitefit_agent.console.page_request import NotSignedIn
from sitefit_agent.console.rendering import render

LOOPBACK = "127.0.0.1"
SIGNED_IN_ROUTERS = (pages.router, records.router, forms.router, actions.router, mapping_pages.router)


def create_app(home: Path, access: ConsoleAccess, *, port: int) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.home, app.state.access, app.state.answers = home, access, forms.RecentAnswers()
    hosts = {f"{LOOPBACK}:{port}", f"localhost:{port}"}

    @app.middleware("http")
    async def guard(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            response = _refusal(request, hosts) or await call_next(request)
        except Exception as error:
            # A handler for every exception would answer from outside this guard, without its headers.
            response = await _fault_page(request, error)
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    app.include_router(sign_in.router)
    app.get("/style.css")(_style)
    for router in SIGNED_IN_ROUTERS:
        app.include_router(router, prefix=access.root)
    for fault in (NotSignedIn, SitefitError, HTTPException, RequestValidationError):
        app.add_exception_handler(fault, _fault_page)
    return app


def serve(home: Path, access: ConsoleAccess, listener: socket.socket) -> None:
    app = create_app(home, access, port=listener.getsockname()[1])
    # An unexpected fault's traceback could quote the site's data, so the server logs none.
    Server(app, log_level="critical").run([listener])


def _refusal(request: Request, hosts: set[str]) -> Response | None:
    """Another site can point its own name at this machine, or post a form to it. Neither gets in."""
    host = request.headers.get("host", "")
    if host not in hosts or request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return PlainTextResponse("Open the address that the console printed.", HTTPStatus.FORBIDDEN)
    length = request.headers.get("content-length", "")
    if request.method == "POST" and not (length.isdecimal() and int(length) <= MAX_FORM_BYTES):
        return PlainTextResponse("The form is too large.", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
    return None


def _style() -> Response:
    own = files("sitefit_agent.console") / "static" / "console.css"
    return Response(stylesheet() + own.read_text(encoding="utf-8"), media_type="text/css")


async def _fault_page(request: Request, error: Exception) -> Response:
    access: ConsoleAccess = request.app.state.access
    is_unknown = isinstance(error, HTTPException) and error.status_code == HTTPStatus.NOT_FOUND
    # Each start of the console has a new root, so a page left open from the last one has an unknown address.
    if isinstance(error, NotSignedIn) or (is_unknown and not request.url.path.startswith(access.root)):
        return await sign_in.ask_again(request)
    match error:
        case HTTPException(detail=HTTPStatus.NOT_FOUND.phrase):
            status, message = HTTPStatus.NOT_FOUND.value, "The console has no page at this address."
        case HTTPException():
            status, message = error.status_code, error.detail
        case RequestValidationError():
            status, message = HTTPStatus.BAD_REQUEST, "This address or form is not one that the console made."
        case BadInput():
            status, message = HTTPStatus.BAD_REQUEST, str(error)
        case SitefitError():
            status, message = HTTPStatus.SERVICE_UNAVAILABLE, str(error)
        case _:
            status = HTTPStatus.INTERNAL_SERVER_ERROR
            message = f"sitefit met a fault of its own ({type(error).__name__}). Its commands may still work."
    root = access.root if access.session(request.cookies.get(COOKIE, "")) else ""
    return render("fault.html", status=status, message=message, root=root)
