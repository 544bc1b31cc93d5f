"""The list of studies, and the page that answers a study's question."""

from fastapi import Response

from sitefit_coordinator import registry, sites
from sitefit_coordinator.access import Rule, find_study
from sitefit_coordinator.dashboard.routing import Pages
from sitefit_coordinator.dashboard.visit import ThisVisit
from sitefit_coordinator.studies import progress, record

pages = Pages()


@pages.get("/", Rule.PERSON)
def studies_page(visit: ThisVisit) -> Response:
    with visit.database.read() as tx:
        studies = record.listing(tx, visit.caller, visit.page_size, visit.offset)
        if studies.total:
            return visit.page("studies.html", studies=studies)
        return visit.page(
            "first_steps.html", sites=len(sites.active(tx)), models=registry.listing(tx, 1, 0).total
        )


@pages.get("/studies/{study}", Rule.STUDY_MEMBER)
def results_page(visit: ThisVisit, study: str) -> Response:
    with visit.database.read() as tx:
        row = find_study(tx, visit.caller, study)
        results = visit.coordinator.results.of(tx, row).results
        return visit.page("results.html", study=row, progress=progress.progress(tx, row), results=results)
