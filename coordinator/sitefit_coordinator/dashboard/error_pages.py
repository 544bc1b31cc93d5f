"""Shows a problem as a page when a person, and not a program, met it."""

from http import HTTPStatus

from fastapi import Request, Response

from sitefit.protocol.problem import Problem
from sitefit_coordinator.dashboard.page_request import PageRequest
from sitefit_coordinator.dashboard.routing import PageRoute
from sitefit_coordinator.serving.problems import ProblemResponse, response_to

_TITLES = {
    403: "You cannot do that",
    404: "Page not found",
    409: "That is not possible now",
    413: "That is too large",
    422: "There is a problem",
    500: "Something went wrong",
    503: "The coordinator is unavailable",
}


async def answer_fault(http: Request, error: Exception) -> Response:
    response = response_to(error)
    if not (isinstance(response, ProblemResponse) and _is_from_a_person(http)):
        return response
    page = _page(PageRequest(http), response.problem)
    for name, value in response.headers.items():
        page.headers.setdefault(name, value)
    return page


def _is_from_a_person(http: Request) -> bool:
    if route := http.scope.get("route"):
        return isinstance(route, PageRoute)
    return "text/html" in http.headers.get("Accept", "")


def _page(request: PageRequest, problem: Problem) -> Response:
    if problem.status == HTTPStatus.UNAUTHORIZED:
        wanted = f"{request.path}?{request.http.url.query}".rstrip("?")
        return request.redirect(
            "/sign-in", next=wanted if request.http.method == "GET" and wanted != "/" else ""
        )
    detail = problem.detail if "route" in request.http.scope else "There is no page here. Check the address."
    title = _TITLES.get(problem.status, problem.title)
    return request.page("error.html", status=problem.status, title=title, detail=detail)
