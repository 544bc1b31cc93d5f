"""The console's templates, which extend the ones that the dashboard and the reports use."""

from functools import cache
from http import HTTPStatus

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader

from sitefit.domain.method import METHODS
from sitefit.reporting.forms import new_ticket
from sitefit.reporting.pages import environment
from sitefit_agent.consent.holds import spaced
from sitefit_agent.console.command_links import with_links


@cache
def _templates(root: str) -> Environment:
    templates = environment(PackageLoader("sitefit_agent.console"))
    as_code = templates.filters["commands"]
    templates.filters |= {
        "spaced": spaced,
        "commands": lambda text: with_links(as_code(text), root) if root else as_code(text),
    }
    templates.globals |= {"new_ticket": new_ticket, "root": root, "stylesheet_url": "/style.css"}
    templates.globals["methods"] = METHODS
    return templates


def render(template: str, *, status: int = HTTPStatus.OK, root: str = "", **context: object) -> HTMLResponse:
    """`root` is given only for someone who has signed in."""
    return HTMLResponse(_templates(root).get_template(template).render(**context), status)
