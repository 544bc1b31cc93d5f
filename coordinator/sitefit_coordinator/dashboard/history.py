"""A study's plan, all that has happened in it, and who may see it."""

from dataclasses import replace

from fastapi import Response

from sitefit.domain.schema import Closed, Digest
from sitefit.reporting.document import Naming
from sitefit.rest.people import MAX_PAGE, UserName
from sitefit.web import download
from sitefit_coordinator.api import studies
from sitefit_coordinator.dashboard import plan_form, staleness
from sitefit_coordinator.dashboard.page_request import ThisRequest
from sitefit_coordinator.dashboard.routing import PageRouter
from sitefit_coordinator.identity.access import Rule, find_study
from sitefit_coordinator.studies import members, record, results, timeline

pages = PageRouter("/studies/{study}")


class Member(Closed):
    user: UserName


@pages.get("/history", Rule.STUDY_MEMBER)
def history_page(request: ThisRequest, study: str) -> Response:
    with request.database.read() as tx:
        row = find_study(tx, request.caller, study)
        described = record.describe(tx, row)
        return request.study_tab(
            tx,
            row,
            "history.html",
            record=described,
            events=[
                replace(each, words=Naming.of(each.words, *described.looks))
                for each in timeline.of_study(tx, row)
            ],
            link=lambda site: request.url(f"/studies/{study}", site=site),
            to_text=plan_form.to_text,
        )


@pages.get("/releases/{digest}", Rule.STUDY_MEMBER)
def release_file(request: ThisRequest, study: str, digest: Digest) -> Response:
    with request.database.read() as tx:
        content = results.release(tx, find_study(tx, request.caller, study), digest)
    return download(content, "application/json", f"{digest}.json")


@pages.get("/members", Rule.STUDY_MEMBER)
def members_page(request: ThisRequest, study: str) -> Response:
    with request.database.read() as tx:
        row = find_study(tx, request.caller, study)
        listed = members.listing(tx, row, request.page_size, request.offset)
        return request.study_tab(tx, row, "members.html", members=listed)


@pages.post("/members/add", Rule.STUDY_LEAD, again=members_page, rests_on=staleness.members)
def add_member(request: ThisRequest, study: str) -> Response:
    studies.add_member(request.caller, request.database, study, request.filled(Member).user)
    return request.redirect(f"/studies/{study}/members", done="saved")


@pages.post("/members/remove", Rule.STUDY_LEAD, again=members_page, rests_on=staleness.members)
def remove_member(request: ThisRequest, study: str) -> Response:
    user = request.filled(Member).user
    has_left = user.lower() == request.caller.name and not request.may("ADMIN")
    if has_left and not request.typed("sure"):
        with request.database.read() as tx:
            everyone = members.listing(tx, find_study(tx, request.caller, study), MAX_PAGE, 0).items
        is_only_lead = sum(each.role != "viewer" and not each.disabled for each in everyone) == 1
        return request.confirm(
            f"Leave {study}?",
            "You are its only lead. Only an admin could then change it, or let you back in."
            if is_only_lead
            else "You will no longer see it. Another of its leads, or an admin, can let you back in.",
            button="Leave the study",
            back=f"/studies/{study}/members",
        )
    studies.remove_member(request.caller, request.database, study, user)
    return request.redirect("/" if has_left else f"/studies/{study}/members", done="saved")
