"""Routes of a study's life and its results."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Depends, Query, Response

from sitefit.domain.method import MethodKey
from sitefit.domain.schema import Digest, Label, ModelReference, Name
from sitefit.protocol.plan import Plan
from sitefit.protocol.task import MAX_POLL_SECONDS
from sitefit.reporting.formats import MEDIA_TYPES, Format
from sitefit.rest.people import Page, User, UserName
from sitefit.rest.registry import NamedSite
from sitefit.rest.study import Amendment, PlanCheck, Progress, Rerun, SiteChoice, Study, StudySummary
from sitefit.results.export import filtered, to_csv, to_json
from sitefit.results.schema import Results
from sitefit.web import download
from sitefit_coordinator.api.routing import (
    BYTES,
    Lead,
    Paging,
    Person,
    ResultsReader,
    Store,
    StudyLead,
    StudyMember,
    ThisCoordinator,
    api_router,
    file_of,
)
from sitefit_coordinator.identity.access import Caller, find_study
from sitefit_coordinator.store.database import Database
from sitefit_coordinator.store.topics import study_topic
from sitefit_coordinator.studies import advice, lifecycle, members, progress, record, registry, results

router = api_router("studies")

PlanNumber = Annotated[
    int | None, Query(ge=1, le=10**6, description="An earlier plan of an amended study, counting from 1.")
]


async def _filters(
    site: Annotated[tuple[Label, ...], Query()] = (),
    model: Annotated[tuple[ModelReference, ...], Query()] = (),
    method: Annotated[tuple[MethodKey, ...], Query()] = (),
    metric: Annotated[tuple[Name, ...], Query()] = (),
) -> dict[str, tuple[str, ...]]:
    return {"sites": site, "models": model, "methods": method, "metrics": metric}


Filters = Annotated[dict[str, tuple[str, ...]], Depends(_filters)]


@router.post("/studies", status_code=201)
def submit_study(caller: Lead, database: Store, plan: Plan) -> Progress:
    """Pin a plan's models and give each of its sites a task."""
    with database.write() as tx:
        study = lifecycle.submit(tx, caller, plan)
        begun, declined = progress.progress(tx, study), advice.about_declined(tx, study.plan.pinned)
        return begun.model_copy(update={"note": " ".join((*declined, begun.note)).strip()})


@router.post("/plan-checks")
def check_plan(caller: Lead, database: Store, plan: Plan) -> PlanCheck:
    """Say what submitting a plan would do, and what its report would lack. Nothing is stored."""
    with database.read() as tx:
        return lifecycle.check(tx, caller, plan)


@router.get("/studies")
def list_studies(
    caller: Person, database: Store, paging: Paging, model: ModelReference | None = None
) -> Page[StudySummary]:
    """The studies that the caller may see, newest first: all of them, or those that use `model`."""
    with database.read() as tx:
        return record.listing(tx, caller, *paging, model and registry.find(tx, model).digest)


@router.get("/studies/{study}")
def read_study(caller: StudyMember, database: Store, study: Name) -> Study:
    """The study's plans, and every revision at every site."""
    with database.read() as tx:
        return record.describe(tx, find_study(tx, caller, study))


@router.get("/studies/{study}/status")
async def read_status(
    caller: StudyMember,
    coordinator: ThisCoordinator,
    study: Name,
    cursor: Digest | None = None,
    wait: Annotated[float, Query(ge=0, le=MAX_POLL_SECONDS)] = 0,
) -> Progress:
    """Each site's state. With the last answer's `cursor`, waits up to `wait` seconds for a change."""

    def read() -> Progress:
        with coordinator.database.read() as tx:
            return progress.progress(tx, find_study(tx, caller, study))

    return await coordinator.changes.wait(
        study_topic(study), read, until=lambda now: now.cursor != cursor, seconds=wait
    )


@router.get("/studies/{study}/results", response_model=Results)
def read_results(
    caller: ResultsReader, database: Store, study: Name, filters: Filters, plan: PlanNumber = None
) -> Response:
    """Each site's latest results, and the pooled ones. Filters can be repeated, and change no pooling."""
    with database.read() as tx:
        derived = results.derived(tx, find_study(tx, caller, study), plan)
    content = to_json(filtered(derived.results, **filters)) if any(filters.values()) else derived.json
    return Response(content, media_type="application/json")


@router.get("/studies/{study}/results.csv", response_class=Response, responses={200: file_of("text/csv")})
def read_results_csv(
    caller: ResultsReader, database: Store, study: Name, filters: Filters, plan: PlanNumber = None
) -> Response:
    """The same, with one row for each estimate."""
    with database.read() as tx:
        derived = results.derived(tx, find_study(tx, caller, study), plan)
    content = to_csv(filtered(derived.results, **filters)) if any(filters.values()) else derived.csv
    return download(content, "text/csv", f"{study}.csv")


