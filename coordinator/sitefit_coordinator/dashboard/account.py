"""A person's own page: their password, sessions and API tokens."""

from fastapi import Response

from sitefit.domain.schema import Identifier
from sitefit.errors import BadFields
from sitefit.rest.people import NewToken, PasswordChange
from sitefit_coordinator.api import people
from sitefit_coordinator.dashboard import staleness
from sitefit_coordinator.dashboard.page_request import PageRequest, ThisRequest
from sitefit_coordinator.dashboard.routing import PageRouter
from sitefit_coordinator.identity import sign_in, tokens, users
from sitefit_coordinator.identity.access import Rule

pages = PageRouter("/account")


@pages.get("", Rule.PERSON)
def account_page(request: ThisRequest) -> Response:
    with request.database.read() as tx:
        return request.page(
            "account.html",
            user=users.describe(users.find(tx, request.caller.name)),
            tokens=tokens.listing(tx, request.caller, request.page_size, request.offset),
            needs_current=sign_in.needs_present_password(tx, request.caller),
            current=tokens.current(tx, request.caller),
        )


def _again(request: PageRequest, token: str) -> Response:
    return account_page(request)


@pages.post("/password", Rule.PERSON, again=account_page, rests_on=staleness.nothing)
def change_password(request: ThisRequest) -> Response:
    change = request.filled(PasswordChange)
    if request.typed("repeated") != change.password:
        raise BadFields({"repeated": "the two new passwords differ. Type them again."})
    sign_in.change_password(request.database, request.caller, change, request.address)
    return request.redirect("/account", done="password")


@pages.post("/tokens", Rule.PERSON, again=account_page, rests_on=staleness.nothing)
def create_token(request: ThisRequest) -> Response:
    issued = people.create_token(request.caller, request.database, request.filled(NewToken))
    return request.page("token.html", issued=issued)


@pages.post("/tokens/{token}/rotate", Rule.PERSON, again=_again, rests_on=staleness.token)
def rotate_token(request: ThisRequest, token: Identifier) -> Response:
    if not request.typed("sure"):
        return request.confirm(
            "Replace this token?",
            "The old one stops working at once. Give the new one to whatever uses it.",
            button="Replace the token",
            back="/account",
        )
    return request.page("token.html", issued=people.rotate_token(request.caller, request.database, token))


@pages.post("/tokens/{token}/revoke", Rule.PERSON, again=_again, rests_on=staleness.token)
def revoke_token(request: ThisRequest, token: Identifier) -> Response:
    if not request.typed("sure"):
        return request.confirm(
            "Revoke this token or session?",
            "Whatever uses it is shut out at once. This cannot be undone.",
            button="Revoke it",
            back="/account",
        )
    people.revoke_token(request.caller, request.database, token)
    return request.redirect("/account", done="revoked")
