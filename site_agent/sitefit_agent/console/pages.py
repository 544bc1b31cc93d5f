"""The console's pages about studies."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from sitefit import web
from sitefit.reporting.answer import warnings
from sitefit.reporting.document import Figure, Image
from sitefit.reporting.sections import SECTIONS, figure, sections
from sitefit.reporting.view import View
from sitefit_agent.consent import pending
from sitefit_agent.consent.exact_sections import exact_sections
from sitefit_agent.consent.overview import overview
from sitefit_agent.consent.study_review import review_of
from sitefit_agent.console.page_request import ConsoleRequest, Reader
from sitefit_agent.store import kept, outbox, tasks
from sitefit_agent.store.site import Site
from sitefit_agent.transport import upload

# No page waits longer for the coordinator, so Pause and Withdraw are always at hand.
PATIENCE_SECONDS = 1
_FIRST = ("verdicts", "alerts", "performance")
_REST = [key for key in SECTIONS if key not in _FIRST]

router = APIRouter()


@router.get("/")
def studies(request: Reader) -> Response:
    with request.open_site() as site:
        fault = "" if site.home.is_running() else upload.refresh(site, seconds=PATIENCE_SECONDS)
        return studies_page(request, site, fault=fault)


def studies_page(
    request: ConsoleRequest, site: Site, *, fault: str = "", changes: Sequence[str] = ()
) -> Response:
    return request.page(site, "studies.html", changes=changes, overview=overview(site), fault=fault)


@router.get("/studies/{study}")
def one_study(request: Reader, study: str) -> Response:
    with request.open_site() as site:
        if tasks.current(site, study).can_use_approval:
            upload.refresh(site, study, seconds=PATIENCE_SECONDS)
        return study_page(request, site, study)


def study_page(request: ConsoleRequest, site: Site, study: str, *, changes: Sequence[str] = ()) -> Response:
    read = review_of(site, study)
    return request.page(
        site,
        "study.html",
        changes=changes,
        read=read,
        has_results=kept.analysed(site, read.task.study)[0] is not None,
        models=kept.adapted_models(site, read.task.study),
    )


@router.get("/studies/{study}/releases/{digest}")
def release(request: Reader, study: str, digest: str, download: bool = False) -> Response:
    with request.open_site() as site:
        found = [each for each in pending.deliveries(site, study) if each.digest == digest]
        if not found:
            raise HTTPException(HTTPStatus.NOT_FOUND, "This study has no such release.")
        content = outbox.bytes_of(site, digest)
        if download:
            return web.download(content, "application/json", f"release-{digest[:12]}.json")
        return request.page(site, "release.html", study=study, delivery=found[0], content=content)


def _choices(http: Request) -> dict[str, str]:
    return {name: value for name in ("model", "method", "metric") if (value := http.query_params.get(name))}


Choices = Annotated[dict[str, str], Depends(_choices)]


@router.get("/studies/{study}/results")
def results(request: Reader, study: str, choices: Choices) -> Response:
    def url(figure: Figure, suffix: str) -> str:
        return f"figures/{figure.key}/{suffix}?{urlencode(choices)}"

    with request.open_site() as site:
        exact = kept.results(site, study)
        view = View.of(exact, **choices)
        own = exact_sections(site, study, exact)
        opening, shown = warnings(exact), (*sections(view, _FIRST), *own, *sections(view, _REST))
        return request.page(
            site,
            "results.html",
            study=study,
            results=exact,
            view=view,
            opening=opening,
            sections=shown,
            url=url,
        )


@router.get("/studies/{study}/figures/{key}/{suffix}")
def image(request: Reader, study: str, key: str, suffix: Image, choices: Choices) -> Response:
    with request.open_site() as site:
        exact = kept.results(site, study)
    if (found := figure(View.of(exact, **choices), key)) is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, "These results have no such chart.")
    return web.download(*found.file(suffix, f"Study {study}, exact results"))