@router.get(
    "/studies/{study}/report", response_class=Response, responses={200: file_of(*MEDIA_TYPES.values())}
)
def read_report(
    caller: StudyMember,
    coordinator: ThisCoordinator,
    study: Name,
    format: Format = "html",
    plan: PlanNumber = None,
) -> Response:
    """The study's report as one HTML page or a PDF, or its results as CSV or JSON."""
    with coordinator.database.read() as tx:
        report = results.report(tx, find_study(tx, caller, study), plan)
    return download(
        coordinator.render_pool.report(report, format), MEDIA_TYPES[format], f"{report.name}.{format}"
    )


@router.get("/studies/{study}/releases/{digest}", response_class=Response, responses={200: file_of(BYTES)})
def read_release(caller: StudyMember, database: Store, study: Name, digest: Digest) -> Response:
    """The exact bytes that a site sent, superseded or not."""
    with database.read() as tx:
        return Response(results.release(tx, find_study(tx, caller, study), digest), media_type=BYTES)


@router.get("/studies/{study}/archive", response_class=Response, responses={200: file_of("application/zip")})
def read_archive(caller: StudyMember, database: Store, study: Name) -> Response:
    """A locked study's plans, models, releases and results, for `sitefit study rebuild`."""
    with database.read() as tx:
        content = results.archive(tx, find_study(tx, caller, study))
    return download(content, "application/zip", f"{study}.zip")


@router.post("/studies/{study}/cancel")
def cancel_study(caller: StudyLead, database: Store, study: Name, choice: SiteChoice) -> Progress:
    """Cancel open tasks. What is done stays done."""
    return change(database, caller, study, lifecycle.cancel, choice.site)


@router.post("/studies/{study}/retry")
def retry_study(caller: StudyLead, database: Store, study: Name, choice: SiteChoice) -> Progress:
    """Ask again of sites whose task ended with no result."""
    return change(database, caller, study, lifecycle.retry, choice.site)


@router.post("/studies/{study}/rerun")
def rerun_site(caller: StudyLead, database: Store, study: Name, request: Rerun) -> Progress:
    """Ask a site for a correction, which supersedes its result."""
    return change(database, caller, study, lifecycle.rerun, request)


@router.post("/studies/{study}/sites")
def add_site(caller: StudyLead, database: Store, study: Name, request: NamedSite) -> Progress:
    """Add a late site. No other site's approval changes."""
    return change(database, caller, study, lifecycle.add_site, request.site)


@router.post("/studies/{study}/amendments")
def amend_study(caller: StudyLead, database: Store, study: Name, amendment: Amendment) -> Progress:
    """Replace the plan, and ask each site to approve and run the new one."""
    return change(database, caller, study, lifecycle.amend, amendment)


@router.post("/studies/{study}/proceed")
def proceed_with_study(caller: StudyLead, database: Store, study: Name) -> Progress:
    """Evaluate the models developed so far, without waiting for the other sites' models."""
    return change(database, caller, study, lifecycle.proceed)


@router.post("/studies/{study}/lock")
def lock_study(caller: StudyLead, database: Store, study: Name) -> Progress:
    """Freeze a study whose tasks have all ended."""
    return change(database, caller, study, lifecycle.lock)


@router.get("/studies/{study}/members")
def list_members(caller: StudyMember, database: Store, study: Name, paging: Paging) -> Page[User]:
    """Who may see the study, besides admins."""
    with database.read() as tx:
        return members.listing(tx, find_study(tx, caller, study), *paging)


@router.put("/studies/{study}/members/{user}", status_code=204)
def add_member(caller: StudyLead, database: Store, study: Name, user: UserName) -> None:
    """Let a user see the study. A member whose role is lead may also change it."""
    with database.write() as tx:
        members.add(tx, caller, find_study(tx, caller, study), user)


@router.delete("/studies/{study}/members/{user}", status_code=204)
def remove_member(caller: StudyLead, database: Store, study: Name, user: UserName) -> None:
    """Take the study out of a user's sight."""
    with database.write() as tx:
        members.remove(tx, caller, find_study(tx, caller, study), user)


def change(
    database: Database, caller: Caller, name: str, rule: Callable[..., None], *arguments: Any
) -> Progress:
    with database.write() as tx:
        study = find_study(tx, caller, name)
        rule(tx, caller, study, *arguments)
        return progress.progress(tx, study)
