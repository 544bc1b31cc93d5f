"""Shows a problem as a page when a person, and not a program, met it."""

from http import HTTPStatus

from fastapi import Request, Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sitefit.protocol.problem import PROBLEM_JSON, Problem
from sitefit_coordinator.dashboard.page_request import PageRequest
from sitefit_coordinator.dashboard.routing import PageRoute

_TITLES = {
    403: "You cannot do that",
    404: "Page not found",
    409: "That is not possible now",
    413: "That is too large",
    422: "There is a problem",
    500: "Something went wrong",
    503: "The coordinator is unavailable",
}


class ErrorPages:
    """The outermost layer, so that it also sees the answer to an unexpected fault."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        withheld: Headers | None = None

        async def send_as_page(message: Message) -> None:
            nonlocal withheld
            if withheld is not None:
                page = _page(PageRequest(Request(scope)), Problem.model_validate_json(message["body"]))
                for name, value in withheld.items():
                    page.headers.setdefault(name, value)
                await page(scope, receive, send)
            elif message["type"] == "http.response.start" and _is_for_a_person(scope, message):
                withheld = Headers(raw=message["headers"])
            else:
                await send(message)

        await self._app(scope, receive, send_as_page)


def _is_for_a_person(scope: Scope, start: Message) -> bool:
    if start["status"] < 400 or Headers(raw=start["headers"]).get("Content-Type") != PROBLEM_JSON:
        return False
    if route := scope.get("route"):
        return isinstance(route, PageRoute)
    return "text/html" in Headers(scope=scope).get("Accept", "")


def _page(request: PageRequest, problem: Problem) -> Response:
    if problem.status == HTTPStatus.UNAUTHORIZED:
        wanted = f"{request.path}?{request.http.url.query}".rstrip("?")
        return request.redirect(
            "/sign-in", next=wanted if request.http.method == "GET" and wanted != "/" else ""
        )
    detail = problem.detail if "route" in request.http.scope else "There is no page here. Check the address."
    title = _TITLES.get(problem.status, problem.title)
    return request.page("error.html", status=problem.status, title=title, detail=detail)
