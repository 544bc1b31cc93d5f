"""How a page is declared: with its access rule, and for a form, with what would make it stale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any, TypeVar

from fastapi import APIRouter, Depends, Request, Response

from sitefit.domain.schema import Identifier
from sitefit.errors import BadInput
from sitefit.reporting.forms import KEPT_BY_THE_BROWSER, NOT_KEPT, SentForms
from sitefit_coordinator.api.guard import MAX_BODY_BYTES, Guard, GuardedRoute, Handle
from sitefit_coordinator.dashboard import staleness
from sitefit_coordinator.dashboard.page_request import PageRequest, ThisRequest, read_form
from sitefit_coordinator.dashboard.sent_forms import StoredAnswers
from sitefit_coordinator.identity.access import ANONYMOUS, Caller, Rule, identify_person
from sitefit_coordinator.refusals import NotFound, Refusal, Unauthenticated
from sitefit_coordinator.store import audit
from sitefit_coordinator.store.database import Transaction

SESSION_COOKIE = "sitefit_session"

Handler = TypeVar("Handler", bound=Callable[..., Any])
Show = Callable[..., Response]


@dataclass(frozen=True)
class SessionGuard(Guard):
    def identify(self, tx: Transaction, request: Request) -> Caller:
        # Before the page reads anything, so that a change in between can only stop a form.
        request.state.seen = audit.last_number(tx)
        # Noted before it is authorised, so that a page of refusal keeps the person's navigation.
        request.state.caller = identify_person(tx, request.cookies.get(SESSION_COOKIE, ""), "session")
        return request.state.caller


class PageRoute(GuardedRoute):
    """A route whose errors are shown as pages."""


class FormRoute(PageRoute):
    """A route that changes something. Its guard admits the sender, and then the form acts once."""

    async def serve(self, guard: Guard, handle: Handle, request: Request) -> Response:
        try:
            admitted = await guard.admit(request)
        except Refusal as refusal:
            if answer := await _answer_unadmitted(request, refusal):
                return answer
            raise
        return await _act_once(handle, admitted)


class PageRouter:
    def __init__(self, prefix: str = "") -> None:
        self.router = APIRouter(prefix=prefix, route_class=PageRoute, include_in_schema=False)

    def get(self, path: str, rule: Rule) -> Callable[[Handler], Handler]:
        return self.router.get(path, dependencies=[Depends(SessionGuard(rule))])

    def post(
        self,
        path: str,
        rule: Rule,
        *,
        again: Show,
        rests_on: staleness.Concern,
        once: bool = True,
        limit: int = MAX_BODY_BYTES,
    ) -> Callable[[Show], Show]:
        """A form's action. If it is refused, `again` shows the form with the reason and what was typed.

        Without `once`, a repeat is answered afresh, as a download or a check must be.
        """
        guard = SessionGuard(rule, limit=limit, is_json=False)

        def register(action: Show) -> Show:
            @wraps(action)
            def attempt(request: PageRequest, **path_parameters: str) -> Response:
                try:
                    return action(request.if_current(rests_on), **path_parameters)
                except BadInput as error:
                    return again(replace(request, error=error), **path_parameters)

            self.router.add_api_route(
                path,
                attempt,
                methods=["POST"],
                dependencies=[Depends(guard)],
                route_class_override=FormRoute if once else PageRoute,
            )
            return attempt

        return register


pages = PageRouter()


@pages.get("/sent/{answer}", Rule.PERSON)
async def answer_page(request: ThisRequest, answer: Identifier) -> Response:
    if page := await _sent_forms(request.http).answer(answer):
        return page
    raise NotFound(NOT_KEPT)


def _sent_forms(http: Request, *, is_public: bool = False) -> SentForms:
    """Signing in changes the cookie between two clicks, so those forms rest on their tickets alone."""
    cookie = "" if is_public else http.cookies.get(SESSION_COOKIE, "")
    return SentForms(StoredAnswers(http.app.state.coordinator.database), cookie)


async def _act_once(handle: Handle, http: Request) -> Response:
    form, is_public = await read_form(http), http.state.caller is ANONYMOUS
    if "ticket" not in form:
        return await handle(http)
    sent, act = _sent_forms(http, is_public=is_public), partial(handle, http)
    if not is_public:
        return await sent.once_at_own_address(http.url.path, form, act, PageRequest(http).root)
    response = await sent.once(http.url.path, form, act)
    response.headers.update(KEPT_BY_THE_BROWSER)
    return response


async def _answer_unadmitted(http: Request, refusal: Refusal) -> Response | None:
    """The sender's session has ended, or their first click gave up the right that the second needs."""
    if not 0 < int(http.headers.get("Content-Length", 0)) <= MAX_BODY_BYTES:
        return None
    request = PageRequest(http, form=await read_form(http))
    if "ticket" not in request.form:
        return None
    sent = _sent_forms(http)
    earlier = await sent.answer(await sent.key_of(http.url.path, request.form))
    if earlier and "Location" in earlier.headers:
        return earlier
    if isinstance(refusal, Unauthenticated) and request.own_fields and not request.is_cross_site:
        page = request.page("signed_out.html", status=refusal.status)
        page.headers.update(KEPT_BY_THE_BROWSER)
        return page
    return None
