"""The console's templates, which extend the ones that the dashboard and the reports use."""

from functools import cache
from http import HTTPStatus

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader

from sitefit.reporting.pages import environment


@cache
def _templates() -> Environment:
    return environment(PackageLoader("sitefit_agent.console"))


def render(template: str, *, status: int = HTTPStatus.OK, **context: object) -> HTMLResponse:
    page = _templates().get_template(template).render(stylesheet_url="/style.css", **context)
    return HTMLResponse(page, status)
