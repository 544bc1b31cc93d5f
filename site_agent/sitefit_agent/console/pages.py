"""What a person can read in the console."""

from contextlib import suppress
from datetime import date
from http import HTTPStatus
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, HTTPException, Response

from sitefit.errors import SitefitError
from sitefit.reporting.document import Figure
from sitefit.reporting.sections import figure, sections
from sitefit.reporting.view import View
from sitefit_agent.console.visit import Reader
from sitefit_agent.release import audit
from sitefit_agent.runtime import approvals, courier, holds, kept, tasks
from sitefit_agent.runtime.governance import governance_pack
from sitefit_agent.runtime.overview import overview, study_status
from sitefit_agent.runtime.summary import summarise

AUDIT_PAGE = 100

router = APIRouter()


@router.get("/")
def studies(visit: Reader) -> Response:
    with visit.open_site() as site:
        if not site.home.is_running():
            with suppress(SitefitError), site.client() as client:
                courier.fetch_tasks(site, client)
        return visit.page(site, "studies.html", overview=overview(site))


@router.get("/studies/{study}")
def one_study(visit: Reader, study: str) -> Response:
    with visit.open_site() as site:
        task = tasks.of_study(site, study)[-1]
        return visit.page(
            site,
            "study.html",
            task=task,
            standing=study_status(site, task),
            summary=summarise(site, task) if task.plan else None,
            needs_approval=approvals.is_needed(site, task, site.policy(), today=date.today()),
            held=holds.of_task(site, task),
            decisions=approvals.decisions(site, task.study),
            has_results=kept.has_results(site, task.study),
            models=kept.adapted_models(site, task.study),
        )


def _choices(
    model: str | None = None, method: str | None = None, metric: str | None = None
) -> dict[str, str]:
    return {
        name: value for name, value in {"model": model, "method": method, "metric": metric}.items() if value
    }


Choices = Annotated[dict[str, str], Depends(_choices)]


@router.get("/studies/{study}/results")
def results(visit: Reader, study: str, choices: Choices) -> Response:
    def url(figure: Figure, suffix: str) -> str:
        return f"figures/{figure.key}/{suffix}?{urlencode(choices)}"

    with visit.open_site() as site:
        exact = kept.results(site, study)
        view = View.of(exact, **choices)
        shown = sections(exact, view)
        return visit.page(
            site, "results.html", study=study, results=exact, view=view, sections=shown, url=url
        )


@router.get("/studies/{study}/figures/{key}/{suffix}")
def image(
    visit: Reader, study: str, key: str, suffix: Literal["svg", "narrow.svg", "png"], choices: Choices
) -> Response:
    with visit.open_site() as site:
        exact = kept.results(site, study)
    if (found := figure(exact, View.of(exact, **choices), key)) is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, "These results have no such chart.")
    if suffix == "png":
        return Response(found.png(), media_type="image/png")
    return Response(found.svg(narrow=suffix == "narrow.svg"), media_type="image/svg+xml")


@router.get("/audit")
def audit_log(visit: Reader, before: int | None = None) -> Response:
    with visit.open_site() as site:
        earlier = [entry for entry in audit.entries(site.state) if before is None or entry.number < before]
        return visit.page(
            site,
            "audit.html",
            entries=earlier[::-1][:AUDIT_PAGE],
            has_more=len(earlier) > AUDIT_PAGE,
            verified=audit.verify(site.state),
        )


@router.get("/governance")
def governance(visit: Reader) -> Response:
    with visit.open_site() as site:
        return visit.page(site, "governance.html", pack=governance_pack(site))
