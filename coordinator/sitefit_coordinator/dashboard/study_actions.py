"""A study's progress, live, and what a lead can do about it."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from fastapi import Response
from fastapi.responses import HTMLResponse

from sitefit.rest.people import MAX_PAGE
from sitefit.rest.registry import NamedSite
from sitefit.rest.study import Rerun, SiteChoice
from sitefit_coordinator.api.studies import change
from sitefit_coordinator.dashboard import staleness
from sitefit_coordinator.dashboard.page_request import PageRequest, ThisRequest
from sitefit_coordinator.dashboard.routing import PageRouter
from sitefit_coordinator.identity import sites
from sitefit_coordinator.identity.access import Caller, Rule, find_study
from sitefit_coordinator.refusals import Conflict
from sitefit_coordinator.store import audit
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import StudyRow
from sitefit_coordinator.store.topics import study_topic
from sitefit_coordinator.studies import lifecycle, record
from sitefit_coordinator.studies.progress import progress

pages = PageRouter("/studies/{study}")

# An agent going quiet changes nothing that could wake a poll, so the page looks again this often.
REFRESH_SECONDS = 20


@pages.get("/progress", Rule.STUDY_MEMBER)
def progress_page(request: ThisRequest, study: str) -> Response:
    with request.database.read() as tx:
        row = find_study(tx, request.caller, study)
        now = progress(tx, row)
        present = {task.site: task.site for task in now.tasks}
        known = (each.name for each in sites.listing(tx, MAX_PAGE, 0).items if each.state != "revoked")
        absent = {name: name for name in known if name not in present}
        return request.study_tab(tx, row, "progress.html", progress=now, present=present, absent=absent)


@pages.get("/live", Rule.STUDY_MEMBER)
async def live_progress(request: ThisRequest, study: str) -> Response:
    """Waits for a change, then gives the live part of the progress page or of the results page."""

    shown = request.query("shown")

    def read() -> tuple[bool, str]:
        with request.database.read() as tx:
            row = find_study(tx, request.caller, study)
            now = progress(tx, row)
            # The buttons in the answer rest on this reading, and not on the one before the wait.
            request.http.state.seen = audit.last_number(tx)
            has_changed = (row.edition, now.cursor) != (request.query("edition"), request.query("cursor"))
            template = "waiting.html" if shown else "tasks.html"
            return has_changed, request.render(
                template, study=row, progress=now, shown=shown, site=request.query("site")
            )

    changes = request.coordinator.changes
    _, fragment = await changes.wait(study_topic(study), read, until=itemgetter(0), seconds=REFRESH_SECONDS)
    return HTMLResponse(fragment)


@pages.post("/cancel", Rule.STUDY_LEAD, again=progress_page, rests_on=staleness.tasks)
def cancel(request: ThisRequest, study: str) -> Response:
    site = request.filled(SiteChoice).site
    if not request.typed("sure"):
        return request.confirm(
            f"Cancel the task at {site}?" if site else f"Cancel every open task in {study}?",
            "Results that have arrived stay. You can ask a site again afterwards, with Retry.",
            button="Cancel the task" if site else "Cancel the open tasks",
            back=f"/studies/{study}/progress",
        )
    return _change(request, study, "cancelled", _cancel_something, site)


@pages.post("/retry", Rule.STUDY_LEAD, again=progress_page, rests_on=staleness.tasks)
def retry(request: ThisRequest, study: str) -> Response:
    return _change(request, study, "asked", lifecycle.retry, request.filled(SiteChoice).site)


@pages.post("/rerun", Rule.STUDY_LEAD, again=progress_page, rests_on=staleness.tasks)
def rerun(request: ThisRequest, study: str) -> Response:
    return _change(request, study, "asked", lifecycle.rerun, request.filled(Rerun))


@pages.post("/add-site", Rule.STUDY_LEAD, again=progress_page, rests_on=staleness.tasks)
def add_site(request: ThisRequest, study: str) -> Response:
    return _change(request, study, "asked", lifecycle.add_site, request.filled(NamedSite).site)


@pages.post("/proceed", Rule.STUDY_LEAD, again=progress_page, rests_on=staleness.results)
def proceed(request: ThisRequest, study: str) -> Response:
    if not request.typed("sure"):
        return request.confirm(
            "Go on without the remaining models?",
            "Sites that are still developing a model are cancelled, and the study's models are then fixed.",
            button="Go on with the models at hand",
            back=f"/studies/{study}/progress",
        )
    return _change(request, study, "proceeding", lifecycle.proceed)


@pages.post("/lock", Rule.STUDY_LEAD, again=progress_page, rests_on=staleness.results)
def lock(request: ThisRequest, study: str) -> Response:
    if not request.typed("sure"):
        with request.database.read() as tx:
            described = record.describe(tx, find_study(tx, request.caller, study))
        latest, answered = len(described.plans), described.last_answered_plan
        unanswered = f" No site has answered plan {latest}, so the results are those of plan {answered}."
        return request.confirm(
            f"Lock {study}?",
            "No one can then amend it, add a site or ask for a correction. This cannot be undone. "
            f"A locked study can be downloaded as an archive.{unanswered if answered < latest else ''}",
            button="Lock the study",
            back=f"/studies/{study}/progress",
        )
    return _change(request, study, "locked", lifecycle.lock)


def _cancel_something(tx: Transaction, caller: Caller, study: StudyRow, site: str | None) -> None:
    before = audit.last_number(tx)
    lifecycle.cancel(tx, caller, study, site)
    if audit.last_number(tx) == before:
        raise Conflict("Nothing was cancelled, because no such task is open any more.")


def _change(
    request: PageRequest, study: str, done: str, rule: Callable[..., None], *arguments: Any
) -> Response:
    change(request.database, request.caller, study, rule, *arguments)
    return request.redirect(f"/studies/{study}/progress", done=done)
