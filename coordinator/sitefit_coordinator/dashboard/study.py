"""The list of studies, and the results of a study and of each hospital, with their charts and files."""

from functools import partial

from fastapi import Response

from sitefit.reporting import sections
from sitefit.reporting.document import Image
from sitefit.reporting.downloads import file_name
from sitefit.reporting.formats import DOCUMENT_FORMATS, MEDIA_TYPES, Format, rendered
from sitefit.reporting.view import View, site_named
from sitefit.results.better_model import leading_models
from sitefit.results.schema import Results
from sitefit.web import download
from sitefit_coordinator.api.studies import read_archive, read_report
from sitefit_coordinator.dashboard.answer import choices, rendered_answer
from sitefit_coordinator.dashboard.page_request import PageRequest, ThisRequest
from sitefit_coordinator.dashboard.routing import PageRouter
from sitefit_coordinator.identity import sites
from sitefit_coordinator.identity.access import Rule, find_study
from sitefit_coordinator.refusals import NotFound
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import StudyRow
from sitefit_coordinator.studies import advice, record, registry, results
from sitefit_coordinator.studies.progress import progress

pages = PageRouter()


@pages.get("/", Rule.PERSON)
def studies_page(request: ThisRequest) -> Response:
    with request.database.read() as tx:
        studies = record.listing(tx, request.caller, request.page_size, request.offset)
        if studies.total:
            return request.page("studies.html", studies=studies)
        models = registry.listing(tx, 1, 0).total
        return request.page("first_steps.html", sites=len(sites.active(tx)), models=models)


@pages.get("/studies/{study}", Rule.STUDY_MEMBER)
def results_page(request: ThisRequest, study: str) -> Response:
    """With `site`, that hospital's page."""
    with request.database.read() as tx:
        row = find_study(tx, request.caller, study)
        view, now = _view(request, _results(tx, request, row)), progress(tx, row)
        site, earlier = view.site or _unreported(tx, request, row), _earlier_plan(request, row)
        is_new = request.query("done") == "submitted"
        is_empty = not (view.results.flow or view.results.results) or site != view.site
        return request.page(
            "results.html",
            study=row,
            site=site,
            outcome=registry.outcome_of(tx, row.plan.pinned),
            progress=now,
            simulated=view.simulated,
            is_empty=is_empty,
            declined=list(advice.about_declined(tx, row.plan.pinned)) if is_new else [],
            answered=record.describe(tx, row).last_answered_plan if len(row.plans) > 1 else 1,
            earlier=earlier,
            chosen=choices(view, earlier),
            unmet=list(view.unmet(*map(request.query, ("model", "method", "metric")))) if view.model else [],
            answer="" if is_empty else rendered_answer(request, row, view, earlier),
        )


@pages.get("/studies/{study}/figures/{key}/{image}", Rule.STUDY_MEMBER)
def figure_file(request: ThisRequest, study: str, key: str, image: Image) -> Response:
    with request.database.read() as tx:
        row = find_study(tx, request.caller, study)
        found, earlier = _results(tx, request, row), _earlier_plan(request, row)
    view = _view(request, found)
    figure = sections.figure(view, key)
    if figure is None or (request.query("site") and not view.site):
        raise NotFound("These results have no such chart. Reload the study's page.")
    source = f"Study {study}" + f", plan {earlier}" * bool(earlier)
    response = download(*request.coordinator.render_pool.draw(partial(figure.file, image, source)))
    if request.query("edition") == figure.digest:
        response.headers["Cache-Control"] = "private, max-age=86400, immutable"
    return response


@pages.get("/studies/{study}/report.{format}", Rule.STUDY_MEMBER)
def report_file(request: ThisRequest, study: str, format: Format) -> Response:
    """With `site`, that hospital's page as a file."""
    plan = request.number("plan") or None
    if not request.query("site"):
        return read_report(request.caller, request.coordinator, study, format, plan)
    with request.database.read() as tx:
        report = results.report(tx, find_study(tx, request.caller, study), plan)
    view = _view(request, report.results)
    if not view.site or format not in DOCUMENT_FORMATS:
        raise NotFound(
            "A site's page is a PDF, Word or HTML file, once the site has results. Reload its page."
        )
    content = request.coordinator.render_pool.draw(partial(rendered, report.about_site(view), format))
    name = file_name(report.name, view.site, view.model)
    return download(content, MEDIA_TYPES[format], f"{name}.{format}")


@pages.get("/studies/{study}/archive.zip", Rule.STUDY_MEMBER)
def archive_file(request: ThisRequest, study: str) -> Response:
    return read_archive(request.caller, request.database, study)


def _earlier_plan(request: PageRequest, study: StudyRow) -> int | None:
    asked = request.number("plan")
    return None if asked in (0, study.plan.number) else asked


def _results(tx: Transaction, request: PageRequest, study: StudyRow) -> Results:
    return results.derived(tx, study, _earlier_plan(request, study)).results


def _unreported(tx: Transaction, request: PageRequest, study: StudyRow) -> str | None:
    """The site that was asked for, where the results lack it."""
    if not (asked := request.query("site")):
        return None
    stages = (record.describe(tx, each) for each in (study, study.development) if each)
    if site := site_named(asked, [each.site for stage in stages for each in stage.revisions]):
        return site
    raise NotFound(
        f'The study "{study.name}" has no site "{asked}". Its Progress tab lists those that it has.'
    )


def _view(request: PageRequest, found: Results) -> View:
    """A study of several models opens on the one that leads, and a site on the first that it has judged."""
    asked, method, metric, site = map(request.query, ("model", "method", "metric", "site"))
    judged = {each.model for each in found.verdicts if each.site == site}
    model = asked or min(leading_models(found), key=lambda each: each not in judged, default=None)
    return View.of(found, model, method, metric, site)
