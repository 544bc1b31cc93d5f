"""The sites' page: inviting, revoking, and carrying the files of sites with no network."""

import re

from fastapi import Response

from sitefit.protocol.exchange import ReturnFile
from sitefit.rest.registry import NamedSite, NewInvitation
from sitefit.web import download
from sitefit.wording import when
from sitefit_coordinator.api.guard import MAX_BODY_BYTES
from sitefit_coordinator.api.routing import BYTES
from sitefit_coordinator.api.sites import revoke_site
from sitefit_coordinator.dashboard import staleness
from sitefit_coordinator.dashboard.page_request import ThisRequest
from sitefit_coordinator.dashboard.routing import PageRouter
from sitefit_coordinator.identity import sites
from sitefit_coordinator.identity.access import Rule
from sitefit_coordinator.studies import by_file

pages = PageRouter("/sites")


@pages.get("", Rule.PERSON)
def sites_page(request: ThisRequest) -> Response:
    with request.database.read() as tx:
        return request.page("sites.html", sites=sites.listing(tx, request.page_size, request.offset))


@pages.post("/invite", Rule.ADMIN, again=sites_page, rests_on=staleness.site)
def invite(request: ThisRequest) -> Response:
    asked = request.filled(NewInvitation)
    with request.database.read() as tx:
        known = (row := sites.lookup(tx, asked.site)) and sites.describe(tx, row)
    if known and known.invited_until and not known.invitation_expired and not request.typed("sure"):
        return request.confirm(
            f"Replace the invitation for {known.name}?",
            f"The one that was made before is unused, and good until {when(known.invited_until)}. "
            "It stops working at once.",
            button="Replace the invitation",
            back="/sites",
        )
    with request.database.write() as tx:
        issued = sites.invite(tx, request.caller, asked, request.base_url, request.coordinator.authority)
    return request.page("invitation.html", issued=issued, by_file=asked.offline)


@pages.post("/revoke", Rule.ADMIN, again=sites_page, rests_on=staleness.site)
def revoke(request: ThisRequest) -> Response:
    site = request.filled(NamedSite).site
    if not request.typed("sure"):
        return request.confirm(
            f"Revoke {site}?",
            "Its agent is shut out at once, and its open tasks are cancelled. The results that it has "
            "released stay. To let it back in, invite it again.",
            button="Revoke the site",
            back="/sites",
        )
    revoke_site(request.caller, request.database, NamedSite(site=site))
    return request.redirect("/sites", done="revoked")


@pages.post("/export", Rule.ADMIN, again=sites_page, rests_on=staleness.nothing, once=False)
def export_file(request: ThisRequest) -> Response:
    site = request.filled(NamedSite).site
    name = "-".join(["study-file", *re.findall("[A-Za-z0-9]+", site)])
    # A download leaves its page as it is, so a ticket could not tell a double click from a later request.
    content = by_file.study_file(request.database, request.caller, site, repeat_seconds=60)
    return download(content, BYTES, f"{name}.txt")


@pages.post(
    "/import",
    Rule.ADMIN,
    again=sites_page,
    limit=ReturnFile.max_bytes + MAX_BODY_BYTES,
    rests_on=staleness.nothing,
)
def import_file(request: ThisRequest) -> Response:
    upload = request.upload("choose a return file.")
    imported = by_file.take_return_file(request.database, request.caller, upload.file.read())
    return request.page("imported.html", imported=imported)
